"""Draws the best-so-far curves of a study."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from AE.report.curves import AXES, Curves, Estimate

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#8c6d31")
"""Told apart by the colour-blind too, with the dashes."""
DASHES = ("-", "--", "-.", ":")


def draw(title: str, curves: Curves, axes: Sequence[str] = AXES) -> Figure:
    figure = Figure((3 + 3.6 * len(axes), 3.6), layout="constrained")
    panels = figure.subplots(1, len(axes), sharey=True, squeeze=False)[0]
    for panel, axis in zip(panels, axes, strict=True):
        budgets = curves.budgets(axis)
        for number, method in enumerate(curves.methods):
            style = {"label": method, "color": COLOURS[number % len(COLOURS)], "linestyle": DASHES[number % 4]}
            if method not in curves.searches:
                panel.axhline(Estimate.of(curves.exported(method)).geomean[0], **style)
                continue
            found = Estimate.of(curves.at(method, axis, budgets))
            panel.step(budgets, found.geomean, where="post", linewidth=1.3 if number else 2.4, **style)
            if not number:
                panel.fill_between(budgets, found.low, found.high, step="post", color=COLOURS[0], alpha=0.1, lw=0)
        panel.set(xscale="log", xlabel=f"{axis} for each program", xlim=(budgets[0], max(budgets[-1], 2 * budgets[0])))
        panel.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    panels[0].set_ylabel(f"geomean over {curves.records[0].baseline_name}")
    figure.suptitle(title)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure
