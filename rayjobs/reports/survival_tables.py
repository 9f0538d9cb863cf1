"""The tables of the survival report."""

from rayjobs.reports import findings, page, wording
from rayjobs.reports.findings import Metrics
from rayjobs.reports.survival_charts import subgroup_figures, supported, time_in_words
from rayjobs.reports.wording import cause_in_words, count, decimals, estimate, percent

MOST_LEVELS, MOST_CAUSES = 12, 3
_FIGURES = ["Events", "Predicted", "Observed", "Brier score", "Concordance"]


def comparison(metrics: Metrics) -> list[page.Html]:
    models = metrics["models"]
    best = findings.lowest(models, "integrated_brier")
    if not best["integrated_brier"]:
        rows = [
            [model["name"], model["kind"], wording.number(model["log_loss"], decimals(4))] for model in models
        ]
        return [page.table(["Model", "Kind", "Log loss"], rows, text_columns=2)]
    place, causes = supported(metrics)[-1], metrics["causes"][:MOST_CAUSES]
    rows = [
        [
            model["name"],
            model["kind"],
            estimate(model["integrated_brier"], decimals(4)),
            *[findings.gap_to(best, model, "integrated_brier")] * (len(models) > 1),
            wording.number(model["log_loss"], decimals(4)),
            *(
                estimate(model["horizons"][place]["causes"][cause]["concordance"], decimals(3))
                for cause in causes
            ),
        ]
        for model in models
    ]
    header = [
        *("Model", "Kind", "Integrated Brier score", *["Above the lowest"] * (len(models) > 1), "Log loss"),
        *(f"Concordance, {cause_in_words(cause)}" for cause in causes),
    ]
    note = (
        "Brackets hold 95% intervals. The Brier score is the mean over the causes and up to "
        f"{time_in_words(metrics, best['integrated_until'])}, where concordance is taken too. Lower is "
        "better for it and for log loss; a concordance of 0.5 is chance and 1 is perfect."
    )
    if len(models) > 1:
        note += (
            " “Above the lowest” compares models on the same people, so it can exclude zero where their own "
            "intervals overlap."
        )
    return [page.table(header, rows, text_columns=2), page.note(note)]


def features(cohort: Metrics) -> page.Html:
    def with_share(size: int | None) -> str:
        return f"{size:,}\N{NO-BREAK SPACE}({percent(size / cohort['rows'])})" if size else count(size)

    def values(feature: Metrics) -> str:
        if feature["quartiles"]:
            lower, median, upper = map(wording.significant, feature["quartiles"])
            return f"median {median}, quartiles {lower} to {upper}"
        levels = [f"{level}: {with_share(size)}" for level, size in (feature["levels"] or {}).items()]
        more = [f"and {len(levels) - MOST_LEVELS} more"] * (len(levels) > MOST_LEVELS)
        return "; ".join(levels[:MOST_LEVELS] + more) or wording.NO_VALUE

    rows = [[each["name"], values(each), with_share(each["missing"])] for each in cohort["features"]]
    return page.table(["Feature", "Values", "Missing"], rows, text_columns=2)


def horizons(metrics: Metrics) -> list[page.Html]:
    models = metrics["models"]
    rows = [
        [
            cause,
            f"{model['horizons'][place]['horizon']:g}",
            model["name"],
            *_figures(model["horizons"][place]["causes"][cause]),
        ]
        for cause in metrics["causes"]
        for place in supported(metrics)
        for model in models
    ]
    notes = [
        page.note(f"Horizon {each['horizon']:g} is not supported: {each['reason']}.")
        for each in models[0]["horizons"]
        if not each["supported"]
    ]
    table = page.table(["Cause", "Horizon", "Model", *_FIGURES], _without_repeats(rows, 2), text_columns=3)
    return [table] * bool(rows) + notes


def subgroups(metrics: Metrics, column: str) -> page.Html:
    models, place = metrics["models"], supported(metrics)[-1]
    rows = [
        [
            cause,
            level["level"],
            count(level["rows"]),
            model["name"],
            *_figures(subgroup_figures(model["subgroups"][column][number], place, cause)),
        ]
        for cause in metrics["causes"]
        for number, level in enumerate(models[0]["subgroups"][column])
        for model in models
    ]
    return page.table(
        ["Cause", column, "Rows", "Model", *_FIGURES], _without_repeats(rows, 3), text_columns=4
    )


def validation(metrics: Metrics) -> list[page.Html]:
    results = {model["name"]: model["validation"] for model in metrics["models"] if model["validation"]}
    if not results:
        return []
    first = next(iter(results.values()))
    scores = [
        [name, estimate(result["integrated_brier"], decimals(4)), estimate(result["log_loss"], decimals(4))]
        for name, result in results.items()
    ]
    errors = [
        [
            each["feature"],
            each["cause"],
            name,
            *(estimate(each[key], decimals(3)) for key in ("rmse", "urmse", "bias")),
            f"{each['dropped']:.0%}",
        ]
        for name, result in results.items()
        for each in result["hazard_ratios"]
    ]
    parts = [
        page.paragraph(
            f"Each model's kind and settings were refitted to these data in {first['folds']} folds by person "
            f"({wording.counted(first['repeats'], 'repeat')}), and judged on the people left out. This tests "
            "the method, not the saved model. Settings that were tuned on the same data still flatter it a "
            "little."
        ),
        page.table(["Model", "Integrated Brier score", "Log loss"], scores),
    ]
    if errors:
        header = ["Feature", "Cause", "Model", "RMSE", "URMSE", "Bias", "Windows dropped"]
        parts += [
            page.subheading("Error of the marginal hazard ratio"),
            page.table(header, _without_repeats(sorted(errors, key=lambda row: row[:2]), 2), text_columns=3),
            page.note(
                "Errors of the log ratio over the windows, each at the time when it is largest; URMSE is "
                "what is left without the bias. Noise in the observed curves gives even a perfect model "
                "some error. A window with no event is dropped. Intervals allow for the overlap between "
                "folds."
            ),
        ]
    return parts


def _figures(figures: Metrics) -> list[str]:
    if not figures:
        return ["too few followed", *[wording.NO_VALUE] * (len(_FIGURES) - 1)]
    return [
        count(figures["events"]),
        wording.number(figures["predicted"]["value"], percent),
        estimate(figures["observed"], percent),
        estimate(figures["brier"], decimals(4)),
        estimate(figures["concordance"], decimals(3)),
    ]


def _without_repeats(rows: list[list[str]], columns: int) -> list[list[str]]:
    """Blank the leading cells that only repeat the row above."""
    return [
        [
            "" if place < columns and row[: place + 1] == above[: place + 1] else cell
            for place, cell in enumerate(row)
        ]
        for row, above in zip(rows, [[], *rows], strict=False)
    ]
