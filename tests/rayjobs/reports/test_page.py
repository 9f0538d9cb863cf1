import subprocess
import sys

import matplotlib

from rayjobs.reports import charts, page
from tests.rayjobs.reports.pages import HOSTILE, Page


def legend_of(*names):
    def draw(figure):
        (axes,) = charts.panels(figure, 1)
        for name in names:
            axes.plot([0, 1], label=charts.label(name))
        charts.legend(figure)

    return draw


def test_text_stays_text_wherever_it_is_put():
    parts = [page.table([HOSTILE], [[HOSTILE]]), page.caution(HOSTILE), page.note("") + HOSTILE]
    figure = page.figure(legend_of("a"), f'"{HOSTILE}', HOSTILE)
    read = Page(page.document(HOSTILE, HOSTILE, parts, {HOSTILE: [figure], "Nothing here": []}))
    assert read.is_self_contained
    assert read.text.count(HOSTILE) == 11
    assert list(read.pictures) == [f'"{HOSTILE}']
    assert "Nothing here" not in read.text


def test_labels_are_neither_mathematics_nor_markup_nor_dropped():
    drawing = legend_of("$\\nonsense$", "</text>&", "_first", "bell\x07", "年齢", "a" * 30 + "b" * 30)
    with matplotlib.rc_context({"text.usetex": True}):
        labels = Page(page.figure(drawing, "chart", "")).pictures["chart"]
    assert {"$\\nonsense$", "</text>&", "\u200b_first", "bell ", "年齢", "a" * 15 + "…" + "b" * 16} <= set(
        labels
    )


def test_the_same_drawing_gives_the_same_bytes():
    assert charts.render(legend_of("a"), "svg") == charts.render(legend_of("a"), "svg")


def test_matplotlib_waits_until_something_is_drawn():
    modules = ", ".join(f"rayjobs.reports.{name}" for name in ("curves", "nights", "survival", "screening"))
    code = f"import sys, {modules}; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
