"""Turns a column of many runs into smoothed curves, with their spread over seeds."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppo_db.analysis.logged_run import Run, differ_in_length
from ppo_db.analysis.methods import grouped, method_order, setting_names, shown
from ppo_db.analysis.summary import identity
from ppo_db.analysis.text import counted, listed
from ppo_db.analysis.variants import SWITCHES, variant_order
from ppo_db.config.sources import canonical
from ppo_db.errors import UsageError, suggest

AXES = {"steps": "tcount", "frames": "frames", "time": "total_secs"}
CSV_COLUMNS = ("game", "variant", "group", "x_axis", "x", "column", "mean", "low", "high", "runs")
SCORE = "eprew"


class Curve(NamedTuple):
    group: str
    x: np.ndarray
    mean: np.ndarray
    spread: np.ndarray  # The standard deviation over runs; NaN where there is one.
    runs: np.ndarray  # How many reach each x.
    total_runs: int
    is_floor: bool = False


class Panel(NamedTuple):
    game: str
    variant: str  # Empty if the variants share a panel.
    curves: list[Curve]


@dataclasses.dataclass(frozen=True)
class Chart:
    column: str
    axis: str
    bins: int
    panels: list[Panel]
    notes: list[str]

    def rows(self) -> Iterator[dict[str, Any]]:
        for game, variant, curves in self.panels:
            for curve in curves:
                points = curve.x, curve.mean, curve.mean - curve.spread, curve.mean + curve.spread, curve.runs
                for x, *figures in zip(*(array.tolist() for array in points), strict=True):
                    values = game, variant, curve.group, self.axis, x, self.column, *figures
                    yield dict(zip(CSV_COLUMNS, values, strict=True))


def make_chart(
    runs: Sequence[Run], column: str, axis: str = "steps", group_by: Sequence[str] = ("method",), bins: int = 100
) -> Chart:
    """A panel per game and variant, and in it a curve per group. It has no panels if no run has values."""
    group_by = _known_settings(runs, group_by)
    drawn = [run for run in runs if _points(run, axis, column)[0].size]
    one_panel = not {"variant", *SWITCHES.values()}.isdisjoint(group_by)
    places = grouped(drawn, lambda run: (run.game, "" if one_panel else run.variant))
    panels, mixed, uneven = [], [], []
    for game, variant in sorted(places, key=lambda place: (place[0], variant_order(place[1]))):
        members = places[game, variant]
        floors = [run for run in members if column == SCORE and run.is_floor]
        end = max(_points(run, axis, column)[0].max() for run in [r for r in members if r not in floors] or floors)
        curves = []
        for (group, is_floor), seeds in grouped(members, lambda run: _group(run, group_by, column)).items():
            curves.append(_level(group, seeds, end) if is_floor else _curve(group, seeds, axis, column, end, bins))
            where = " ".join(filter(None, (game, variant, group)))
            mixed += [where] * (not is_floor and len({(run.method, run.variant) for run in seeds}) > 1)
            uneven += [where] * (not is_floor and differ_in_length(seeds, lambda run: run.steps))
        panels.append(Panel(game, variant, sorted(curves, key=lambda curve: method_order(curve.group))))

    unfinished = [run.name for run in drawn if run.state != "finished"]
    names = {run.name for run in drawn}
    absent = [run.name for run in runs if run.name not in names]
    unnamed = [game for (game, _), runs in places.items() if len(runs) > 1 and runs[0].has_unnamed_env]
    notes = {
        "Runs that are named after one function may be of different envs": unnamed,
        f"Not drawn, for lack of {column}: {counted(len(absent), 'run')}": absent,
        f"Unfinished, and drawn as far as they go: {counted(len(unfinished), 'run')}": unfinished,
        f"Runs of unequal length share {counted(len(uneven), 'curve')}": uneven,
        f"Different methods or variants are averaged in {counted(len(mixed), 'curve')}": mixed,
    }
    return Chart(
        column, axis, bins, panels, [f"{text} ({listed(cases, 3)})." for text, cases in notes.items() if cases]
    )


def _known_settings(runs: Sequence[Run], spellings: Sequence[str]) -> list[str]:
    names, known = list(canonical(dict.fromkeys(spellings))), [*identity(runs[0]), *setting_names(runs)]
    for name in names:
        if name not in known:
            hint = suggest(name, known, "Give method, variant, run or a setting of ppo-db train.")
            raise UsageError(f"cannot group by {name!r}: no run has that setting. {hint}")
    return names


def _group(run: Run, names: Sequence[str], column: str) -> tuple[str, bool]:
    if run.is_floor and column == SCORE:
        return run.method, True
    values = run.settings | identity(run)
    speak_for_themselves = ("method", "variant", "run", "game", "bonus")
    words = (f"{'' if n in speak_for_themselves else f'{n}='}{shown(values.get(n)) or 'unset'}" for n in names)
    return ", ".join(words), False


def _points(run: Run, axis: str, column: str) -> tuple[np.ndarray, np.ndarray]:
    x, y = run.column(AXES[axis]), run.column(column)
    known = ~np.isnan(x + y)
    return x[known], y[known]


def _curve(group: str, runs: Sequence[Run], axis: str, column: str, end: float, bins: int) -> Curve:
    """Each run is averaged within bins. One that skips a bin is interpolated there, but none is extended."""
    binned = []
    for run in runs:
        x, y = _points(run, axis, column)
        used, index, counts = np.unique(np.ceil(x * bins / (end or 1)), return_inverse=True, return_counts=True)
        binned.append((used, np.bincount(index, x) / counts, np.bincount(index, y) / counts))
    used, index = np.unique(np.concatenate([own for own, _, _ in binned]), return_inverse=True)
    grid = np.bincount(index, np.concatenate([x for _, x, _ in binned])) / np.bincount(index)
    values = [np.where((own[0] <= used) & (used <= own[-1]), np.interp(grid, x, y), np.nan) for own, x, y in binned]
    return _over_runs(group, grid, np.array(values))


def _level(group: str, runs: Sequence[Run], end: float) -> Curve:
    """Random play does not learn, so it is a level line across the panel."""
    scores = [run.latest(SCORE) if (score := run.final_score()) is None else score for run in runs]
    return _over_runs(group, np.array([0, end]), np.array([scores, scores]).T)._replace(is_floor=True)


def _over_runs(group: str, x: np.ndarray, values: np.ndarray) -> Curve:
    counts = (~np.isnan(values)).sum(axis=0)
    mean = np.nansum(values, axis=0) / counts
    variance = np.nansum((values - mean) ** 2, axis=0) / np.where(counts > 1, counts - 1, np.nan)
    return Curve(group, x, mean, np.sqrt(variance), counts, len(values))
