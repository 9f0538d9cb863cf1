"""The outcome columns of a survival table: how long each row was followed, and what ended that."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from mnn_models.data.event_dates import CENSORED_WITHOUT_END, ENDS_EARLY, read_first_events, read_last_days
from mnn_models.data.features import count_different, read_categories, stray_points
from mnn_models.data.ties import on_anniversaries, tie_rounded
from registry_io.cautions import Caution
from registry_io.cells.dates import (
    DAYS_PER_YEAR,
    NO_DAY,
    has_short_years,
    is_temporal,
    looks_like_date,
    note_date_formats,
    read_days,
)
from registry_io.cells.numbers import is_numeric, looks_numeric, read_numbers
from registry_io.limits import MAX_CAUSES
from registry_io.options import SurvivalColumns
from registry_io.problems import Fault
from registry_io.spelling import label, label_key
from registry_io.tables.chunks import EMPTY, Chunk, flag_across

logger = logging.getLogger(__name__)

_FEW_EVENTS = 5
_NOBODY_CENSORED = "none"

# No remedy is to remove rows: those at fault are seldom like the others, and risks would move.
_NEGATIVE = Fault("a negative time", "Correct it, from the dates that it was worked out from.")
_DATES_FOR_TIME = Fault(
    "it holds dates, not durations",
    "Name two date columns with --start and --end.",
    in_python="Give the time from the start as a number, such as years.",
)
_YES_OR_NO = Fault("it holds true and false, not durations", "Check that it is the right column.")
_NEVER_AT_RISK = Fault(
    "an entry that is not before the exit",
    "Correct one of them. If both were truly on one day, put the exit half a day later.",
)
_NO_EVENT = Fault(
    "no value",
    "Give those without an event the label for censored (0 by default). Do not remove these rows: every "
    "risk would come out too high.",
)
_TOTAL = Fault("the sum of all the times above", "If it is a row of totals, remove it.", suspicion=True)
_MANY_CAUSES = Fault(
    f"more than {MAX_CAUSES} causes",
    "Check that --event names the right column, or merge rare causes.",
    in_python="Check that it is the right column, or merge rare causes.",
    suspicion=True,
)
_NO_CENSORING = Fault(
    "no row has the label for censored (0 by default)",
    f"Give the label of those without an event as --censored, or --censored {_NOBODY_CENSORED} if everyone "
    "had one.",
    in_python=f'Give the label of those without an event as censored=, or censored="{_NOBODY_CENSORED}" if '
    "everyone had one.",
)
_NO_ZERO = Fault(
    "no row is 0, so nobody counts as censored",
    "If 1 means that, give --censored 1.",
    in_python="If 1 means that, give censored=1.",
)
_SHORT_YEARS = Fault(
    "years of two digits are taken to lie within the last hundred years",
    "If some are earlier, as births may be, export all four digits.",
)
_NEW_CAUSE = Fault("a cause that the model was not trained on", "Use the labels of the training data.")


class FollowUp(NamedTuple):
    time: np.ndarray  # (n,) float64. From dates, in years since the start.
    entry: np.ndarray | None


class Events(NamedTuple):
    event: np.ndarray  # (n,) int64: 0 is censored, j is causes[j - 1]
    causes: tuple[str, ...]


def read_durations(chunk: Chunk, name: str, *, required: bool = True) -> np.ndarray:
    """(n,) float64, not negative, in the user's unit."""
    if (dates := _holds_dates(chunk, name)) or pa.types.is_boolean(chunk.columns[name].type):
        chunk.refuse(name, _DATES_FOR_TIME if dates else _YES_OR_NO)
        return np.full(len(chunk), np.nan)
    times = read_numbers(chunk, name, required=required)
    chunk.flag(name, times < 0, _NEGATIVE)
    return np.where(times < 0, np.nan, times + 0.0)  # adding turns -0 into 0


def read_follow_up(chunks: Sequence[Chunk], columns: SurvivalColumns, longest: float | None) -> FollowUp:
    """`longest` is a model's longest time, against which the unit is checked."""
    for name in filter(
        None, (columns.start, columns.end, columns.start and columns.entry, *columns.date_columns)
    ):
        note_date_formats(chunks, name)
    time, entry = tie_rounded(np.concatenate([_exits_and_entries(c, columns) for c in chunks], axis=1))
    if columns.entry:
        flag_across(chunks, columns.entry, (entry >= time) & (entry > 0), _NEVER_AT_RISK)
    _check_times(chunks, columns.end or columns.start or columns.time, time, longest)
    time, entry = on_anniversaries(time, entry)
    return FollowUp(time, entry if columns.entry else None)


def _exits_and_entries(chunk: Chunk, columns: SurvivalColumns) -> tuple[np.ndarray, np.ndarray]:
    start = read_days(chunk, columns.start, required=True) if columns.start else None
    if columns.start and has_short_years(chunk, columns.start):
        chunk.warn(columns.start, _SHORT_YEARS)
    name = columns.end or columns.time
    if start is None:
        time = read_durations(chunk, name, required=False)
        _flag_open_ends(chunk, columns, name, np.isnan(time))
    elif columns.event_dates:
        time = _years_between(start, read_last_days(chunk, columns, start), chunk, name)
    else:
        end = read_days(chunk, name, required=False)
        _flag_open_ends(chunk, columns, name, end == NO_DAY)
        time = _years_between(start, end, chunk, name)
    if not columns.entry:
        return time, np.zeros(len(chunk))
    if start is not None and _holds_dates(chunk, columns.entry):
        return time, _years_between(
            start, read_days(chunk, columns.entry, required=True), chunk, columns.entry
        )
    return time, read_durations(chunk, columns.entry)


def _flag_open_ends(chunk: Chunk, columns: SurvivalColumns, name: str, unread: np.ndarray) -> None:
    """Extracts often give a date or a time only to those who had an event."""
    if (empty := unread & ~chunk.flagged(name)).any():
        labels = read_categories([chunk], columns.event)
        censored = labels.isin(_censored_levels([chunk], columns, labels)) | labels.isna()
        chunk.flag(name, empty & censored, CENSORED_WITHOUT_END)
        chunk.flag(name, empty & ~censored, EMPTY)


def _check_times(chunks: Sequence[Chunk], name: str, time: np.ndarray, follow_up: float | None) -> None:
    """Look for a row of totals, placeholders and mixed units."""
    end = 0
    for file in dict.fromkeys(chunk.file for chunk in chunks):
        own = [chunk for chunk in chunks if chunk.file is file]
        start, end = end, end + sum(map(len, own))
        above, last = time[start : end - 1], time[end - 1]
        if (above > 0).sum() >= 10 and np.isclose(above.sum(), last, rtol=1e-4):
            flag_across(own, name, np.arange(start, end) == end - 1, _TOTAL)
    time = time[time > 0]
    if not len(time):
        return
    if far := int((time > 25 * np.quantile(time, 0.9)).sum()):
        advice = "Check for a placeholder such as 9999, or for days among years."
        logger.warning(
            Caution(
                f"Column {name}: ",
                far,
                f" of the times are over 25 times as long as nearly all others. {advice}",
            )
        )
    if follow_up and not follow_up / 10 < time.max() < follow_up * 10:
        logger.warning(
            f"Column {name}: follow-up is over ten times {'longer' if time.max() > follow_up else 'shorter'} "
            "than in the model's training data. Check that both are in the same unit."
        )


def read_events(chunks: Sequence[Chunk], columns: SurvivalColumns, causes: Sequence[str] | None) -> Events:
    """The causes are a model's, or else those found."""
    if columns.event_dates:
        return _dated_events(chunks, columns, causes)
    name, first = columns.event, chunks[0]
    nothing = Events(np.zeros(sum(map(len, chunks)), np.int64), ())
    if count_different(chunks, name) > 10 * MAX_CAUSES:  # before any is looked at in Python
        first.refuse(name, _MANY_CAUSES._replace(suspicion=False))
        return nothing
    labels = read_categories(chunks, name)
    flag_across(chunks, name, labels.codes < 0, _NO_EVENT)
    flag_across(chunks, name, *stray_points(labels))

    censored = _censored_levels(chunks, columns, labels)
    found = [level for level in labels.categories if level not in censored]
    if causes is None:
        # Programs index the causes of `predict_cumulative_incidence`, where capitals have always come first.
        causes = sorted(found, key=lambda c: (_number(c), c if first.file.in_python else c.casefold()))
        if len(causes) > MAX_CAUSES:
            first.refuse(name, _MANY_CAUSES)
            if not first.file.tolerates(_MANY_CAUSES):
                return nothing
        if found and not censored and (labels.codes >= 0).all():
            _nobody_censored(first, columns, found)
        if rare := int((labels.value_counts()[found] < _FEW_EVENTS).sum()):
            logger.warning(
                f"Column {name}: {rare} of the causes end fewer than {_FEW_EVENTS} rows. Each label is a "
                "cause of its own, so check the spelling."
            )
    number = {label_key(cause): j for j, cause in enumerate(causes, start=1)}
    numbers = [0 if level in censored else number.get(level.casefold(), -1) for level in labels.categories]
    events = np.array([*numbers, 0], np.int64)[labels.codes]
    flag_across(chunks, name, events < 0, _NEW_CAUSE)
    return Events(events, tuple(causes))


def _dated_events(chunks: Sequence[Chunk], columns: SurvivalColumns, causes: Sequence[str] | None) -> Events:
    """A cause that ends no row's follow-up is left out, as it would be from a column of labels."""
    named, places = [label(cause) for cause, _ in columns.event_dates], read_first_events(chunks, columns)
    counts = dict(zip(named, np.bincount(places, minlength=len(named)), strict=False))
    if causes is None:
        causes = sorted((cause for cause in named if counts[cause]), key=lambda c: (_number(c), c.casefold()))
        if rare := [cause for cause in named if counts[cause] < _FEW_EVENTS]:
            logger.warning(f"Fewer than {_FEW_EVENTS} rows end in {', '.join(rare)}. Check the dates.")
    number = {label_key(cause): j for j, cause in enumerate(causes, start=1)}
    for place, (cause, name) in enumerate(columns.event_dates):
        flag_across(chunks, name, (places == place) & (label_key(cause) not in number), _NEW_CAUSE)
    numbers = [number.get(label_key(cause), 0) for cause in named]
    return Events(np.array([*numbers, 0], np.int64)[places], tuple(causes))


def _censored_levels(chunks: Sequence[Chunk], columns: SurvivalColumns, labels: pd.Categorical) -> list[str]:
    keys = {label_key(columns.censored)}
    for chunk in chunks:  # Stata and SPSS users may know the label by its code
        keys |= {label_key(chunk.file.value_labels(columns.event).get(key, key)) for key in keys}
    return [level for level in labels.categories if level.casefold() in keys]


def _nobody_censored(chunk: Chunk, columns: SurvivalColumns, causes: Sequence[str]) -> None:
    """Uncensored data are usual only when coded 1, 2, ...; words such as `alive` are surely a mistake."""
    if label_key(columns.censored) == _NOBODY_CENSORED:
        return
    usual = len(causes) == 1 or bool(looks_numeric(pa.array(causes)).all())
    if usual and label_key(columns.censored) == "0":
        chunk.warn(columns.event, _NO_ZERO)
    else:
        chunk.refuse(columns.event, _NO_CENSORING._replace(suspicion=usual))


def _number(cause: str) -> float:
    return int(cause) if cause.isdecimal() else np.inf


def _holds_dates(chunk: Chunk, name: str) -> bool:
    column = chunk.columns[name]
    if is_temporal(column.type) or is_numeric(column.type):
        return is_temporal(column.type)
    dated = looks_like_date(chunk.take(np.arange(min(len(chunk), 100))).distinct(name).values)
    return bool(dated.sum() > (len(dated) - 1) / 2)


def _years_between(start: np.ndarray, day: np.ndarray, chunk: Chunk, name: str) -> np.ndarray:
    years = np.where((start == NO_DAY) | (day == NO_DAY), np.nan, (day - start) / DAYS_PER_YEAR)
    chunk.flag(name, years < 0, ENDS_EARLY)
    return np.where(years < 0, np.nan, years)
