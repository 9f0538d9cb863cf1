"""The look of every chart, and its way out as SVG or PNG. matplotlib is imported only to draw."""

import io
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Drawing = Callable[["Figure"], None]

# Okabe and Ito's colours, which stay apart under colour blindness. Marks and dashes differ too, for print.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
INK, GREY, PALE = "#1a1a1a", "#767676", "#dddddd"
_COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, "#332288")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
_DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (5, 1, 1, 1, 1, 1)))

_WIDTH_INCHES = 8.6
_LONGEST_LABEL = 32
_STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ececec",
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
    "text.parse_math": False,  # a column may be called "$ per visit $"
    "svg.fonttype": "none",
    "svg.hashsalt": "mnnray",  # the same numbers give the same bytes
}


def render(drawing: Drawing, form: Literal["svg", "png"]) -> bytes:
    """Run `drawing` on an empty figure in the house style, whatever the user's matplotlibrc says."""
    import matplotlib.style
    from matplotlib.figure import Figure

    output = io.BytesIO()
    with matplotlib.style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser finds a font that has it
        figure = Figure(layout="constrained")
        drawing(figure)
        figure.savefig(output, format=form, dpi=130, metadata={"Date": None} if form == "svg" else None)
    return output.getvalue()


def panels(figure: "Figure", count: int, columns: int = 3, height: float = 2.7) -> list["Axes"]:
    """Size the figure for `count` panels, each `height` inches tall, and return them in reading order."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure.set_size_inches(_WIDTH_INCHES, rows * height + 0.3)
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def series_style(index: int) -> dict[str, Any]:
    """Colour, mark and dash of the series at this place in a list."""
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index % len(_DASHES)],
    }


def line_style(index: int) -> dict[str, Any]:
    return series_style(index) | {"marker": None}


def label(text: object) -> str:
    """A user's text, made short and free of the control characters that SVG cannot hold."""
    shown = "".join(character if character.isprintable() else " " for character in str(text))
    if len(shown) > _LONGEST_LABEL:
        half = _LONGEST_LABEL // 2
        shown = f"{shown[: half - 1]}…{shown[-half:]}"
    return f"\u200b{shown}" if shown.startswith("_") else shown  # legends drop labels that start with _


def legend(figure: "Figure") -> None:
    """One legend above all panels, each label once."""
    entries = {
        name: handle
        for axes in figure.axes
        for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        columns = max(1, min(len(entries), 110 // (max(map(len, entries)) + 8)))
        figure.legend(
            entries.values(), entries.keys(), loc="outside upper left", ncols=columns, handlelength=3
        )


def floats(values: Iterable[Any]) -> np.ndarray:
    """Values to plot; a withheld one (None) becomes a gap."""
    return np.array(list(values), dtype=float)


def column(rows: Sequence[dict[str, Any]], key: str) -> np.ndarray:
    return floats(row[key] for row in rows)


def as_percent(axis: Any) -> None:
    axis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")


def as_counts(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True)
    axis.set_major_formatter(lambda count, _: f"{count:,.0f}")


def as_log(axes: "Axes", which: Literal["x", "y"]) -> None:
    """A logarithmic axis with plain numbers on it. Call it after plotting."""
    from matplotlib.ticker import LogLocator, NullLocator

    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    steps = (1,) if high > 100 * low else (1, 2, 5) if high > 5 * low else (1, 1.2, 1.5, 2, 3, 4, 5, 6, 8)
    axis.set_major_locator(LogLocator(subs=steps, numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: f"{value:g}")


def say_empty(axes: "Axes", reason: str) -> None:
    axes.text(0.5, 0.5, reason, ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])
