"""Draws visit maps: for each game, its methods side by side on one colour scale."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ppo_db.analysis.figures.rendering import Drawing, render
from ppo_db.analysis.figures.visit_maps import GameMaps, VisitMap
from ppo_db.analysis.naming import Naming
from ppo_db.analysis.text import compact, counted

# The colour scale starts bright enough that one visit differs from none.
_VISITED = ListedColormap(matplotlib.colormaps["magma"](np.linspace(0.36, 0.98, 256)))
_UNVISITED, _UNKNOWN, _ROOM_EDGE = "#394052", "#12141c", "#6b7389"
_INK, _FAINT_INK = "#1c2127", "#59636e"
_MOST_TILES = 48
"""A map with at most this many cells along each side is drawn as tiles with gaps between them."""
_DOTS_PER_INCH = 200
# In inches.
_WIDEST, _NARROWEST = 12.5, 6.6
_MAP_SIDE, _ROOM_SIDE, _NARROWEST_MAP = 2.3, 1.5, 1.9
_MARGIN, _GAP, _BORDER, _LETTER = 0.25, 0.18, 0.07, 0.105
_HEADING, _TITLE, _CAPTION, _LEGEND = 0.42, 0.5, 0.34, 0.5  # Heights.


class _Layout(NamedTuple):
    """The arrangement of one game's maps. Sizes are in inches."""

    columns: int
    rows: int
    map_width: float
    map_height: float

    @property
    def width(self) -> float:
        return self.columns * (self.map_width + _GAP) - _GAP

    @property
    def row_height(self) -> float:
        return _TITLE + self.map_height + _CAPTION

    @property
    def height(self) -> float:
        return _HEADING + self.rows * self.row_height + _LEGEND


def draw_maps(games: Sequence[GameMaps], file_format: str, naming: Naming) -> Drawing:
    games = [_named(world, naming) for world in naming.ordered(games, lambda world: world.game)]
    return render(lambda: _figure(games), file_format, _DOTS_PER_INCH)


def _named(world: GameMaps, naming: Naming) -> GameMaps:
    maps = [one._replace(method=naming.label(one.method)) for one in naming.ordered(world.maps, lambda one: one.method)]
    return world._replace(game=naming.label(world.game), maps=maps)


def _layout(world: GameMaps) -> _Layout:
    rows, columns = world.known.shape
    if world.rooms:
        width = min(max(_ROOM_SIDE * columns / world.rooms[0].width, 1.25 * _MAP_SIDE), _WIDEST / 2 - _GAP)
    else:  # Maps of any shape take about the same area.
        width = min(max(_MAP_SIDE * math.sqrt(columns / rows), _NARROWEST_MAP), 2.5 * _MAP_SIDE)
    height = min((width - 2 * _BORDER) * rows / columns + 2 * _BORDER, 2 * _MAP_SIDE)
    lines = math.ceil(len(world.maps) / int((_WIDEST + _GAP) / (width + _GAP)))
    return _Layout(math.ceil(len(world.maps) / lines), lines, width, height)


def _figure(games: Sequence[GameMaps]) -> Figure:
    layouts = [_layout(world) for world in games]
    width = max(_NARROWEST, *(layout.width for layout in layouts)) + 2 * _MARGIN
    figure = Figure((width, sum(layout.height for layout in layouts) + _MARGIN))
    top = _MARGIN * 0.8
    for world, layout in zip(games, layouts, strict=True):
        _draw_game(figure, world, layout, top)
        top += layout.height
    return figure


def _draw_game(figure: Figure, world: GameMaps, layout: _Layout, top: float) -> None:
    scale = LogNorm(1, max(10, *(one.cells.max() for one in world.maps)))
    steps = {compact(one.visits.steps) for one in world.maps}
    name = world.game if world.variant == "clean" else f"{world.game} · {world.variant}"
    heading = f"{name}: where each agent went" + (f" in {min(steps)} steps" if len(steps) == 1 else "")
    _write(figure, _MARGIN, top + 0.14, heading, size=13)
    for index, one in enumerate(world.maps):
        row, column = divmod(index, layout.columns)
        left, y = _MARGIN + column * (layout.map_width + _GAP), top + _HEADING + row * layout.row_height
        _draw_titles(figure, one, left, y, layout, with_steps=len(steps) > 1)
        _fill(figure, left, y + _TITLE, layout.map_width, layout.map_height, _UNKNOWN)
        inside = layout.map_width - 2 * _BORDER, layout.map_height - 2 * _BORDER
        _draw_map(_axes(figure, left + _BORDER, y + _TITLE + _BORDER, *inside), world, one, scale)
    _draw_legend(figure, top + layout.height - _LEGEND + 0.04, scale)


def _draw_titles(figure: Figure, one: VisitMap, left: float, top: float, layout: _Layout, *, with_steps: bool) -> None:
    is_in_rooms = one.visits.values.shape[1] == 3
    coverage = counted(len(one.visits.counts), "position" if is_in_rooms else "cell")
    # A long name is set smaller, and wrapped, so that it stays above its own map.
    method, letters = one.method, int(layout.map_width / _LETTER)
    size = 11 if len(method) <= letters else 7
    method = "\n".join(textwrap.wrap(method, int(letters * 11 / size), max_lines=2, placeholder="…"))
    _write(figure, left, top + 0.12, method, size=size, weight="bold")
    _write(figure, left, top + _TITLE - 0.14, coverage, size=10)
    facts = {
        f"seed {one.run.seed}": True,
        f"median of {one.runs}": one.runs > 1,
        f"{compact(one.visits.steps)} steps": with_steps,
        "unfinished": one.run.state != "finished",
        "other settings": bool(one.run.unusual_settings),
    }
    caption = ", ".join(fact for fact, applies in facts.items() if applies)
    _write(figure, left, top + _TITLE + layout.map_height + 0.12, caption, size=7.5, color=_FAINT_INK)


def _draw_map(axes: Axes, world: GameMaps, one: VisitMap, scale: LogNorm) -> None:
    colours = np.where(world.known[..., None], to_rgba(_UNVISITED), to_rgba(_UNKNOWN))
    colours[one.cells > 0] = _VISITED(scale(one.cells[one.cells > 0]))
    rows, columns = one.cells.shape
    if max(rows, columns) <= _MOST_TILES and not world.rooms:
        axes.pcolormesh(colours, edgecolors=_UNKNOWN, linewidth=min(0.8, 9 / max(rows, columns)), antialiased=True)
    else:
        axes.imshow(colours, extent=(0, columns, rows, 0), interpolation="none")
    for room in world.rooms:
        frame = Rectangle((room.left, room.top), room.width, room.height, fill=False, ec=_ROOM_EDGE, lw=0.5)
        axes.add_patch(frame).set_clip_on(False)
        axes.text(room.left + 1.5, room.top + 1.5, str(room.number), color="#c3c9d9", size=6.5, va="top")
    axes.set(xlim=(0, columns), ylim=(rows, 0), aspect="equal")
    axes.set_axis_off()


def _draw_legend(figure: Figure, top: float, scale: LogNorm) -> None:
    side = 0.13
    _write(figure, _MARGIN, top + side / 2, "visits", size=8.5, color=_FAINT_INK)
    axes = _axes(figure, _MARGIN + 0.45, top, 2.2, side)
    bar = figure.colorbar(ScalarMappable(scale, _VISITED), axes, orientation="horizontal")
    powers = range(int(math.log10(scale.vmax or 1)) + 1)
    bar.set_ticks([10**power for power in powers], labels=[compact(10**power) for power in powers])
    axes.minorticks_off()
    axes.grid(False)
    axes.spines["outline"].set_visible(False)
    axes.tick_params(labelsize=7.5, length=2, pad=2, colors=_FAINT_INK)
    for left, colour, label in ((3.0, _UNVISITED, "not visited"), (4.1, _UNKNOWN, "wall, or reached by no run")):
        _fill(figure, _MARGIN + left, top, side, side, colour)
        _write(figure, _MARGIN + left + side + 0.07, top + side / 2, label, size=8.5, color=_FAINT_INK)


def _box(figure: Figure, left: float, top: float, width: float, height: float) -> tuple[float, float, float, float]:
    """Converts inches from the top left corner into matplotlib's fractions of the figure."""
    across, down = figure.get_size_inches()
    return left / across, 1 - (top + height) / down, width / across, height / down


def _axes(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    return figure.add_axes(_box(figure, left, top, width, height))


def _fill(figure: Figure, left: float, top: float, width: float, height: float, colour: str) -> None:
    x, y, *size = _box(figure, left, top, width, height)
    figure.add_artist(Rectangle((x, y), *size, facecolor=colour, linewidth=0, zorder=-1))


def _write(figure: Figure, left: float, middle: float, text: str, *, color: str = _INK, **style: Any) -> None:
    x, y, _, _ = _box(figure, left, middle, 0, 0)
    figure.text(x, y, text, color=color, va="center", **style)
