"""Pictures of a screening programme, from `describe_programme`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rayjobs.reports import charts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GRADE_NAMES = {"normal": "Normal", "low": "Low grade", "high": "High grade"}


def lexis(programme: dict[str, Any], figure: "Figure") -> None:
    grid = programme["lexis"]
    titles = {"examined": "Women examined", "high_grade": "Women with a high-grade result"}
    for axes, (key, title) in zip(charts.panels(figure, 2, height=3.3), titles.items(), strict=True):
        axes.set(title=title, xlabel="Calendar year", ylabel="Age (years)")
        women = charts.floats(grid[key]).T
        if not (women > 0).any():
            charts.say_empty(axes)
            continue
        extent = (grid["years"][0], grid["years"][-1] + 1, grid["ages"][0], grid["ages"][-1] + 1)
        cells = axes.imshow(
            np.where(women > 0, women, np.nan),
            extent=extent,
            origin="lower",
            aspect="auto",
            interpolation="nearest",
            cmap="viridis_r",
            vmin=0,
        )
        scale = figure.colorbar(cells, label="Women")
        charts.as_counts(scale.ax.yaxis)
        axes.locator_params(integer=True, nbins=6)
        axes.grid(False)


def gaps(programme: dict[str, Any], figure: "Figure") -> None:
    counts = programme["gaps"]
    years = np.array(counts["from_months"]) / 12
    titles = {"after_normal": "After a normal visit", "after_abnormal": "After an abnormal result"}
    for axes, (key, title) in zip(charts.panels(figure, 2, height=2.3), titles.items(), strict=True):
        sizes = np.nan_to_num(charts.floats(counts[key]))
        axes.stairs(sizes, np.append(years, years[-1] + years[1]), fill=True, color=charts.BLUE)
        axes.set(title=title, xlabel="Time to the next visit (years)", ylabel="Visits")
        charts.as_counts(axes.yaxis)
        if not sizes.any():
            charts.say_empty(axes)


def result_mix(programme: dict[str, Any], figure: "Figure") -> None:
    groups = programme["result_mix"]
    starts = charts.column(groups, "from_age")
    widths = charts.column(groups, "to_age") - starts
    for axes, (grade, title) in zip(charts.panels(figure, 3, height=2.3), GRADE_NAMES.items(), strict=True):
        results = charts.floats(group["results"][grade] for group in groups)
        shares = np.nan_to_num(results / np.maximum(charts.column(groups, "exams"), 1))
        axes.bar(starts + widths / 2, shares, 0.9 * widths, color=charts.BLUE)
        axes.set(title=title, xlabel="Age (years)", ylabel="Share of results")
        charts.as_percent(axes.yaxis)
        if not shares.any():
            charts.say_empty(axes)
