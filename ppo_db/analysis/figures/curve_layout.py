"""Places a figure's title, legend, panels and footnote. matplotlib's layout engines are slow on a large grid."""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from ppo_db.analysis.figures.curves import Panel
from ppo_db.analysis.figures.look import Look
from ppo_db.config.variants import variant_order
from ppo_db.errors import UsageError

_SCALES = {1: 1.7, 2: 1.35}  # Few panels are drawn larger.
_MOST_LEGEND_COLUMNS = 10
_HEIGHT_PER_WIDTH = 0.64
_POINTS_PER_INCH = 72
# In inches.
_PANEL_WIDTH, _NARROWEST_PANEL, _SMALLEST_AXES, _EDGE = 3.3, 1.6, 0.4, 0.04
# In units of the font's size.
_LINE, _AXIS_LABEL, _TICKS_LEFT, _TICKS_BELOW, _RIGHT, _GAP = 1.2, 1.5, 0.8, 1.7, 1.3, 0.6


class Grid(NamedTuple):
    places: list[tuple[int, int]]  # Each panel's row and column.
    rows: int
    columns: int
    width: float  # The figure's width, in inches.

    def is_lowest(self, place: tuple[int, int]) -> bool:
        return not any(row > place[0] and column == place[1] for row, column in self.places)


def make_grid(panels: Sequence[Panel], look: Look) -> Grid:
    """Gives each game a row and each variant a column, if a game has several and they fit. Or else it fills rows."""
    games = list(dict.fromkeys(panel.game for panel in panels))
    variants = look.naming.ordered(sorted({panel.variant for panel in panels}, key=variant_order))
    is_by_variant = len(panels) > len(games)
    columns = len(variants) if is_by_variant else max(3, math.ceil(math.sqrt(len(panels))))
    if look.width:
        columns = min(columns, max(1, int(look.width / _NARROWEST_PANEL)))
    columns = min(look.columns or columns, len(panels))
    if is_by_variant and columns == len(variants):
        places = [(games.index(panel.game), variants.index(panel.variant)) for panel in panels]
    else:
        places = [divmod(index, columns) for index in range(len(panels))]
    width = look.width or columns * _PANEL_WIDTH * _SCALES.get(len(panels), 1)
    return Grid(places, max(row for row, _ in places) + 1, columns, width)


def arrange(figure: Figure, grid: Grid, look: Look, *, lines: Sequence[Line2D], title: str, footnote: str) -> None:
    """Sizes a figure whose panels are drawn, and adds the rest. `lines` are the legend's, with their labels."""
    em, room = look.points / _POINTS_PER_INCH, grid.width - 2 * _EDGE
    heading = figure.text(0.5, 0, _wrapped(title, room, look.points + 1), size=look.points + 1, ha="center", va="top")
    legend = _legend(figure, lines, room, look.points - 0.5)
    small = max(look.points - 1.5, min(6, look.points))
    footer = figure.text(0, 0, _wrapped(footnote, room, small), size=small, color="#444444", va="bottom")
    heading_height = _height(heading) + _GAP * em if title else 0
    top = _EDGE + heading_height + _height(legend)
    bottom = _EDGE + (_height(footer) + _GAP * em if footnote else 0)

    panels = figure.axes
    left = _EDGE + (_AXIS_LABEL * em if any(axes.get_ylabel() for axes in panels) else 0)
    bottom += _AXIS_LABEL * em if any(axes.get_xlabel() for axes in panels) else 0
    ticks = max(map(_tick_width, panels)) + _TICKS_LEFT * em
    cell_width = (grid.width - left) / grid.columns
    width = cell_width - ticks - _RIGHT * em
    for axes in panels:
        axes.title.set_text(_wrapped(axes.get_title(), width + 2 * _RIGHT * em, look.points))
        axes.set_xlabel(_wrapped(axes.get_xlabel(), width + 2 * _RIGHT * em, look.points))
    bottom += _LINE * em * max(axes.get_xlabel().count("\n") for axes in panels)
    above = em * (_GAP + _LINE * max(len(axes.get_title().splitlines()) for axes in panels))
    around = above + _TICKS_BELOW * em + (_GAP * em if grid.rows > 1 else 0)
    height = (look.height - top - bottom) / grid.rows - around if look.height else _HEIGHT_PER_WIDTH * (width + ticks)
    if min(width, height) < _SMALLEST_AXES:
        raise UsageError(
            "the panels have no room in a figure of this size. Enlarge --size or give only its width, "
            "lower --columns or --font-size, or use --no-footnote."
        )
    whole = top + grid.rows * (height + around) + bottom
    figure.set_size_inches(grid.width, whole)
    for axes, (row, column) in zip(panels, grid.places, strict=True):
        x, y = left + column * cell_width + ticks, whole - top - row * (height + around) - above - height
        axes.set_position((x / grid.width, y / whole, width / grid.width, height / whole))
        _shrink_y_label(axes, height + above)
    heading.set_y(1 - _EDGE / whole)
    legend.set_bbox_to_anchor((0.5, 1 - (_EDGE + heading_height) / whole))
    footer.set_position((_EDGE / grid.width, _EDGE / whole))


def _legend(figure: Figure, lines: Sequence[Line2D], room: float, points: float) -> Legend:
    """Adds a legend, with the fewest rows that fit into a width of `room` inches."""
    labels = [_wrapped(str(line.get_label()), room - 4 * points / _POINTS_PER_INCH, points) for line in lines]
    style = {"handlelength": 1.5, "handletextpad": 0.5, "columnspacing": 1.1, "labelspacing": 0.25, "borderpad": 0.2}
    even_counts = {math.ceil(len(lines) / rows) for rows in range(1, len(lines) + 1)}
    for columns in sorted((count for count in even_counts if count <= _MOST_LEGEND_COLUMNS), reverse=True):
        figure.legends.clear()
        legend = figure.legend(
            lines, labels, loc="upper center", ncols=columns, frameon=False, borderaxespad=0, fontsize=points, **style
        )
        if legend.get_window_extent().width / figure.dpi <= room:
            break
    return legend


def _shrink_y_label(axes: Axes, inches: float) -> None:
    label = axes.yaxis.label
    length = _text_width(label.get_text(), float(label.get_fontsize()))
    if length > inches:
        label.set_fontsize(float(label.get_fontsize()) * max(0.7, inches / length))


def _height(artist: Artist) -> float:
    return artist.get_window_extent().height / artist.figure.dpi


def _tick_width(axes: Axes) -> float:
    low, high = axes.get_ylim()
    shown = [label for label in axes.get_yticklabels() if low <= label.get_position()[1] <= high]
    return max((_text_width(label.get_text(), float(label.get_fontsize())) for label in shown), default=0)


def _text_width(text: str, points: float) -> float:
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=points), False)[0] / _POINTS_PER_INCH


def _wrapped(text: str, inches: float, points: float) -> str:
    lines, letters = [text], len(text)
    while letters > 1 and (widest := max((_text_width(line, points) for line in lines), default=0)) > inches:
        letters = max(1, min(letters - 1, int(letters * inches / widest)))
        lines = textwrap.wrap(text, letters)
    return "\n".join(lines)
