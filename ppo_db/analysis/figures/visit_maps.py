"""Lays what runs' visits.npz hold out on a grid, as one map per method."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from ppo_db.analysis.figures.visit_grids import Room, grid_for
from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.reading.methods import contest_of, grouped, method_order
from ppo_db.analysis.text import counted, listed, natural_order
from ppo_db.config.variants import variant_order
from ppo_db.storage.archive import read_archive
from ppo_db_envs.atari.rooms import world_of
from ppo_db_rollouts.visits import MEASURES, Tally, periods_of

MOST_ROOMS = 64
"""A map shows this many of the most visited rooms."""

StepRange = tuple[float | None, float | None]


class Visits(NamedTuple):
    """One run's visits during the steps after `first_step`, up to `last_step`."""

    key: str
    values: np.ndarray  # A row per distinct position
    counts: np.ndarray
    amounts: np.ndarray  # The sum of the map's measure at each position
    first_step: int
    last_step: int
    coverage: int  # The number of distinct positions in the whole run


class VisitMap(NamedTuple):
    """The map of one method. It shows the method's run with the median coverage."""

    method: str
    run: Run
    runs: int  # The number of runs from which it was chosen.
    visits: Visits
    visited: np.ndarray  # Which cells it visited, top row first.
    cells: np.ndarray  # The measure in each cell: the mean bonus, or else a sum.


class GameMaps(NamedTuple):
    """The maps of one game, all on the same grid."""

    game: str
    variant: str
    measure: str
    maps: list[VisitMap]
    known: np.ndarray  # The cells that any run visited. They outline the world, since no run visits a wall.
    rooms: list[Room]  # Empty unless positions have a room.
    screenshots: dict[int, np.ndarray]  # By room

    @property
    def is_of_searches(self) -> bool:
        return self.maps[0].run.is_search


def make_maps(
    runs: Sequence[Run], measure: str = "visits", steps: StepRange = (None, None)
) -> tuple[list[GameMaps], list[str]]:
    """Returns the maps of each game and variant, and notes on what is left out. Searches get maps of their own."""
    visits, notes, unmapped = {}, [], []
    for run in runs:
        if not run.settings or not run.folder.visits.exists():
            continue
        try:
            found = _read_visits(run, measure, steps)
        except (ValueError, KeyError, TypeError, IndexError, OverflowError) as error:
            notes.append(f"{run.folder.visits} is left out, since it cannot be read ({error}).")
            continue
        if found and found.values.shape[1] not in (2, 3):
            unmapped.append(run.name)
        elif found and not (measure == "bonus" and run.settings.get("bonus") == "none"):
            visits[run] = found
    if unmapped:
        notes.append(
            f"No map for {counted(len(unmapped), 'run')}, whose coverage key is neither (x, y) nor (x, y, room): "
            f"{listed(unmapped, 3)}."
        )
    worlds = grouped(visits, lambda run: (*contest_of(run), visits[run].key, visits[run].values.shape[1]))
    order = sorted(worlds, key=lambda world: (natural_order(world[0]), variant_order(world[1]), world[2]))
    return [_game_maps({run: visits[run] for run in worlds[world]}, measure, notes) for world in order], notes


def why_no_map(runs: Sequence[Run], measure: str) -> str:
    """Explains why `make_maps` found nothing to draw."""
    keyed = [run for run in runs if run.settings.get("coverage_key")]
    if keyed and not any(run.steps for run in keyed):
        return "no run has finished an update yet, so there is nothing to map. Try again after the first one."
    if not make_maps(runs)[0]:
        return "no run has visits to map. Give a run --coverage-key KEY, where info[KEY] is (x, y) or (x, y, room)."
    if measure == "bonus" and all(run.settings["bonus"] == "none" for run in keyed):
        return "no run has a bonus to map. Choose another --of."
    longest = max(run.steps for run in runs)
    return (
        f"no run has recorded {measure} by place in those steps. The longest has {longest:,}. Change --of or --steps."
    )


def _read_visits(run: Run, measure: str, steps: StepRange) -> Visits | None:
    """Returns None if nothing is recorded for these steps. A period that overlaps them counts as a whole."""
    stored = read_archive(run.folder.visits)
    key, values, counts = str(stored["key"]), np.asarray(stored["values"], np.int64), np.asarray(stored["counts"])
    if not counts.size:
        return None
    if values.ndim != 2 or counts.shape != values.shape[:1] or counts.min() < 1:
        raise ValueError("its counts do not match its values")
    if measure == "visits" and steps == (None, None):
        return Visits(key, values, counts, counts, 0, int(stored["steps"]), len(counts))
    low, high = steps[0] or 0, np.inf if steps[1] is None else steps[1]
    periods = [period for period in periods_of(stored) if period.last_step > low and period.first_step < high]
    if not periods:
        return None
    places, sums = Tally.joined([Tally(period.places, period.sums) for period in periods])
    span = periods[0].first_step, periods[-1].last_step
    return Visits(key, values[places], sums[:, 0], sums[:, MEASURES.index(measure)], *span, len(counts))


def _game_maps(visits: dict[Run, Visits], measure: str, notes: list[str]) -> GameMaps:
    first = next(iter(visits))
    world = world_of(first.settings["env"]) if visits[first].key == "position" else None
    shown = _in_most_visited_rooms(visits, notes)
    positions = np.concatenate([one.values for one in shown.values()])
    grid = grid_for(positions, world)
    methods, maps = grouped(visits, lambda run: run.method), []
    for method in sorted(methods, key=method_order):
        candidates = [run for run in methods[method] if run.state == "finished"] or methods[method]
        # With an even number of runs, this takes the worse of the two in the middle.
        run = sorted(candidates, key=lambda run: (visits[run].coverage, run.seed))[(len(candidates) - 1) // 2]
        counts, cells = (grid.add_up(shown[run].values, column) for column in (shown[run].counts, shown[run].amounts))
        if measure == "bonus":
            cells /= np.maximum(counts, 1)
        maps.append(VisitMap(method, run, len(candidates), visits[run], counts > 0, cells))
    known = grid.add_up(positions, np.ones(len(positions))) > 0
    screenshots = _screenshots(list(visits), grid.rooms) if world else {}
    return GameMaps(first.game, first.variant, measure, maps, known, grid.rooms, screenshots)


def _in_most_visited_rooms(visits: dict[Run, Visits], notes: list[str]) -> dict[Run, Visits]:
    first = next(iter(visits))
    if visits[first].values.shape[1] != 3:
        return visits
    rooms, counts = Tally.joined([Tally(one.values[:, 2], one.counts[:, None]) for one in visits.values()])
    if len(rooms) > MOST_ROOMS:
        notes.append(f"The maps of {first.game} show the {MOST_ROOMS} most visited of {len(rooms):,} rooms.")
    kept = rooms[np.argsort(-counts[:, 0], kind="stable")[:MOST_ROOMS]]

    def cut(one: Visits) -> Visits:
        rows = np.isin(one.values[:, 2], kept)
        return one._replace(values=one.values[rows], counts=one.counts[rows], amounts=one.amounts[rows])

    return {run: cut(one) for run, one in visits.items()}


def _screenshots(runs: Sequence[Run], rooms: Sequence[Room]) -> dict[int, np.ndarray]:
    """Takes each room's screenshot from any run that has one. A room without one is drawn on black."""
    found = {}
    for room in rooms:
        for run in runs:
            with contextlib.suppress(OSError), Image.open(run.folder.room(room.number)) as image:
                found[room.number] = np.asarray(image.convert("RGB"))
                break
    return found
