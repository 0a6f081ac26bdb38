"""Turns a column of many runs into smoothed curves, with their spread over seeds."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppo_db.analysis.figures.bands import Band, band_of
from ppo_db.analysis.figures.colours import colours_of, method_colours
from ppo_db.analysis.reading.logged_run import BEST_SCORE, Run, differ_in_length
from ppo_db.analysis.reading.methods import grouped, method_order, setting_names, setting_text
from ppo_db.analysis.results.summary import identity
from ppo_db.analysis.text import counted, listed
from ppo_db.config.sources import canonical
from ppo_db.config.variants import SWITCHES, variant_order
from ppo_db.errors import UsageError, suggest

AXES = {"steps": "tcount", "frames": "frames", "time": "total_secs"}
CSV_COLUMNS = ("game", "variant", "group", "x_axis", "x", "column", "mean", "low", "high", "runs")
SCORE = "eprew"
_FINDS = (BEST_SCORE, "best_route_steps", "rooms_seen", "coverage")
"""These columns say what a search has found so far. A mean over a bin would show values that it never had."""


class Curve(NamedTuple):
    group: str
    x: np.ndarray
    values: np.ndarray  # [run, x], with NaN where a run does not reach.
    names: list[str]  # The name of each run.
    band: Band
    is_random_play: bool
    is_stepped: bool = False  # Each value holds until the next.

    @property
    def runs(self) -> np.ndarray:
        """The number of runs that reach each x."""
        return np.count_nonzero(~np.isnan(self.values), axis=0)

    @property
    def total_runs(self) -> int:
        return len(self.values)


class Panel(NamedTuple):
    game: str
    variant: str  # Empty if the variants share a panel.
    curves: list[Curve]


@dataclasses.dataclass(frozen=True)
class Chart:
    """The numbers that a figure shows. `make_chart` fills in its panels, colours and notes."""

    column: str
    axis: str = "steps"
    bins: int = 100
    band: str = "std"
    log_x: bool = False
    last_x: float | None = None  # The bins divide the axis up to here, unless the runs end sooner.
    panels: list[Panel] = dataclasses.field(default_factory=list)
    colours: dict[str, str] = dataclasses.field(default_factory=dict)  # By group.
    notes: list[str] = dataclasses.field(default_factory=list)

    def groups(self) -> list[str]:
        return list(dict.fromkeys(curve.group for panel in self.panels for curve in panel.curves))

    def names(self) -> list[str]:
        """Lists the names of its groups, games and variants."""
        places = [name for panel in self.panels for name in (panel.game, panel.variant) if name]
        return list(dict.fromkeys([*self.groups(), *places]))

    def csv_columns(self) -> list[str]:
        return [*CSV_COLUMNS, *{"quartiles": ["median"], "seeds": ["run"]}.get(self.band, [])]

    def rows(self) -> Iterator[dict[str, Any]]:
        for game, variant, curves in self.panels:
            for curve in curves:
                shared = {"game": game, "variant": variant, "group": curve.group, "x_axis": self.axis}
                for point in _point_rows(curve, with_runs=self.band == "seeds"):
                    yield shared | {"column": self.column} | point


def _point_rows(curve: Curve, *, with_runs: bool) -> Iterator[dict[str, Any]]:
    line, low, high = curve.band
    columns = {"x": curve.x, "mean": np.nanmean(curve.values, axis=0), "median": line, "low": low, "high": high}
    for index, runs in enumerate(curve.runs.tolist()):
        yield {name: float(values[index]) for name, values in columns.items()} | {"runs": runs, "run": ""}
    for name, values in zip(curve.names, curve.values, strict=True) if with_runs else ():
        for x, value in zip(curve.x.tolist(), values.tolist(), strict=True):
            if not np.isnan(value):
                yield {"x": x, "mean": value, "low": None, "high": None, "runs": 1, "run": name}


def usual_column(runs: Sequence[Run]) -> str:
    """Returns the column of the policies' scores, or that of the best routes if only searches have any."""
    has_policies = any(run.values(SCORE).size for run in runs if not run.is_random_play)
    return BEST_SCORE if any(run.is_search for run in runs) and not has_policies else SCORE


def make_chart(runs: Sequence[Run], column: str, group_by: Sequence[str] = ("method",), **options: Any) -> Chart:
    """Makes a panel per game and variant, with a curve per group of runs. `options` are fields of `Chart`."""
    chart, group_by = Chart(column, **options), _known_settings(runs, group_by or ["method"])
    drawn = [run for run in runs if _points(run, chart)[0].size]
    one_panel = not {"variant", *SWITCHES.values()}.isdisjoint(group_by)
    places = grouped(drawn, lambda run: (run.game, "" if one_panel else run.variant))
    searches = [run for run in drawn if run.is_search]
    has_both_kinds = 0 < len(searches) < len(drawn)
    # A method's name belongs to one kind of run, but the value of a setting may belong to both.
    of_searches = " (search)" if has_both_kinds and "method" not in group_by else ""
    mixed, uneven = [], []
    for game, variant in sorted(places, key=lambda place: (place[0], variant_order(place[1]))):
        members = places[game, variant]
        span = _span([run for run in members if column != SCORE or not run.is_random_play] or members, chart)
        curves = []
        groups = grouped(members, lambda run: (*_group(run, group_by, column), run.is_search))
        for (label, is_level, is_search), seeds in groups.items():
            group, is_stepped = label + of_searches if is_search else label, is_search and column in _FINDS
            x, values = _level(seeds, span) if is_level else (_stepped if is_stepped else _binned)(seeds, chart, span)
            band = band_of(values, chart.band)
            curves.append(Curve(group, x, values, [run.name for run in seeds], band, is_level, is_stepped))
            where = " ".join(filter(None, (game, variant, group)))
            if not is_level and len({(run.method, run.variant) for run in seeds}) > 1:
                mixed.append(where)
            if not is_level and differ_in_length(seeds, _length):
                uneven.append(where)
        chart.panels.append(Panel(game, variant, sorted(curves, key=lambda curve: method_order(curve.group))))

    unfinished = [run.name for run in drawn if run.state != "finished"]
    names = {run.name for run in drawn}
    apart = [run.name for run in runs if run.is_search and column == SCORE]
    absent = [run.name for run in runs if run.name not in names and run.name not in apart]
    notes = {
        "Searches, which return to saved states and are not policies": (
            list(grouped(searches, lambda run: run.method)) if has_both_kinds else []
        ),
        f"Searches have no policy's score, so --y {BEST_SCORE} draws them apart": apart,
        f"Not drawn, for lack of {column}: {counted(len(absent), 'run')}": absent,
        f"Unfinished, and drawn as far as they go: {counted(len(unfinished), 'run')}": unfinished,
        f"Runs of unequal length share {counted(len(uneven), 'curve')}": uneven,
        f"Different methods or variants are averaged in {counted(len(mixed), 'curve')}": mixed,
    }
    return dataclasses.replace(
        chart,
        colours=method_colours(runs) if group_by == ["method"] else colours_of(chart.groups()),
        notes=_notes_on_methods(drawn) + [f"{text} ({listed(cases, 3)})." for text, cases in notes.items() if cases],
    )


def _length(run: Run) -> int:
    """A search ends with its round, so each seed passes its budget by another few steps."""
    return min(run.steps, run.settings["num_timesteps"]) if run.is_search else run.steps


def _notes_on_methods(runs: Sequence[Run]) -> list[str]:
    """Names the methods that have a caveat, and those whose learner differs from their rivals'."""
    marked = {
        mark[:1].upper() + mark[1:]: [run for run in runs if mark in run.caveats]
        for mark in sorted({mark for run in runs for mark in run.caveats})
    }
    if differing := list(dict.fromkeys(name for run in runs for name in run.unusual_settings)):
        marked[f"Other learner settings, in {listed(differing)}"] = [run for run in runs if run.unusual_settings]
    return [f"{text} ({listed(list(grouped(some, lambda run: run.method)), 8)})." for text, some in marked.items()]


def _known_settings(runs: Sequence[Run], spellings: Sequence[str]) -> list[str]:
    names, known = list(canonical(dict.fromkeys(spellings))), [*identity(runs[0]), *setting_names(runs)]
    for name in names:
        if name not in known:
            hint = suggest(name, known, "Give method, variant, run or a setting of ppo-db train.")
            raise UsageError(f"cannot group by {name!r}: no run has that setting. {hint}")
    return names


def _group(run: Run, names: Sequence[str], column: str) -> tuple[str, bool]:
    """Returns the label of the run's curve, and whether that curve is the level line of random play."""
    if run.is_random_play and column == SCORE:
        return run.method, True
    values = run.settings | identity(run)
    words = []
    for name in names:
        text = setting_text(values.get(name)) or "unset"
        words.append(text if name in ("method", "variant", "run", "game", "bonus") else f"{name}={text}")
    return ", ".join(words), False


def _points(run: Run, chart: Chart) -> tuple[np.ndarray, np.ndarray]:
    x, y = run.column(AXES[chart.axis]), run.column(chart.column)
    known = ~np.isnan(x + y) & ((x > 0) | (not chart.log_x))
    return x[known], y[known]


def _span(runs: Sequence[Run], chart: Chart) -> tuple[float, float]:
    """Returns the part of the x axis that the bins divide."""
    x = np.concatenate([_points(run, chart)[0] for run in runs])
    end = x.max() if chart.last_x is None else np.clip(chart.last_x, x.min(), x.max())
    return x.min() if chart.log_x else 0, end


def _bin_numbers(x: np.ndarray, chart: Chart, span: tuple[float, float]) -> np.ndarray:
    start, end = span
    if chart.log_x:
        return np.ceil(np.log(x / start) / (np.log(end / start) or 1) * chart.bins).clip(1)
    return np.ceil(x * chart.bins / (end or 1))


def _binned(runs: Sequence[Run], chart: Chart, span: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """Averages each run within bins. A run is interpolated in the bins that it skips, but never extrapolated."""
    binned = []
    for run in runs:
        x, y = _points(run, chart)
        used, index, counts = np.unique(_bin_numbers(x, chart, span), return_inverse=True, return_counts=True)
        binned.append((used, np.bincount(index, x) / counts, np.bincount(index, y) / counts))
    used, index = np.unique(np.concatenate([own for own, _, _ in binned]), return_inverse=True)
    grid = np.bincount(index, np.concatenate([x for _, x, _ in binned])) / np.bincount(index)
    values = [np.where((own[0] <= used) & (used <= own[-1]), np.interp(grid, x, y), np.nan) for own, x, y in binned]
    shown = np.searchsorted(grid, span[1]) + 1  # One point beyond a limit takes the line to the panel's edge.
    return grid[:shown], np.array(values)[:, :shown]


def _stepped(runs: Sequence[Run], chart: Chart, span: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """Takes what each search had found by the last row of each bin. Seeds of one length all reach the curve's end."""
    points = [_points(run, chart) for run in runs]
    logged = np.unique(np.concatenate([x for x, _ in points]))
    grid = logged[np.diff(_bin_numbers(logged, chart, span), append=np.inf) > 0]
    all_begun = max(x[0] for x, _ in points)  # Seeds log their first rows at slightly different steps.
    grid = grid[grid >= all_begun]
    grid = grid[: np.searchsorted(grid, span[1]) + 1]
    values = []
    for run, (x, y) in zip(runs, points, strict=True):
        ends = [own[-1] for other, (own, _) in zip(runs, points, strict=True) if _length(other) == _length(run)]
        values.append(np.where(grid <= max(ends), y[np.searchsorted(x, grid, side="right") - 1], np.nan))
    return grid, np.array(values)


def _level(runs: Sequence[Run], span: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """Random play does not learn, so it is a level line across the panel."""
    scores = [run.latest(SCORE) if (score := run.final_score()) is None else score for run in runs]
    return np.array(span, float), np.array([scores, scores]).T
