"""The report on screening models, from the contents of metrics.json."""

from functools import partial

from rayjobs.reports import findings, page, programme_charts, screening_charts, tripod, wording
from rayjobs.reports.findings import Metrics, is_above, is_below
from rayjobs.reports.programme_charts import GRADE_NAMES
from rayjobs.reports.wording import count, counted, decimals, estimate


def finding(metrics: Metrics) -> list[str]:
    backtest = metrics["backtest"]
    fitted = [model for model in metrics["models"] if not model["baseline"]]
    best = findings.lowest(fitted, "log_loss")
    return [
        f"The back-test forecast {backtest['forecasts']:,} results of {backtest['women']:,} women, each from "
        f"her earlier exams{_blackout(metrics)}.",
        *findings.verdict(metrics, fitted, "log_loss", "log loss"),
        _against_baselines(best, [model["name"] for model in metrics["models"] if model["baseline"]]),
        _high_grade_count(best, backtest["observed"]["high"]),
    ]


def report_page(metrics: Metrics) -> str:
    sections = {
        "The programme": _programme(metrics),
        "Calibration": _calibration(metrics),
        "Classification": _classification(metrics),
        "Absolute risk": _absolute_risk(metrics),
        "Recall": _recall(metrics),
        "The models": tripod.model_details(metrics),
        "TRIPOD+AI": tripod.checklist(metrics, _tripod_facts(metrics)),
    }
    opening = findings.opening(metrics, _comparison(metrics))
    return page.document("Cervical screening risk models", findings.byline(metrics), opening, sections)


def _blackout(metrics: Metrics) -> str:
    months = metrics["blackout_months"]
    return f", with the last {months:g} months hidden" if months else ""


def _against_baselines(model: Metrics, baselines: list[str]) -> str:
    gaps = model["log_loss_minus"]
    better = [name for name in baselines if is_below(gaps[name], 0)]
    worse = [name for name in baselines if is_above(gaps[name], 0)]
    unclear = [name for name in baselines if name not in better + worse]
    verbs = {"does better than": better, "does worse than": worse, "cannot be told apart from": unclear}
    parts = [f"{verb} {wording.listed(map('“{}”'.format, names))}" for verb, names in verbs.items() if names]
    return f"Against the plain baselines, {model['name']} {', and '.join(parts)}."


def _high_grade_count(model: Metrics, observed: int | None) -> str:
    ratio = model["predicted_over_observed"]["high"]
    if not observed or not wording.has_interval(ratio):
        return "High-grade results are too few to check its predicted number of them."
    reading = "too many" if is_above(ratio, 1) else "too few" if is_below(ratio, 1) else "in line with them"
    return (
        f"It predicts {ratio['value']:.2f} times the {observed:,} high-grade results that were observed "
        f"(95% interval {wording.interval(ratio, decimals(2))}), which is {reading}."
    )


def _name(model: Metrics) -> str:
    return f"Baseline: {model['name']}" if model["baseline"] else model["name"]


def _comparison(metrics: Metrics) -> list[page.Html]:
    best = findings.lowest(metrics["models"], "log_loss")
    rows = [
        [
            _name(model),
            estimate(model["log_loss"], decimals(4)),
            findings.gap_to(best, model, "log_loss"),
            estimate(model["brier"], decimals(4)),
            estimate(model["predicted_over_observed"]["high"], decimals(2)),
            estimate(model["mcc"]["all"], decimals(2)),
        ]
        for model in metrics["models"]
    ]
    header = [
        "Model",
        "Log loss",
        "Above the lowest",
        "Brier score",
        "High grade: predicted / observed",
        "MCC",
    ]
    return [
        page.table(header, rows),
        page.note(
            "Brackets hold 95% intervals. Lower is better for log loss and Brier score, higher for the "
            "Matthews correlation (MCC), and the ratio should be 1. “Above the lowest” compares models on "
            "the same women, so it can exclude zero where their own intervals overlap. The baselines are "
            "frequency tables of these same data."
        ),
    ]


def _programme(metrics: Metrics) -> list[page.Html]:
    programme = metrics["programme"]
    results = ("normal", "low", "high", "negative", "positive")
    rows = [
        [kind, *(count(counts[result]) if result in counts else "" for result in results)]
        for kind, counts in zip(
            ("Cytology", "Histology", "HPV test"), programme["results"].values(), strict=True
        )
    ]
    return [
        page.paragraph(_flow(metrics)),
        page.table(["Exam", *map(str.capitalize, results)], rows),
        page.figure(
            partial(programme_charts.lexis, programme),
            "Lexis diagram",
            "Each cell is one calendar year and one year of age, so a birth cohort moves up a diagonal. "
            "Cells with fewer than 5 women are blank.",
        ),
        page.figure(
            partial(programme_charts.gaps, programme),
            "Intervals between exams",
            "In steps of three months; the last step holds ten years and more. A visit is all of a woman's "
            "exams on one day, and a positive HPV test counts as abnormal.",
        ),
        page.figure(
            partial(programme_charts.result_mix, programme),
            "Result mix by age",
            "Cytology and histology together. A bar that would give away a small count is left out.",
        ),
    ]


def _flow(metrics: Metrics) -> str:
    exams, backtest = metrics["exams"], metrics["backtest"]
    left_out = backtest["left_out"]
    return (
        f"Of {counted(exams['read'], 'exam')} read, {count(exams['used'])} were used, from "
        f"{count(metrics['programme']['women'])} women (repeats: {count(exams['repeated'])}; withdrawn: "
        f"{count(exams['withdrawn'])}; unsatisfactory: {count(exams['ungraded'])}). The back-test forecasts "
        f"{backtest['forecasts']:,} results. It leaves out each woman's first two "
        f"({count(left_out['first_two'])}), those with no exam visible before them "
        f"({count(left_out['blackout'])}), and cytology prompted by that day's HPV test "
        f"({count(left_out['triggered_by_hpv'])})."
    )


def _calibration(metrics: Metrics) -> list[page.Html]:
    def by_grade(key: str, places: int) -> page.Html:
        rows = [
            [_name(model), *(estimate(model[key][grade], decimals(places)) for grade in GRADE_NAMES)]
            for model in metrics["models"]
        ]
        return page.table(["Model", *GRADE_NAMES.values()], rows)

    observed = metrics["backtest"]["observed"]
    return [
        page.figure(
            partial(screening_charts.calibration, metrics),
            "Observed against predicted",
            "Forecasts are grouped by risk, and groups are joined until each holds at least 5 results of the "
            "grade. A calibrated model follows the grey line; points above it mean that risk is understated.",
        ),
        page.subheading("Predicted over observed counts"),
        by_grade("predicted_over_observed", 3),
        page.note(f"Observed: {', '.join(f'{grade} {count(size)}' for grade, size in observed.items())}."),
        page.subheading("Brier score by state"),
        by_grade("brier_by_state", 3),
        page.note(
            "The mean of (1 - p)² over the exams that had that result. It rewards a model for "
            "over-predicting the rare grades, so do not choose a model by it."
        ),
    ]


def _classification(metrics: Metrics) -> list[page.Html]:
    bands = list(metrics["backtest"]["bands"])
    rows = [
        [_name(model), *(estimate(model["mcc"][band], decimals(2)) for band in bands)]
        for model in metrics["models"]
    ]
    return [
        page.figure(
            partial(screening_charts.mcc, metrics),
            "MCC by age band",
            "The Matthews correlation between predicted and observed grades, with 95% intervals. A model's "
            "own rule is its saved thresholds, if it has any. The table repeats the left panel.",
        ),
        page.table(["Model", *(f"Age {band}" for band in bands)], rows),
    ]


def _absolute_risk(metrics: Metrics) -> list[page.Html]:
    bands = list(metrics["backtest"]["bands"])
    rows = [
        [
            model["name"],
            name,
            *(wording.number(model["indicator"][grade][band], decimals(2)) for band in bands),
        ]
        for model in metrics["models"]
        if not model["baseline"]
        for grade, name in GRADE_NAMES.items()
    ]
    return [
        page.figure(
            partial(screening_charts.risk_curves, metrics),
            "Absolute risk curves",
            "The share of exams with each result, in age steps of ten months, against the mean predicted "
            "risk (top) and the share that each model classifies as that result (bottom). Gaps are withheld "
            "counts.",
        ),
        page.subheading("Agreement of the classified and observed curves"),
        page.table(["Model", "Result", *(f"Age {band}" for band in bands)], rows, text_columns=2),
        page.note(
            "The indicator is 1 less the area between the curves over the area under the observed one. It "
            "compares totals only: it can be 1 while every abnormal result is missed."
        ),
    ]


def _recall(metrics: Metrics) -> list[page.Html]:
    fitted = [model for model in metrics["models"] if not model["baseline"]]
    absent = [model["name"] for model in fitted if not model["recall"]]
    reason = "a model on the paper's features gives no recall dates, and any other needs 5 such results"
    notes = [page.note(f"Not shown for {wording.listed(absent)}: {reason}.")] if absent else []
    found = {model["name"]: model["recall"] for model in fitted if model["recall"]}
    rows = [
        [
            name,
            wording.percent(point["threshold"]),
            f"{point['exams_per_1000_women_a_year']:,.0f}",
            f"{point['mean_months']:.1f}",
            f"{point['mean_months_before_high_grade']:.1f}",
        ]
        for name, recall in found.items()
        for point in recall["points"]
        if point["threshold"] == recall["default_threshold"]
    ]
    parts = [
        page.paragraph(
            "At past visits that ended with a normal result, outside follow-up, each model is asked what "
            "interval it would have set. A useful rule sets shorter intervals for the women whose next "
            "result turned out high grade than for the rest. Nobody was in fact recalled this way, so this "
            "is no estimate of cancers prevented, and mnnray is not a validated medical device."
        )
    ]
    if found:
        sample = next(iter(found.values()))
        caption = (
            f"Intervals run from {sample['shortest_months']} to {sample['longest_months']} months. Below the "
            "grey line, those women wait less than under one fixed interval at the same workload. A mark "
            f"shows each model's default threshold. From {sample['visits']:,} visits, and "
            f"{sample['visits_before_high_grade']:,} before a high-grade result; no blackout applies."
        )
        parts.append(page.figure(partial(screening_charts.recall, metrics), "The recall trade-off", caption))
    if rows:
        header = ["Model", "Default threshold", "Exams per 1,000 women a year", "Mean interval (months)"]
        parts.append(page.table([*header, "Before a high-grade result (months)"], rows))
    return parts + notes


def _calibration_in_training(model: Metrics) -> str:
    if not model["calibration_checked"]:
        return f"{model['name']}: not calibrated."
    outcome = "corrected" if model["calibration_corrected"] else "found to need no correction"
    return f"{model['name']}: checked on {count(model['held_out_women'])} held-out women, and {outcome}."


def _tripod_facts(metrics: Metrics) -> dict[str, str]:
    fitted = [model for model in metrics["models"] if not model["baseline"]]
    years = metrics["programme"]["lexis"]["years"]
    dates = (
        {"5b": f"Exams from {years[0]} to {years[-1]}, leaving aside years with very few."} if years else {}
    )

    rules = {True: "by thresholds that maximised MCC on held-out women", False: "the most probable"}
    sampled = [model["name"] for model in fitted if model["settings"].get("sampling") == "severity"]
    return dates | {
        "7": "Repeated rows count once, and of one type of exam on one day the worst result counts.",
        "8a": "The grade of the next cytology or histology (normal, low or high), at the age when it was "
        "taken.",
        "9b": f"Age, and the types, dates and results of earlier exams{_blackout(metrics)}.",
        "11": f"Nothing is imputed. Unsatisfactory samples ({count(metrics['exams']['ungraded'])}) are left "
        "out.",
        "12e": "Log loss, Brier score, predicted over observed counts, calibration plots, MCC, absolute risk "
        "curves and the recall trade-off, against two baselines.",
        "12f, 24": " ".join(map(_calibration_in_training, fitted))
        + " Nothing was recalibrated to these data.",
        "13": f"Training women were drawn in proportion to their worst result for {wording.listed(sampled)}."
        if sampled
        else "No class was over-sampled.",
        "15": "A probability for each grade, and a predicted grade. "
        + " ".join(f"{model['name']}: {rules[model['has_thresholds']]}." for model in fitted),
        "20a-b, 21": _flow(metrics),
        "27a": "An unknown result code or an impossible date is refused, never read as normal.",
    }
