"""Measures how well each method explores: how many seeds solve a game and how soon, the first reward, and coverage."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ppo_db.analysis.reading.goals import Goal
from ppo_db.analysis.reading.logged_run import BEST_SCORE, FINAL_SHARE, SCORE_COLUMNS, Run
from ppo_db.analysis.reading.methods import contest_of, grouped, method_order
from ppo_db.analysis.reading.protocols import protocol_notes
from ppo_db.analysis.results.summary import ROOM_COLUMNS, marks_of, rooms_found
from ppo_db.analysis.text import natural_order
from ppo_db.config.variants import variant_order

COVERAGE = "coverage"
EXPLORATION_COLUMNS = frozenset({*SCORE_COLUMNS, *ROOM_COLUMNS, "first_reward_step", COVERAGE, "info_*"})

_SCORE_GOALS = ("eprew", "best_ext_ret", BEST_SCORE)


class Arrival(NamedTuple):
    """When the seeds of a method reached something, such as the goal."""

    seeds: int  # How many reached it.
    median_steps: float  # The median includes the seeds that did not.
    is_lower_bound: bool  # The median depends on a seed that never got there.


class Spread(NamedTuple):
    mean: float
    low: float
    high: float


class MethodResult(NamedTuple):
    method: str
    seeds: int
    solved: Arrival | None
    rewarded: Arrival | None
    # The next five count only finished runs.
    final_score: Spread | None
    best_score: Spread | None
    coverage: Spread | None
    rooms: Spread | None
    infos: dict[str, float]
    marks: list[str]


class GameResult(NamedTuple):
    game: str
    variant: str
    is_of_searches: bool
    goal: Goal | None
    methods: list[MethodResult]
    protocols: list[str]

    @property
    def is_exploration_task(self) -> bool:
        return self.goal is not None or any(method.coverage for method in self.methods)

    @property
    def has_exploration_measures(self) -> bool:
        return self.is_exploration_task or any(method.rooms or method.infos for method in self.methods)


def explore(runs: Sequence[Run]) -> list[GameResult]:
    """Returns a result for each game and variant that has a goal, or anything else to show. Searches get their own."""
    without_score = games_without_score(runs)
    places = grouped((run for run in runs if run.game), contest_of)
    results = []
    for place in sorted(places, key=lambda place: (natural_order(place[0]), variant_order(place[1]), place[2])):
        members, game = places[place], place[0]
        goal = next((run.goal for run in members if run.goal), None)
        seeds = grouped(members, lambda run: run.method)
        methods = [
            _method_result(seeds[method], goal, has_score=game not in without_score)
            for method in sorted(seeds, key=method_order)
        ]
        results.append(GameResult(*place, goal, methods, protocol_notes(members)))
    return [one for one in results if one.has_exploration_measures or any(method.rewarded for method in one.methods)]


def has_been_paid(run: Run) -> bool:
    return bool(run.values("eprew").any() or run.values(BEST_SCORE).any() or run.values("first_reward_step").size)


def games_without_score(runs: Sequence[Run]) -> set[str]:
    """Finds the games, such as mazes, that are measured by coverage and have never paid anything."""

    def is_about_score(run: Run) -> bool:
        return bool(has_been_paid(run) or rooms_found(run) or (run.goal and run.goal.column in _SCORE_GOALS))

    covered = {run.game for run in runs if run.values(COVERAGE).size}
    return covered - {run.game for run in runs if is_about_score(run)}


def games_with_sparse_rewards(runs: Sequence[Run]) -> set[str]:
    """Finds the games in which some run had no reward in its first update, except those that only give penalties."""
    late = {run.game for run in runs if np.isnan(run.column("first_reward_step")[:1]).any()}
    rewarded = {run.game for run in runs if run.values("first_reward_step").size}
    return late - ({run.game for run in runs if (run.values("eprew") < 0).any()} - rewarded)


def steps_to_solve(run: Run, goal: Goal) -> float | None:
    """Returns the step count after the first update that meets the goal."""
    meets = run.column(goal.column) >= goal.at
    if goal.episodes:
        meets &= run.column("epcount") >= goal.episodes
    return float(run.column("tcount")[meets][0]) if meets.any() else None


def _method_result(runs: Sequence[Run], goal: Goal | None, *, has_score: bool) -> MethodResult:
    finished = [run for run in runs if run.state == "finished"]
    logs_first_reward = has_score and any("first_reward_step" in run.progress.columns for run in runs)
    info_columns = sorted({name for run in finished for name in run.progress.columns if name.startswith("info_")})
    infos = {name: _spread(_late_mean(run, name) for run in finished) for name in info_columns}
    marks = marks_of(runs, runs)
    if goal and (unmeasured := sum(not run.values(goal.column).size for run in finished)):
        marks.append(f"{unmeasured} with no {goal.column}")
    return MethodResult(
        method=runs[0].method,
        seeds=len(runs),
        solved=_arrival(runs, lambda run: steps_to_solve(run, goal)) if goal else None,
        rewarded=_arrival(runs, lambda run: run.latest("first_reward_step")) if logs_first_reward else None,
        final_score=_spread(run.final_score() for run in finished) if has_score else None,
        best_score=_spread(run.best_score() for run in finished) if has_score else None,
        coverage=_spread(run.latest(COVERAGE) for run in finished),
        rooms=_spread(map(rooms_found, finished)),
        infos={name: spread.mean for name, spread in infos.items() if spread},
        marks=marks,
    )


def _arrival(runs: Sequence[Run], steps_of: Callable[[Run], float | None]) -> Arrival:
    """A seed that never arrives counts as needing more steps than it had. Omitting it would favour erratic methods."""
    arrivals = [steps_of(run) for run in runs]
    at_least = statistics.median(run.steps if n is None else n for run, n in zip(runs, arrivals, strict=True))
    at_most = statistics.median(math.inf if n is None else n for n in arrivals)
    return Arrival(len(runs) - arrivals.count(None), float(at_least), at_least < at_most)


def _spread(values: Iterable[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    return Spread(statistics.fmean(known), min(known), max(known)) if known else None


def _late_mean(run: Run, column: str) -> float | None:
    values = run.column(column)[run.column("tcount") > (1 - FINAL_SHARE) * run.steps]
    return None if np.isnan(values).all() else float(np.nanmean(values))
