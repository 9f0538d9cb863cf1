"""The page that `store status --html` writes."""

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from rayjobs.reports import charts, disclosure, page, wording
from rayjobs.reports.disclosure import shown, shown_parts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Record = dict[str, Any]

_LISTED_RUNS = 60
_FATES = ("stored", "repeated", "corrected", "withdrawn", "ungraded", "rejected")
_GRADES = ("normal", "low", "high")


def nights_page(status: dict[str, Any]) -> str:
    """A self-contained page from the summary that `store status --json` prints."""
    records = status["nights"]
    nights = [record for record in records if record["action"] == "night"]
    byline = f"{status['store']}, version {status['version']}, published {_moment(status['published_at'])}"
    sections = {
        "Night by night": _trend_section(nights),
        "Risk now": _risk_section(records),
        "Warnings": _warning_section(records),
        "Runs": [
            _run_table(records),
            page.note(
                disclosure.RULE
                + f" The last {_LISTED_RUNS} runs are listed; --json gives every run and count."
            ),
        ],
    }
    return page.document("Nightly scoring", byline, _opening(status, nights), sections)


def _moment(time: str | None) -> str:
    return f"{time[:16].replace('T', ' ')} UTC" if time else "never"


def _opening(status: dict[str, Any], nights: list[Record]) -> list[page.Html]:
    sentences = ["No night has been published yet."]
    if nights:
        last = nights[-1]
        sentences = [
            f"The store holds {wording.counted(shown(status['exams']), 'exam')} of "
            f"{wording.counted(shown(status['women']), 'woman', 'women')}, "
            f"scored by the {status['kind']} model {status['model_id']}.",
            f"The last night read {wording.counted(shown(last['counts']['read']), 'exam')} and rescored "
            f"{wording.counted(shown(last['rescored']), 'woman', 'women')} in {last['seconds']:.1f} seconds.",
            "It raised a warning." if last["warnings"] else "It raised no warning.",
        ]
    cautions = list(nights[-1]["warnings"]) if nights else []
    if status["unpublished"]:
        cautions.append("A run has not published. If it is no longer running, run the same command again.")
    return [page.tag("p", " ".join(sentences), class_="finding"), *map(page.caution, cautions)]


def _trend_section(nights: list[Record]) -> list[page.Html]:
    if not nights:
        return []
    caption = "Each point is one night; the table of runs gives its date. A dotted line marks a warning."
    return [page.figure(partial(_draw_trends, nights), "The nights", caption)]


def _shares(counts: dict[str, int]) -> np.ndarray:
    """The shares of the three grades, with gaps for those withheld."""
    parts = [counts[grade] for grade in _GRADES]
    return charts.floats(shown_parts(parts)) / (sum(parts) or np.nan)


def _mean_risk(mean: float | None, women: int) -> float | None:
    return None if disclosure.is_small(women) else mean


def _draw_trends(nights: list[Record], figure: "Figure") -> None:
    results = np.array([_shares(night["results"]) for night in nights])
    volume, mix, risk, moved, classes, seconds = charts.panels(figure, 6, columns=2, height=2.2)
    versions = [night["version"] for night in nights]

    def plot(axes: "Axes", title: str, unit: str, series: dict[str, Any]) -> None:
        for index, (name, values) in enumerate(series.items()):
            style = charts.series_style(index, markersize=4.5 if len(nights) < 60 else 1.5)
            axes.plot(versions, charts.floats(values), label=name, clip_on=False, **style)
        for night in nights:
            if night["warnings"]:
                axes.axvline(night["version"], color=charts.INK, linestyle=":", linewidth=1, ymax=0.85)
        axes.set(
            title=title, xlabel="Store version", ylabel=unit, xlim=(versions[0] - 0.5, versions[-1] + 0.5)
        )
        axes.set_ylim(0, 1.35 * max(axes.dataLim.y1, 0) or 1)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        if len(series) > 1:
            axes.legend(ncols=2, loc="upper right", borderaxespad=0)

    read = [shown(night["counts"]["read"]) for night in nights]
    rescored = [shown(night["rescored"]) for night in nights]
    plot(volume, "Work done", "Number", {"Exams read": read, "Women rescored": rescored})
    plot(
        mix, "Results delivered", "Share of graded", {"Low grade": results[:, 1], "High grade": results[:, 2]}
    )
    means = {
        "All women": [_mean_risk(night["risk"]["mean"], night["women"]) for night in nights],
        "Rescored": [_mean_risk(night["risk"]["rescored_mean"], night["rescored"]) for night in nights],
    }
    plot(risk, "Risk of a high-grade result", "Mean risk", means)
    plot(moved, "Changed predicted class", "Women", {"Moved": [shown(night["moved"]) for night in nights]})
    predicted = np.array([_shares(night["classes"]) for night in nights])
    plot(classes, "Predicted class", "Share of women", {"Low": predicted[:, 1], "High": predicted[:, 2]})
    plot(seconds, "Time taken", "Seconds", {"Time": [night["seconds"] for night in nights]})

    for axes in (mix, risk, classes):
        charts.as_percent(axes.yaxis)
    charts.as_counts(moved.yaxis)
    charts.as_counts(volume.yaxis)
    sizes = [size for size in read + rescored if size]
    if sizes and max(sizes) > 20 * min(sizes):  # a first load would flatten every later night
        for line in volume.lines:
            line.set_clip_on(True)
        volume.set_ylim(min(sizes) / 2, max(sizes) * 10)
        charts.as_log(volume, "y")


def _risk_section(records: list[Record]) -> list[page.Html]:
    if not records or not records[-1]["women"]:
        return []
    risk = records[-1]["risk"]

    def draw(figure: "Figure") -> None:
        (axes,) = charts.panels(figure, 1)
        edges, women = 100 * np.array(risk["edges"]), shown_parts(risk["women"])
        bands = [f"{low:.3g} to {high:.3g}" for low, high in pairwise(edges)]
        bars = axes.bar(bands, [size or 0 for size in women], color=charts.BLUE)
        axes.bar_label(bars, [wording.count(size) for size in women], padding=2)
        axes.set(xlabel="Risk of a high-grade result (%)", ylabel="Women")
        axes.margins(x=0.01, y=0.12)
        charts.as_counts(axes.yaxis)

    caption = (
        f"For an exam {risk['horizon']} year{'s' * (risk['horizon'] != '1')} after each woman's last one."
    )
    return [page.figure(draw, "The spread of risk", caption)]


def _warning_section(records: list[Record]) -> list[page.Html]:
    rows = [
        [str(record["version"]), _moment(record["time"]), warning]
        for record in records[::-1]
        for warning in record["warnings"]
    ]
    return [page.table(["Version", "Time", "Warning"], rows, text_columns=3)] if rows else []


def _run_table(records: list[Record]) -> page.Html:
    rows = []
    for record in records[::-1][:_LISTED_RUNS]:
        action = record["action"] + (", everyone" if record["full"] else "")
        if record["restored"] is not None:
            action += f" to {record['restored']}"
        fates = shown_parts([record["counts"][fate] for fate in _FATES])
        counts = [shown(record["counts"]["read"]), *fates, shown(record["rescored"])]
        rows.append([str(record["version"]), _moment(record["time"]), action, *map(wording.count, counts)])
    header = ["Version", "Time", "Action", "Exams read", *map(str.capitalize, _FATES), "Women rescored"]
    return page.table(header, rows, text_columns=3)
