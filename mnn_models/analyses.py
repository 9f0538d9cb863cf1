"""A registry's analyses from Python: `mnnray effects`, `mnnray outliers` and `--event-date`."""

import logging
from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from mnn_models.analysis.column import kinds_with
from mnn_models.analysis.effects import estimate_effects
from mnn_models.analysis.outliers import find_outliers
from mnn_models.base_estimator import SurvivalEstimator, Times
from mnn_models.data.cohort import Cohort
from mnn_models.data.frames import ArrowTable, Features, Outcomes, in_memory
from mnn_models.data.reading import read_cohort
from mnn_models.models.survival_model import checked_times
from registry_io.options import ReadOptions, SurvivalColumns

logger = logging.getLogger(__name__)


def effects(
    model: SurvivalEstimator,
    X: Features,
    y: Outcomes,
    of: str,
    times: Times | None = None,
    values: Sequence[str | float] | None = None,
    reference: str | float | None = None,
) -> pd.DataFrame:
    """The cumulative incidence if everyone in X had each value of a column, other features being equal.

    The model's mean prediction is corrected by its errors among the rows that have the value (augmented
    inverse probability weighting), so shrinkage hides no effect. Adjusted is not causal.

    Parameters
    ----------
    model : a fitted estimator
    X, y : as for `fit`. They may be the training data.
    of : str
        A column of X. The model need not have seen it.
    times : number or sequence, optional
        The horizons. By default up to three round times within follow-up.
    values, reference : optional
        By default all levels, against the commonest; or five quantiles of a number, against the median.

    Returns
    -------
    One row for each value, cause and horizon, with `risk`, its `difference` from the reference, and the
    cause-specific `hazard_ratio` at that time. Each has 95% limits, ending in `_lower` and `_upper`.

    Examples
    --------
    >>> from mnn_models import CoxPH, effects, simulate_registry
    >>> hips = simulate_registry(10_000, seed=0)
    >>> X, y = hips[["age", "sex"]], hips[["time", "event", "person_id"]]
    >>> table = effects(CoxPH().fit(X, y), X, y, of="sex", times=5, reference="F")
    >>> table.query("difference_lower > 0")[["value", "cause"]].values.tolist()
    [['M', 'death']]
    """
    cohort, column = _read(model, X, y, of)
    found = estimate_effects(
        model.model_,
        cohort,
        column,
        None if times is None else checked_times(np.asarray(times)).tolist(),
        values=None if values is None else [str(value) for value in np.array(values, object, ndmin=1)],
        reference=None if reference is None else str(reference),
    )
    for caution in found.cautions:
        logger.warning(caution)
    return found.table()


def outliers(model: SurvivalEstimator, X: Features, y: Outcomes, of: str) -> pd.DataFrame:
    """Observed over expected events for each level of a column, such as the brand or the hospital.

    What is expected comes from the other features and from follow-up, never from the level itself.

    Parameters
    ----------
    model : a fitted estimator
    X, y : as for `fit`. They may be the training data.
    of : str
        A column of X. The model need not have seen it.

    Returns
    -------
    One row for each level and cause. `flag` is "alarm" past the 99.8% limit, "alert" past the 95% limit, or
    empty; both allow for overdispersion and for the number of levels. `australian_rule` is true for at least
    10 rows with over twice the unadjusted rate of all, at p < 0.05.

    Examples
    --------
    >>> from mnn_models import CoxPH, outliers, simulate_implants
    >>> hips = simulate_implants(40_000, seed=0)
    >>> y = hips[["time", "event", "person_id"]]
    >>> model = CoxPH().fit(hips[["age", "sex", "bearing"]], y)
    >>> outliers(model, hips, y, of="hospital").query("flag == 'alarm'")[["level", "cause"]].values.tolist()
    [['H021', 'revision']]
    """
    cohort, column = _read(model, X, y, of)
    found = find_outliers(model.model_, cohort, column)
    for caution in found.cautions:
        logger.warning(caution)
    return found.table()


def follow_up_from_dates(
    table: pd.DataFrame | ArrowTable, start: str, event_dates: Mapping[str, str], censor_date: str | date
) -> pd.DataFrame:
    """The `time`, in years, and the `event` that `fit` takes as y, from an extract's dates.

    The earliest date ends follow-up. Of two events on one day, the one named first counts, and an event on
    the day of censoring counts. The censored have the event "0".

    Parameters
    ----------
    table : pandas, Polars or Arrow table
    start : str
        The column with the date of time zero.
    event_dates : mapping
        The name of each cause, and the column with its date, which is missing where it has not happened.
    censor_date : str or date
        The column with the last contact, or the one date up to which the extract is complete.

    Examples
    --------
    >>> import pandas as pd
    >>> from mnn_models import follow_up_from_dates
    >>> hips = pd.DataFrame({"operated": ["2015-01-01", "2018-01-01"], "revised": ["2017-01-01", None]})
    >>> follow_up_from_dates(hips, "operated", {"revision": "revised"}, "2021-01-01").round(2)
       time     event
    0   2.0  revision
    1   3.0         0
    """
    columns = SurvivalColumns(
        start=start,
        event_dates=tuple(event_dates.items()),
        censor_date=f"{censor_date:%Y-%m-%d}" if isinstance(censor_date, date) else censor_date,
        features=(),
    )
    cohort = read_cohort(in_memory(table, "the table"), columns, ReadOptions()).cohort
    return pd.DataFrame(
        {"time": cohort.time, "event": np.array(["0", *cohort.causes], object)[cohort.event]},
        index=table.index if isinstance(table, pd.DataFrame) else None,
    )


def _read(model: SurvivalEstimator, X: Features, y: Outcomes, of: str) -> tuple[Cohort, pd.Series]:
    check_is_fitted(model)
    kinds, name = kinds_with(model.model_.encoding, of)
    cohort = model._cohort(X, y, kinds).one_by_one()
    return cohort, cohort.features[name]
