"""Draws a chart of learning curves, with a panel per game."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from ppo_db.analysis.figures.bands import BANDS
from ppo_db.analysis.figures.colours import FLOOR_COLOUR
from ppo_db.analysis.figures.curve_layout import Grid, arrange, make_grid
from ppo_db.analysis.figures.curves import Chart, Curve
from ppo_db.analysis.figures.look import Limits, Look
from ppo_db.analysis.figures.rendering import Drawing, render
from ppo_db.analysis.reading.methods import method_order
from ppo_db.analysis.text import compact, printable
from ppo_db.config.variants import variant_order
from ppo_db.errors import UsageError

_AXIS_LABELS = {"steps": "agent steps", "frames": "frames", "time": "seconds of training"}
_COLUMN_LABELS = {
    "eprew": "score (eprew)",
    "best_score": "score of the search's best route",
    "bonus_mean": "bonus (bonus_mean)",
    "rooms_seen": "rooms seen",
}
_MOST_BY_COLOUR = 8
"""With more curves than this, colours alone are hard to tell apart, so the curves also get markers."""
_MARKERS = "osD^vP<>Xh*"
_NARROW_INCHES = 2.2


def caption(chart: Chart) -> str:
    curves = [curve for panel in chart.panels for curve in panel.curves]
    fewest, most = min(curve.total_runs for curve in curves), max(curve.total_runs for curve in curves)
    scale = f"log {chart.axis}" if chart.log_x else chart.axis
    stepped = [curve.is_stepped for curve in curves]
    smoothed = "each policy's run" if any(stepped) else "each run"
    sentences = {
        f"Smoothing: {smoothed} is averaged within {chart.bins} equal bins of {scale}.": not all(stepped),
        "A search's curve shows what it had found by then, without smoothing.": any(stepped),
        BANDS[chart.band].format(most if fewest == most else f"{fewest} to {most}"): most > 1,
        "A line with no band is a single run.": fewest == 1 and chart.band not in ("seeds", "none"),
        "Dotted: only some of the runs get that far.": any((curve.runs < curve.total_runs).any() for curve in curves),
        "Dashed: the mean score of random play.": any(curve.is_random_play for curve in curves),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def draw(chart: Chart, file_format: str, look: Look) -> Drawing:
    notes = _notes_on_log_scale(chart) if look.log_y else []
    footnote = printable(" ".join([caption(chart), *chart.notes, *notes])) if look.footnote else ""
    drawing = render(lambda: _figure(chart, look, footnote), file_format, 300 if look.width else 150)
    return drawing._replace(notes=notes + drawing.notes)


def _notes_on_log_scale(chart: Chart) -> list[str]:
    values = np.concatenate([curve.band.line for panel in chart.panels for curve in panel.curves])
    if not (values > 0).any():
        raise UsageError(f"{chart.column} is never above 0, so a log scale shows nothing. Leave --log-y out.")
    return [] if (values > 0).all() else ["Values of 0 and below are not drawn on the log scale."]


def _figure(chart: Chart, look: Look, footnote: str) -> Figure:
    naming, styles = look.naming, _styles(chart, look)
    games = naming.ordered(dict.fromkeys(panel.game for panel in chart.panels))
    variants = naming.ordered(sorted({panel.variant for panel in chart.panels}, key=variant_order))
    panels = sorted(chart.panels, key=lambda panel: (games.index(panel.game), variants.index(panel.variant)))
    grid = make_grid(panels, look)
    figure = Figure()
    for panel, place in zip(panels, grid.places, strict=True):
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set(xscale="log" if chart.log_x else "linear", yscale="log" if look.log_y else "linear")
        for rank, curve in enumerate(naming.ordered(panel.curves, lambda curve: curve.group)):
            _draw_curve(axes, curve, styles[curve.group] | {"zorder": 2 + 1 / (1 + rank)}, chart.band)
        if look.title is None or len(panels) > 1:
            title = naming.place(panel.game, "" if variants == ["clean"] else panel.variant)
            axes.set_title(title, fontsize=look.points, y=1, pad=look.points / 2)
        _scale_axes(axes, look, is_narrow=grid.width / grid.columns < _NARROW_INCHES)
        _label_axes(axes, chart, look, grid, place)
    lines = [Line2D([], [], label=naming.label(group), **style) for group, style in styles.items()]
    arrange(figure, grid, look, lines=lines, title=printable(look.title or ""), footnote=footnote)
    return figure


def _styles(chart: Chart, look: Look) -> dict[str, dict[str, Any]]:
    """Returns the line style of each group, in the legend's order."""
    is_level = {curve.group: curve.is_random_play for panel in chart.panels for curve in panel.curves}
    styles = {}
    for index, group in enumerate(look.naming.ordered(sorted(is_level, key=method_order))):
        colour = look.colours.get(group) or (FLOOR_COLOUR if is_level[group] else chart.colours[group])
        styles[group] = {"color": colour, "linewidth": look.points / 7, "linestyle": "--" if is_level[group] else "-"}
        if len(is_level) > _MOST_BY_COLOUR and not is_level[group]:
            staggered = 0.25 * index / len(is_level), 0.25
            marker = _MARKERS[index % len(_MARKERS)]
            styles[group] |= {"marker": marker, "markersize": 0.4 * look.points, "markevery": staggered}
    return styles


def _draw_curve(axes: Axes, curve: Curve, style: dict[str, Any], band: str) -> None:
    colour, width = style["color"], style["linewidth"]
    line, complete = curve.band.line, curve.runs == curve.total_runs
    step: Any = "post" if curve.is_stepped else None
    joined: dict[str, Any] = {"drawstyle": "steps-post"} if curve.is_stepped else {}
    if axes.get_yscale() == "log":
        line = np.where(line > 0, line, np.nan)
    if band == "seeds" and curve.total_runs > 1:
        axes.plot(curve.x, curve.values.T, color=colour, linewidth=0.4 * width, alpha=0.45, zorder=1.9, **joined)
    if not complete.all():
        axes.plot(curve.x, line, ":", color=colour, linewidth=0.85 * width, **joined)
    shown = np.where(complete, line, np.nan)
    points = np.count_nonzero(~np.isnan(shown))
    if points < 2:  # A single point makes no line.
        style = style | {"marker": style.get("marker", "."), "markevery": None}
    axes.plot(curve.x, shown, **style, **joined)
    axes.fill_between(curve.x, curve.band.low, curve.band.high, color=colour, alpha=0.16, lw=0, step=step)


def _scale_axes(axes: Axes, look: Look, *, is_narrow: bool) -> None:
    axes.tick_params(labelsize=look.points - 1, length=look.points / 3, pad=look.points / 4)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: compact(value)))
    if axes.get_xscale() == "log":
        axes.set_xlim(_limits(look.x_limits, axes.get_xlim()))
        _place_log_ticks(axes.xaxis, most=3 if is_narrow else 6)
    else:
        axes.set_xlim(_limits(look.x_limits, (0, axes.get_xlim()[1])))
        axes.xaxis.set_major_locator(MaxNLocator(3 if is_narrow else 5, steps=[1, 2, 2.5, 5, 10]))
    low, high = axes.get_ylim()
    if axes.get_yscale() == "log":  # matplotlib's own labels are formulas, which our style turns off.
        axes.set_ylim(_limits(look.y_limits, (10 ** math.floor(math.log10(low)), 10 ** math.ceil(math.log10(high)))))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        _place_log_ticks(axes.yaxis, most=4 if is_narrow else 7)
    else:
        axes.set_ylim(_limits(look.y_limits, (low, high)))
        axes.yaxis.set_major_locator(MaxNLocator(4 if is_narrow else 5, steps=[1, 2, 2.5, 5, 10]))
        axes.ticklabel_format(axis="y", useOffset=False)
    axes.minorticks_off()


def _limits(asked: Limits, usual: tuple[float, float]) -> tuple[float, float]:
    """Fills in the limits that the user left out. A limit beyond all of a panel's data must not reverse its axis."""
    low, high = (usual_end if end is None else end for end, usual_end in zip(asked, usual, strict=True))
    if low < high:
        return low, high
    return (low, low + (abs(low) or 1)) if asked[1] is None else (high - (abs(high) / 2 or 1), high)


def _place_log_ticks(axis: Any, most: int) -> None:
    low, high = axis.get_view_interval()
    if high < 10 * low:
        axis.set_major_locator(MaxNLocator(min(most, 4)))
    else:
        has_room = 3 * math.log10(high / low) <= most
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if has_room else (1,), numticks=max(most, 4)))


def _label_axes(axes: Axes, chart: Chart, look: Look, grid: Grid, place: tuple[int, int]) -> None:
    if grid.is_lowest(place):
        label = _AXIS_LABELS[chart.axis] if look.x_label is None else look.x_label
        axes.set_xlabel(printable(label), fontsize=look.points, labelpad=look.points / 4)
    if place[1] == 0:
        usual = _COLUMN_LABELS.get(chart.column, chart.column)
        label = usual if look.y_label is None else look.y_label
        axes.set_ylabel(printable(label), fontsize=look.points, labelpad=look.points / 3)
