"""Draws maps of visits, bonus, deaths or rewards: for each game, its methods side by side on one colour scale."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, ListedColormap, LogNorm, Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from ppo_db.analysis.figures.rendering import Drawing, render
from ppo_db.analysis.figures.visit_grids import PIXELS_PER_CELL
from ppo_db.analysis.figures.visit_maps import GameMaps, VisitMap
from ppo_db.analysis.naming import Naming
from ppo_db.analysis.text import compact, counted, number

# The colour scale starts bright enough that one visit differs from none.
_VISITED = ListedColormap(matplotlib.colormaps["magma"](np.linspace(0.36, 0.98, 256)))
_UNVISITED, _UNKNOWN, _ROOM_EDGE = "#394052", "#12141c", "#6b7389"
_INK, _FAINT_INK = "#1c2127", "#59636e"
_MOST_TILES = 48
"""A map with at most this many cells along each side is drawn as tiles with gaps between them."""
_DOTS_PER_INCH = 200
_WORDS = {
    "visits": ("where each agent went", "visits"),
    "bonus": ("where the bonus was paid", "mean bonus"),
    "deaths": ("where each agent died", "deaths"),
    "rewards": ("where each agent got rewards", "points"),
}
"""Each measure's heading, and the label of its colour scale."""
_WORDS_FOR_SEARCHES = {
    "visits": ("where each search went", "visits"),
    "bonus": ("searches' bonus (0 if unscored)", "bonus per step"),
    "deaths": ("where each search died", "deaths"),
    "rewards": ("where each search got rewards", "points"),
}
"""A search's bonus scores only the last step of a move, so its mean over all steps is far below `bonus_mean`."""
_RARE = ("deaths", "rewards")
"""These happen in few cells. On a screenshot they are drawn as dots, which are easier to find."""
_SCREENSHOT_BRIGHTNESS = 0.5
# In inches.
_WIDEST, _NARROWEST, _NARROWEST_OF_SCREENS = 12.5, 6.6, 3.7  # Screenshots need a shorter legend.
_MAP_SIDE, _ROOM_SIDE, _NARROWEST_MAP = 2.3, 2.0, 1.9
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
        width = min(max(_ROOM_SIDE * columns / world.rooms[0].width, 1.25 * _MAP_SIDE), _WIDEST)
    else:  # Maps of any shape take about the same area.
        width = min(max(_MAP_SIDE * math.sqrt(columns / rows), _NARROWEST_MAP), 2.5 * _MAP_SIDE)
    height = min((width - 2 * _BORDER) * rows / columns + 2 * _BORDER, 2 * (_WIDEST if world.rooms else _MAP_SIDE))
    lines = math.ceil(len(world.maps) / int((_WIDEST + _GAP) / (width + _GAP)))
    return _Layout(math.ceil(len(world.maps) / lines), lines, width, height)


def _figure(games: Sequence[GameMaps]) -> Figure:
    layouts = [_layout(world) for world in games]
    narrowest = _NARROWEST_OF_SCREENS if all(world.screenshots for world in games) else _NARROWEST
    width = max(narrowest, *(layout.width for layout in layouts)) + 2 * _MARGIN
    figure = Figure((width, sum(layout.height for layout in layouts) + _MARGIN))
    top = _MARGIN * 0.8
    for world, layout in zip(games, layouts, strict=True):
        _draw_game(figure, world, layout, top)
        top += layout.height
    return figure


def _draw_game(figure: Figure, world: GameMaps, layout: _Layout, top: float) -> None:
    scale, spans = _scale(world), {_span(one) for one in world.maps}
    name = world.game if world.variant == "clean" else f"{world.game} · {world.variant}"
    topic = _words(world)[0] + (f" in {min(spans)}" if len(spans) == 1 else "")
    if len(name + topic) * _LETTER < figure.get_figwidth():
        _write(figure, _MARGIN, top + 0.14, f"{name}: {topic}", size=13)
    else:
        _write(figure, _MARGIN, top + 0.14, f"{name}:\n{topic}", size=9.5)
    for index, one in enumerate(world.maps):
        row, column = divmod(index, layout.columns)
        left, y = _MARGIN + column * (layout.map_width + _GAP), top + _HEADING + row * layout.row_height
        _draw_titles(figure, world, one, left, y, layout, with_steps=len(spans) > 1)
        _fill(figure, left, y + _TITLE, layout.map_width, layout.map_height, _UNKNOWN)
        inside = layout.map_width - 2 * _BORDER, layout.map_height - 2 * _BORDER
        _draw_map(_axes(figure, left + _BORDER, y + _TITLE + _BORDER, *inside), world, one, scale)
    _draw_legend(figure, world, top + layout.height - _LEGEND + 0.04, scale)


def _words(world: GameMaps) -> tuple[str, str]:
    return (_WORDS_FOR_SEARCHES if world.is_of_searches else _WORDS)[world.measure]


def _span(one: VisitMap) -> str:
    first, last = one.visits.first_step, one.visits.last_step
    return f"steps {compact(first)} to {compact(last)}" if first else f"{compact(last)} steps"


def _coloured(world: GameMaps, one: VisitMap) -> np.ndarray:
    """The cells that get a colour from the scale."""
    return one.cells != 0 if world.measure in _RARE else one.visited


def _scale(world: GameMaps) -> ScalarMappable:
    values = np.concatenate([one.cells[_coloured(world, one)] for one in world.maps])
    if world.measure == "bonus":  # A few extreme cells would leave one colour for all the others.
        return ScalarMappable(Normalize(*np.percentile(values, [2, 98])), _VISITED)
    if values.min(initial=0) < 0:
        return ScalarMappable(CenteredNorm(0, np.abs(values).max()), "coolwarm")
    return ScalarMappable(LogNorm(values.min(initial=1), values.max(initial=10)), _VISITED)


def _summary(world: GameMaps, one: VisitMap) -> str:
    total = one.visits.amounts.sum()
    if world.measure == "visits":
        return counted(len(one.visits.counts), "position" if world.rooms else "cell")
    if world.measure == "bonus":
        return f"{number(total / one.visits.counts.sum())} per step"
    if world.measure == "deaths":
        return counted(int(total), "death")
    return f"{number(total)} points" + (" over all tries" if world.is_of_searches else "")


def _draw_titles(
    figure: Figure, world: GameMaps, one: VisitMap, left: float, top: float, layout: _Layout, *, with_steps: bool
) -> None:
    # A long name is set smaller, and wrapped, so that it stays above its own map.
    method, letters = one.method, int(layout.map_width / _LETTER)
    size = 11 if len(method) <= letters else 7
    method = "\n".join(textwrap.wrap(method, int(letters * 11 / size), max_lines=2, placeholder="…"))
    _write(figure, left, top + 0.12, method, size=size, weight="bold")
    _write(figure, left, top + _TITLE - 0.14, _summary(world, one), size=10)
    facts = {
        f"seed {one.run.seed}": True,
        f"median of {one.runs}": one.runs > 1,
        _span(one): with_steps,
        "unfinished": one.run.state != "finished",
        f"privileged: {one.run.cells}": bool(one.run.cells),
        "other settings": bool(one.run.unusual_settings),
    }
    caption = ", ".join(fact for fact, applies in facts.items() if applies)
    _write(figure, left, top + _TITLE + layout.map_height + 0.12, caption, size=7.5, color=_FAINT_INK)


def _draw_map(axes: Axes, world: GameMaps, one: VisitMap, scale: ScalarMappable) -> None:
    if world.screenshots:
        _draw_on_screenshots(axes, world, one, scale)
    else:
        _draw_cells(axes, world, one, scale)
    for room in world.rooms:
        frame = Rectangle((room.left, room.top), room.width, room.height, fill=False, ec=_ROOM_EDGE, lw=0.5)
        axes.add_patch(frame).set_clip_on(False)
        tag = {"facecolor": _UNKNOWN, "linewidth": 0, "pad": 1.5}
        axes.annotate(
            str(room.number),
            (room.left, room.top),
            (2, -2),
            textcoords="offset points",
            va="top",
            size=6.5,
            color="w",
            bbox=tag,
        )
    rows, columns = one.cells.shape
    axes.set(xlim=(0, columns), ylim=(rows, 0), aspect="equal")
    axes.set_axis_off()


def _draw_cells(axes: Axes, world: GameMaps, one: VisitMap, scale: ScalarMappable) -> None:
    grey, coloured = one.visited if world.measure in _RARE else world.known, _coloured(world, one)
    colours = np.where(grey[..., None], to_rgba(_UNVISITED), to_rgba(_UNKNOWN))
    colours[coloured] = scale.to_rgba(one.cells[coloured])
    rows, columns = one.cells.shape
    if max(rows, columns) <= _MOST_TILES:
        axes.pcolormesh(colours, edgecolors=_UNKNOWN, linewidth=min(0.8, 9 / max(rows, columns)), antialiased=True)
    else:
        axes.imshow(colours, extent=(0, columns, rows, 0), interpolation="none")


def _draw_on_screenshots(axes: Axes, world: GameMaps, one: VisitMap, scale: ScalarMappable) -> None:
    for room in world.rooms:
        if (screen := world.screenshots.get(room.number)) is not None:
            height, width = np.divide(screen.shape[:2], PIXELS_PER_CELL)
            dimmed = _SCREENSHOT_BRIGHTNESS * (screen + screen.mean(axis=-1, keepdims=True)) / 2 / 255
            axes.imshow(
                dimmed, extent=(room.left, room.left + width, room.top + height, room.top), interpolation="none"
            )
    colours, coloured = np.zeros((*one.cells.shape, 4)), _coloured(world, one)
    if world.measure in _RARE:
        colours[one.visited] = to_rgba("white", 0.25)
        rows, columns = coloured.nonzero()
        order = np.argsort(np.abs(one.cells[coloured]), kind="stable")  # The largest lie on top.
        dots = scale.to_rgba(one.cells[coloured][order])
        size = 26 if len(world.rooms) < 6 else 12
        axes.scatter(columns[order] + 0.5, rows[order] + 0.5, size, dots, edgecolors="white", linewidths=0.4, zorder=2)
    else:
        colours[coloured] = scale.to_rgba(one.cells[coloured], alpha=0.85)
    axes.imshow(colours, extent=(0, one.cells.shape[1], one.cells.shape[0], 0), interpolation="none")


def _draw_legend(figure: Figure, world: GameMaps, top: float, scale: ScalarMappable) -> None:
    side, label = 0.13, _words(world)[1]
    left = _MARGIN + 0.1 + 0.65 * _LETTER * len(label)
    _write(figure, _MARGIN, top + side / 2, label, size=8.5, color=_FAINT_INK)
    axes = _axes(figure, left, top, 2.2, side)
    bar = figure.colorbar(scale, axes, orientation="horizontal")
    if isinstance(scale.norm, LogNorm):
        low, high = np.log10(scale.get_clim())
        ticks = [10.0**power for power in range(math.ceil(low), int(high) + 1)]
        bar.set_ticks(ticks, labels=list(map(compact, ticks)))
    else:
        bar.set_ticks(MaxNLocator(4))
    axes.minorticks_off()
    axes.grid(False)
    axes.spines["outline"].set_visible(False)
    axes.tick_params(labelsize=7.5, length=2, pad=2, colors=_FAINT_INK)
    if world.measure in _RARE:
        keys = [("#8c8c8c" if world.screenshots else _UNVISITED, "visited")]
    else:
        keys = [] if world.screenshots else [(_UNVISITED, "not visited"), (_UNKNOWN, "wall, or reached by no run")]
    for index, (colour, meaning) in enumerate(keys):
        start = left + 2.5 + 1.1 * index
        _fill(figure, start, top, side, side, colour)
        _write(figure, start + side + 0.07, top + side / 2, meaning, size=8.5, color=_FAINT_INK)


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
