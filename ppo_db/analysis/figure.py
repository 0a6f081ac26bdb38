"""Draws a chart as a grid of games."""

import math
import textwrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ppo_db.analysis.curves import Chart, Curve, Panel
from ppo_db.analysis.logs import OURS
from ppo_db.analysis.methods import method_order
from ppo_db.analysis.rendering import Drawing, render
from ppo_db.analysis.text import compact, printable
from ppo_db.analysis.variants import variant_order

# Okabe and Ito's colours first, which colour-blind readers can tell apart.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255", "#999933"]
_FLOOR_COLOUR = "#777777"
_COLUMN_LABELS = {"eprew": "score (eprew)", "bonus_mean": "bonus (bonus_mean)", "rooms_seen": "rooms seen"}
_SCALES = {1: 1.7, 2: 1.35}  # Few panels are drawn larger.
# In inches.
_PANEL_WIDTH, _PANEL_HEIGHT, _LINE_HEIGHT, _LETTER_WIDTH = 3.3, 2.4, 0.17, 0.072
_LEFT, _RIGHT, _ABOVE, _BELOW = 0.75, 0.15, 0.3, 0.5


def caption(chart: Chart) -> str:
    curves = [curve for panel in chart.panels for curve in panel.curves]
    fewest, most = min(curve.total_runs for curve in curves), max(curve.total_runs for curve in curves)
    runs = f"{most}" if fewest == most else f"{fewest} to {most}"
    sentences = {
        f"Smoothing: each run is averaged within {chart.bins} equal bins of {chart.axis}.": True,
        f"Lines are means of {runs} runs, and bands ±1 standard deviation.": most > 1,
        "A line with no band is a single run.": fewest == 1,
        "Dotted: only some of the runs reach there.": any((curve.runs < curve.total_runs).any() for curve in curves),
        "Dashed: random play, over all its episodes.": any(curve.is_floor for curve in curves),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def draw(chart: Chart, file_format: str, *, log: bool = False) -> Drawing:
    """As png, svg or pdf."""
    names = [name for panel in chart.panels for name in (panel.game, *(curve.group for curve in panel.curves))]
    words = printable("".join([*names, chart.column, *chart.notes]))
    return render(lambda: _figure(chart, log), words, file_format, dots_per_inch=150)


def _places(panels: list[Panel]) -> list[tuple[int, int]]:
    """Games down and variants across; or, if there is one variant, games in reading order."""
    games = list(dict.fromkeys(panel.game for panel in panels))
    variants = sorted({panel.variant for panel in panels}, key=variant_order)
    if len(variants) > 1:
        return [(games.index(panel.game), variants.index(panel.variant)) for panel in panels]
    return [divmod(index, max(3, math.ceil(math.sqrt(len(panels))))) for index in range(len(panels))]


def _colours(chart: Chart) -> dict[str, Any]:
    curves = [curve for panel in chart.panels for curve in panel.curves]
    groups = sorted({curve.group for curve in curves if not curve.is_floor}, key=method_order)
    many = matplotlib.colormaps["turbo"](np.linspace(0, 1, len(groups)))
    colours = dict(zip(groups, _COLOURS if len(groups) <= len(_COLOURS) else many, strict=False))
    return colours | {curve.group: _FLOOR_COLOUR for curve in curves if curve.is_floor}


def _figure(chart: Chart, log: bool) -> Figure:
    # Placed by arithmetic: matplotlib's layout engines take many seconds over a whole study.
    places, colours = _places(chart.panels), _colours(chart)
    rows, columns = (max(indices) + 1 for indices in zip(*places, strict=True))
    scale = _SCALES.get(len(places), 1)
    panel_width, panel_height = _PANEL_WIDTH * scale, _PANEL_HEIGHT * scale
    width = columns * panel_width
    letters = int(width / _LETTER_WIDTH)
    labels = [textwrap.fill(printable(group), letters - 10) for group in colours]
    across = max(1, min(len(labels), letters // (max(map(len, labels)) + 8)))
    legend_lines = math.ceil(len(labels) / across) + sum(label.count("\n") for label in labels)
    footer = textwrap.wrap(printable(" ".join([caption(chart), *chart.notes])), int(letters * 1.15))
    bottom = _LINE_HEIGHT * (len(footer) + 0.5)
    height = bottom + rows * panel_height + _LINE_HEIGHT * (1.2 * legend_lines + 1)

    figure = Figure((width, height))
    for panel, (row, column) in zip(chart.panels, places, strict=True):
        corner = (column * panel_width + _LEFT) / width, (bottom + (rows - 1 - row) * panel_height + _BELOW) / height
        size = (panel_width - _LEFT - _RIGHT) / width, (panel_height - _ABOVE - _BELOW) / height
        axes = figure.add_axes((*corner, *size), yscale="log" if log else "linear")
        for curve in panel.curves:
            _draw_curve(axes, curve, colours[curve.group])
        axes.set_title(printable(" · ".join(filter(None, (panel.game, panel.variant)))), fontsize=10, y=1)
        _label_axes(axes, chart, leftmost=column == 0)
    handles = [Line2D([], [], color=c, linestyle="--" if c is _FLOOR_COLOUR else "-") for c in colours.values()]
    figure.legend(handles, labels, loc="upper center", ncols=across, frameon=False)
    figure.text(0.1 / width, 0.06 / height, "\n".join(footer), fontsize=7.5, color="#444444", va="bottom")
    return figure


def _draw_curve(axes: Axes, curve: Curve, colour: Any) -> None:
    complete = curve.runs == curve.total_runs
    if not complete.all():
        axes.plot(curve.x, curve.mean, ":", color=colour, linewidth=1.2)
    style = "--" if curve.is_floor else "." if complete.sum() == 1 else "-"
    axes.plot(curve.x, np.where(complete, curve.mean, np.nan), style, color=colour, linewidth=1.4)
    axes.fill_between(curve.x, curve.mean - curve.spread, curve.mean + curve.spread, color=colour, alpha=0.16, lw=0)


def _label_axes(axes: Axes, chart: Chart, *, leftmost: bool) -> None:
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: compact(value)))
    axes.set_xlabel({"steps": "agent steps", "frames": "frames", "time": "seconds of training"}[chart.axis])
    if axes.get_yscale() == "log":  # Its usual labels are formulas.
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        low, high = axes.get_ylim()
        axes.set_ylim(10 ** math.floor(math.log10(low)), 10 ** math.ceil(math.log10(high)))
        axes.minorticks_off()
    else:
        axes.locator_params("y", nbins=5)
    if leftmost:
        axes.set_ylabel(printable(_COLUMN_LABELS.get(chart.column, chart.column.removeprefix(OURS))))
