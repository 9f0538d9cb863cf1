"""The sentences that open a report of either family. They claim no more than the intervals support."""

from collections.abc import Mapping
from typing import Any

from rayjobs.reports import disclosure, page, wording

Metrics = dict[str, Any]
Estimate = Mapping[str, Any]

_SEEN = {
    "training data": "These are the data that {} trained on",
    "probably training data": "These data have the same counts as those that {} trained on",
}
_REMEDIES = {
    "survival": "Evaluate on other people, or see the validation that --folds 5 adds.",
    "screening": "Evaluate on other women.",
}


def trained_here(metrics: Metrics) -> bool:
    return any(model.get("evaluated_on") in _SEEN for model in metrics["models"])


def training_data_caution(metrics: Metrics) -> list[str]:
    cautions = []
    for status, opening in _SEEN.items():
        if names := [model["name"] for model in metrics["models"] if model.get("evaluated_on") == status]:
            subject = f"{wording.listed(names)} {'was' if len(names) == 1 else 'were'}"
            cautions.append(
                f"{opening.format(subject)}. Figures on training data are optimistic, the more so for a "
                f"flexible model. {_REMEDIES[metrics['family']]}"
            )
    return cautions


def is_below(estimate: Estimate | None, level: float) -> bool:
    """Whether the whole interval lies below `level`."""
    return estimate is not None and wording.has_interval(estimate) and estimate["upper"] < level


def is_above(estimate: Estimate | None, level: float) -> bool:
    return estimate is not None and wording.has_interval(estimate) and estimate["lower"] > level


def lowest(models: list[Metrics], score: str) -> Metrics:
    """The model with the lowest `score`, or the first if none has one."""
    scored = [model for model in models if model[score] and model[score]["value"] is not None]
    return min(scored, key=lambda model: model[score]["value"], default=models[0])


def verdict(metrics: Metrics, models: list[Metrics], score: str, measure: str) -> list[str]:
    """Who has the lowest `score`. A winner must beat every rival in a paired comparison on unseen data."""
    best = lowest(models, score)
    if not best[score] or best[score]["value"] is None:
        return [f"These data are too few, or followed too briefly, to give the {measure}."]
    value = f"{best[score]['value']:.4f}"
    rivals = [model["name"] for model in models if model is not best]
    if not rivals:
        where = " on its own training data" * trained_here(metrics)
        return [f"The {measure} of {best['name']} is {value}{where}; lower is better."]
    lead = f"Model {best['name']} has the lowest {measure} ({value})"
    if trained_here(metrics):
        return [f"{lead}, but training data cannot show which model is better."]
    tied = [name for name in rivals if not is_below(best[f"{score}_minus"][name], 0)]
    if tied:
        return [f"{lead}, but these data cannot tell it apart from {wording.listed(tied)}."]
    others = rivals[0] if len(rivals) == 1 else "every other model"
    return [
        f"Model {best['name']} predicts best: its {measure} ({value}) is below that of {others}, by more "
        "than chance would explain."
    ]


def gap_to(best: Metrics, model: Metrics, score: str) -> str:
    """A table cell: how far a model's score lies above the best one's."""
    return "reference" if model is best else wording.estimate(model[f"{score}_minus"][best["name"]], _signed)


def _signed(difference: float) -> str:
    return f"{difference:+.4f}" if abs(difference) >= 1e-3 or not difference else f"{difference:+.5f}"


def opening(metrics: Metrics, comparison: list[page.Html]) -> list[page.Html]:
    finding = page.tag("p", metrics["finding"], class_="finding")
    return [finding, *map(page.caution, metrics["cautions"]), *comparison, page.note(disclosure.RULE)]


def byline(metrics: Metrics) -> str:
    return f"Evaluated on {metrics['data']} by mnnray {metrics['mnnray']}"
