"""The report on survival models, from the contents of metrics.json."""

from functools import partial

from rayjobs.reports import findings, page, survival_charts, survival_tables, tripod, wording
from rayjobs.reports.findings import Metrics, is_above, is_below
from rayjobs.reports.survival_charts import supported, time_in_words
from rayjobs.reports.wording import cause_in_words, count, decimals, percent

MOST_CAUSES_IN_FINDING = 3
MOST_RATIO_FEATURES = 6


def finding(metrics: Metrics) -> list[str]:
    best = findings.lowest(metrics["models"], "integrated_brier")
    sentences = [
        _cohort_in_words(metrics),
        *findings.verdict(metrics, metrics["models"], "integrated_brier", "integrated Brier score"),
    ]
    if best["integrated_brier"]:
        horizon = best["horizons"][supported(metrics)[-1]]
        causes = sorted(horizon["causes"], key=lambda cause: -(horizon["causes"][cause]["events"] or 0))
        sentences += [
            _cause_in_words(metrics, best, horizon, cause) for cause in causes[:MOST_CAUSES_IN_FINDING]
        ]
    return sentences + _validation_in_words(metrics)


def report_page(metrics: Metrics) -> str:
    judged = bool(supported(metrics))
    sections = {
        "The cohort": _cohort(metrics),
        "Predicted against observed": _incidence(metrics),
        "Calibration": _calibration(metrics) if judged else [],
        "Accuracy over time": _accuracy(metrics),
        "Which features matter": _importance(metrics),
        "Hazard ratios": _hazard_ratios(metrics),
        "Subgroups": _subgroups(metrics) if judged else [],
        "Cross-validation": survival_tables.validation(metrics),
        "The models": tripod.model_details(metrics),
        "TRIPOD+AI": tripod.checklist(metrics, _tripod_facts(metrics)),
    }
    opening = findings.opening(metrics, survival_tables.comparison(metrics))
    return page.document("Survival models", findings.byline(metrics), opening, sections)


def _cohort_in_words(metrics: Metrics) -> str:
    cohort = metrics["cohort"]
    rows = "" if cohort["rows"] == cohort["people"] else f"{cohort['rows']:,} rows from "
    events = wording.listed(
        f"{cause_in_words(cause)} ({count(size)})" for cause, size in cohort["events"].items()
    )
    return f"The data hold {rows}{cohort['people']:,} people, and these events: {events}."


def _cause_in_words(metrics: Metrics, model: Metrics, horizon: Metrics, cause: str) -> str:
    figures = horizon["causes"][cause]
    subject = f"{cause_in_words(cause)} by {time_in_words(metrics, horizon['horizon'])}"
    observed, ratio, concordance = (
        figures[key] for key in ("observed", "observed_over_predicted", "concordance")
    )
    if ratio is None or not wording.has_interval(ratio) or not observed["value"]:
        return f"Events are too few to judge the risk of {subject}."
    # Judged by the interval that the sentence quotes, or the two could disagree.
    risk = figures["predicted"]["value"]
    reading = "below" if is_above(observed, risk) else "above" if is_below(observed, risk) else "in line with"
    ranking = ""
    if wording.has_interval(concordance):
        ranking = f"; its concordance is {concordance['value']:.2f}"
        ranking += "" if is_above(concordance, 0.5) else ", which is not shown to beat chance"
    return (
        f"For {subject}, {model['name']} predicts {percent(risk)}, {reading} the "
        f"observed {percent(observed['value'])} (95% interval "
        f"{wording.interval(observed, percent)}){ranking}."
    )


def _validation_in_words(metrics: Metrics) -> list[str]:
    scores = [
        f"{wording.number(model['validation']['integrated_brier']['value'], decimals(4))} for {model['name']}"
        for model in metrics["models"]
        if model["validation"]
    ]
    if not scores:
        return []
    folds = metrics["models"][0]["validation"]["folds"]
    return [f"Refitted in {folds}-fold validation, the integrated Brier score is {wording.listed(scores)}."]


def _cohort(metrics: Metrics) -> list[page.Html]:
    cohort, columns = metrics["cohort"], metrics["columns"]
    unit = metrics["time_unit"] or f"in the unit of column “{columns['time']}”, as are all times here"
    sentences = [
        _cohort_in_words(metrics),
        f"Censored: {count(cohort['censored'])}.",
        f"The median time to an event or censoring is {cohort['median_time']:g} {unit}.",
    ]
    if "weight" in columns:
        sentences.append(f"Estimates are weighted by column “{columns['weight']}”; counts are not.")
    if metrics["start"]:
        sentences.append(
            "Rows enter late, so every risk is for people event-free at "
            f"{time_in_words(metrics, metrics['start'])}."
        )
    return [page.paragraph(" ".join(sentences)), survival_tables.features(cohort)]


def _incidence(metrics: Metrics) -> list[page.Html]:
    caption = (
        "Observed is the Aalen-Johansen cumulative incidence, which allows for competing causes and so lies "
        "below one minus Kaplan-Meier. A point is left out where fewer than 5 events separate it from the "
        "one before."
    )
    drawing = partial(survival_charts.incidence, metrics)
    figures = (
        [page.figure(drawing, "Cumulative incidence", caption)] if metrics["models"][0]["curves"] else []
    )
    return [*figures, *survival_tables.horizons(metrics)]


def _calibration(metrics: Metrics) -> list[page.Html]:
    caption = (
        "People are grouped by predicted risk, and bars are 95% intervals. A calibrated model follows the "
        "grey line; points above it mean that risk is understated. Groups with very few events are left out."
    )
    return [page.figure(partial(survival_charts.calibration, metrics), "Calibration by risk group", caption)]


def _accuracy(metrics: Metrics) -> list[page.Html]:
    if not metrics["models"][0]["curves"]:
        return []
    return [
        page.figure(
            partial(survival_charts.brier, metrics),
            "Brier score over time",
            "The mean squared error of the risks, weighted for censoring. Lower is better. It grows with the "
            "incidence, so read it against the grey line.",
        ),
        page.figure(
            partial(survival_charts.concordance, metrics),
            "Concordance over time",
            "How often, of two people, the one who had the event first was given the higher risk.",
        ),
    ]


def _importance(metrics: Metrics) -> list[page.Html]:
    if not (features := survival_charts.ranked_features(metrics)):
        return []
    caption = (
        "How much worse a model predicts when one feature is shuffled between people. This shows what the "
        "model leans on, not what causes the event, and features that carry the same information share the "
        "credit."
    )
    if len(features) > survival_charts.MOST_FEATURES:
        caption += (
            f" These are the first {survival_charts.MOST_FEATURES}; metrics.json has all {len(features)}."
        )
    return [page.figure(partial(survival_charts.importance, metrics), "Feature importance", caption)]


def _hazard_ratios(metrics: Metrics) -> list[page.Html]:
    widths = {
        each["feature"]: each["width"] for model in metrics["models"] for each in model["hazard_ratios"]
    }
    features = [name for name in survival_charts.ranked_features(metrics) if name in widths]
    if not features:
        return []
    return [
        page.paragraph(
            "The marginal cumulative hazard ratio compares the people in a window of one feature with the "
            "whole cohort, for one cause. It is not adjusted for other features. Where the curves for an "
            "early and a late time differ, the hazards are not proportional. Windows with fewer than 5 "
            "events have no point."
        ),
        *(
            page.figure(
                partial(survival_charts.hazard_ratios, metrics, feature),
                f"Cumulative hazard ratio by {feature}",
                f"Each window is {widths[feature]:g} wide, in the feature's own unit.",
            )
            for feature in features[:MOST_RATIO_FEATURES]
        ),
    ]


def _subgroups(metrics: Metrics) -> list[page.Html]:
    time = time_in_words(metrics, metrics["models"][0]["horizons"][supported(metrics)[-1]]["horizon"])
    parts = []
    for column in metrics["models"][0]["subgroups"]:
        caption = (
            f"By {time}, with 95% intervals. To the right of 1, the model understates that group's risk."
        )
        parts += [
            page.subheading(f"By {column}"),
            page.figure(
                partial(survival_charts.subgroups, metrics, column), f"Calibration by {column}", caption
            ),
            survival_tables.subgroups(metrics, column),
        ]
    return parts or [page.paragraph("None were asked for. Add --by COL to see each level of a column.")]


def _tripod_facts(metrics: Metrics) -> dict[str, str]:
    cohort, columns, models = metrics["cohort"], metrics["columns"], metrics["models"]
    horizons = wording.listed(f"{each['horizon']:g}" for each in models[0]["horizons"])
    duration = (
        f"years from “{columns['start']}” to “{columns['end']}”"
        if "start" in columns
        else f"“{columns['time']}”"
    )
    incomplete = [feature["name"] for feature in cohort["features"] if feature["missing"] != 0]
    return {
        "7": "No row was dropped or corrected: a table with a bad row is refused.",
        "8a": f"The first of {wording.listed(map(cause_in_words, metrics['causes']))}, from column "
        f"“{columns['event']}”, timed by {duration}. Horizons: {horizons}.",
        "9b": " ".join(f"{model['name']}: {', '.join(model['features']) or 'none'}." for model in models),
        "11": f"Values are missing in {wording.listed(incomplete)}. Those rows are kept: where training had "
        "missing values too, being missing is an input of its own."
        if incomplete
        else "No predictor has a missing value.",
        "12d, 23b": "Measured only for the columns in the section on subgroups: give --by the centre's "
        "column.",
        "12e": "Brier score and its integral, concordance, and calibration against Aalen-Johansen, for each "
        "cause. They assume that censoring depends on neither the features nor the outcome.",
        "12f, 24": "None: the models are judged as they were trained.",
        "13": "No outcome was over-sampled.",
        "15": "Survival and each cause's cumulative incidence, at any horizon. There are no thresholds.",
        "20a-b, 21": f"{_cohort_in_words(metrics)} Their features are in the section on the cohort.",
        "27a": "An unseen category is scored as the training average, counted and warned of. A missing "
        "column, or text among numbers, is refused.",
    }
