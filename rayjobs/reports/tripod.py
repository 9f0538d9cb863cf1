"""The items of the TRIPOD+AI checklist: facts where a program knows them, and marked blanks elsewhere."""

from typing import Any

from rayjobs.reports import page, wording
from rayjobs.reports.findings import Metrics

ITEMS = {
    "3-4": "Purpose, intended users and known inequalities",
    "5b": "Dates of accrual and follow-up",
    "6": "Setting and who was eligible",
    "7": "Data preparation",
    "8a": "Outcome and horizon",
    "9b": "Predictors",
    "10": "Reasons for the sample size",
    "11": "Missing data",
    "12a-c": "Splits, model and tuning",
    "12d, 23b": "Variation between centres",
    "12e": "Measures of performance",
    "12f, 24": "Recalibration",
    "13": "Class imbalance",
    "14": "Fairness",
    "15": "Outputs and thresholds",
    "16, 20c": "Development against evaluation data",
    "17": "Ethical approval",
    "18": "Funding, protocol and sharing",
    "19": "Patient and public involvement",
    "20a-b, 21": "Participants and events",
    "22": "The model, for others to use",
    "23a": "Performance, with intervals and by subgroup",
    "25-26": "Interpretation and limits",
    "27a": "Poor input in use",
}

_DATA_SEEN = {
    "training data": "evaluated on those same data",
    "probably training data": "evaluated on data with the same counts, probably the same",
    "other data": "evaluated on a different table, which may still share people with that one",
    "unknown": "so nothing is known of any overlap",
}


def checklist(metrics: Metrics, facts: dict[str, str]) -> list[page.Html]:
    """`facts` holds a family's own answers, by item."""
    models = _fitted(metrics)
    answers = {
        "12a-c": " ".join(map(_development, models)),
        "16, 20c": " ".join(map(_overlap, models)),
        "22": "The model folders, ready for “mnnray score”: "
        f"{wording.listed(each['model_id'] for each in models)}.",
        "23a": f"Throughout this page. Intervals are 95%, from {metrics['resamples']:,} bootstrap resamples "
        f"of people (seed {metrics['seed']}). They hold the fitted model fixed, and are not adjusted for the "
        "number of comparisons.",
    } | facts
    blank = page.tag("span", "For the authors to supply", class_="blank")
    rows = [[item, topic, answers.get(item, blank)] for item, topic in ITEMS.items()]
    return [
        page.paragraph("A start on the checklist. This page does not make a study compliant with it."),
        page.table(["Item", "Topic", "What is known"], rows, text_columns=3),
    ]


def model_details(metrics: Metrics) -> list[page.Html]:
    rows = [
        [model["name"], model["model_id"], _pairs(model["settings"]), _pairs(model["libraries"])]
        for model in _fitted(metrics)
    ]
    return [page.table(["Model", "Id", "Settings", "Trained with"], rows, text_columns=4)]


def _fitted(metrics: Metrics) -> list[Metrics]:
    return [model for model in metrics["models"] if "model_id" in model]


def _pairs(values: dict[str, Any]) -> str:
    def spelled(value: Any) -> str:
        return "unset" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

    return ", ".join(f"{name}={spelled(value)}" for name, value in values.items())


def _development(model: Metrics) -> str:
    tuning = model["tuning"]
    how = (
        f"chosen in {wording.counted(tuning['trials'], 'trial')} on held-out people"
        if tuning
        else "not searched"
    )
    seed = "" if model["seed"] is None else f", seed {model['seed']}"
    refit = f", continued from {model['refitted_from']}" if model["refitted_from"] else ""
    return f"{model['name']}: kind {model['kind']}{seed}{refit}; settings {how}."


def _overlap(model: Metrics) -> str:
    training = model["training"]
    sizes = [f"{wording.count(count)} {name}" for name, count in training.items() if name != "events"]
    sizes += [
        f"{wording.count(count)} events of {wording.cause_in_words(cause)}"
        for cause, count in training["events"].items()
    ]
    trained = f"trained on {', '.join(sizes)}" if sizes else "has no record of its training data"
    return f"{model['name']} {trained}; {_DATA_SEEN[model['evaluated_on']]}."
