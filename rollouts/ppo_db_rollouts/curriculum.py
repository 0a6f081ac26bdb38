"""The curriculum of `--route`, which chooses where on a route the drills start. It follows Salimans and Chen (2018).

A leg is the stretch of a route up to its next reward. Each leg has a start, which begins just before the reward, and
moves back while the policy earns the reward from there. All legs are learned side by side, so drills stay short.
"""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ppo_db_envs.vector.drills import Drill, DrillResult, Risk
from ppo_db_rollouts.successes import Stretch

MOST_LEGS, SHORTEST_LEG = 40, 4
"""Where rewards come closer together than these allow, one leg takes in several."""
FIRST_DISTANCE, START_SPREAD = 6, 6
"""A leg's start begins this many steps before its reward, and a drill begins within this many steps after the start."""
STRIDE, STRIDE_PER_STEP = 1.5, 0.02
"""A pass moves the start back by STRIDE, and further in proportion to the drill's length, which is its cost."""
MOST_LEAD = 12
"""Results come late and in numbers, so none moves the start more than this many steps beyond its own drill's."""
SETBACK = 0.3
"""A failure moves the start forward by this share of a stride. So it rests where about a quarter of the drills pass."""
SLACK, SPARE_STEPS = 1.5, 30
"""A drill may take SLACK times as long as the route did, and SPARE_STEPS more."""
PASS_RATE_MEMORY = 0.95
"""A pass rate is a moving average, which keeps this share of its value at each result."""
LEAST_NEED, LEAST_REACH = 0.1, 0.6
"""A mastered leg keeps this weight, so that it is not forgotten. An unlearned one scales that of later legs by this."""
OWN_STATES = 16
"""A leg keeps this many of the policy's latest states of each kind, such as those at its end."""
SHARE_WAITS, WAIT_LEADS, LONGEST_WAIT, STEPS_AFTER_A_WAIT = 0.3, range(2, 10), 30, 30
"""This share of a leg's drills force the player to wait, from a few steps before a death that keeps happening."""
SHARE_RETRIES, RETRY_STEPS = 0.45, 50
"""This share of the others replay the moments before a death. They are cut short, so they cost little."""
SHARE_NEXT_LIFE, STEPS_TO_REVIVE = 0.3, 40
"""This share of those left go on after a death, as a game does. The route never shows where, or with so few lives."""
SHARE_ANYWHERE, SHARE_ARRIVALS = 0.25, 0.7
"""The rest of an open leg's drills begin anywhere on it, or else at its beginning, which is mostly an arrival."""
STEPS_BEYOND = 300
"""The length of a drill that explores from the route's end."""
OUTGROWN = 0.5
"""Once this share of a leg's whole drills pass, the policy no longer imitates the route there."""

_AT_START, _WHOLE_LEG, _RETRY, _OTHER = range(4)
"""The kinds of drill. The first moves a leg's start, and the second measures its pass rate."""


class Course(NamedTuple):
    """A route of T steps that ends with a reward, as it played out in the run's env."""

    states: list[bytes]  # A snapshot before each step, and one after the last unless the game is over there
    rewards: np.ndarray  # [T]
    lives: np.ndarray  # [T + 1], before each step and after the last
    play: Stretch  # Its observations and actions


@dataclasses.dataclass
class Leg:
    first: int  # The step of the route at which it begins
    end: int  # The number of the route's steps up to and including its reward
    start: float
    pass_rate: float = 0.0  # Of the latest drills of the whole leg
    arrivals: list[bytes] = dataclasses.field(default_factory=list)
    """The latest states at which the policy itself finished this leg."""
    before_deaths: list[Risk] = dataclasses.field(default_factory=list)
    traps: list[Risk] = dataclasses.field(default_factory=list)
    """The same for deaths that a retry met again."""
    after_deaths: list[tuple[bytes, float]] = dataclasses.field(default_factory=list)
    """Each state comes with the points that were still to be earned."""

    @property
    def is_open(self) -> bool:
        """Whether its start has moved all the way back. It then stays there."""
        return self.start <= self.first

    @property
    def share_learned(self) -> float:
        return (self.end - self.start) / (self.end - self.first)


def leg_ends(rewards: np.ndarray) -> list[int]:
    ends = np.flatnonzero(rewards > 0) + 1
    ends = ends[np.diff(ends, append=np.inf) >= SHORTEST_LEG]
    return ends[np.unique(np.linspace(len(ends) - 1, 0, MOST_LEGS).round().astype(int))].tolist()


class Curriculum:
    """With `goes_beyond`, some drills begin at the route's end and have no goal, so that a bonus can explore there.

    `may_wait` says that the env has Atari's action NOOP.
    """

    def __init__(self, course: Course, *, goes_beyond: bool = False, may_wait: bool = False) -> None:
        self._course, self._may_wait = course, may_wait
        self._gains = np.concatenate([[0], np.maximum(course.rewards, 0).cumsum()])
        self._goes_beyond = goes_beyond and len(course.states) > len(course.rewards)
        self.legs = [
            Leg(first, end, max(first, end - FIRST_DISTANCE))
            for first, end in itertools.pairwise([0, *leg_ends(course.rewards)])
        ]

    def draw(self, count: int, rng: np.random.Generator) -> list[Drill]:
        """Weak legs come up most, and the earlier of them first, since a game must pass those to meet the others."""
        rates = np.array([leg.pass_rate for leg in self.legs] + [0.0] * self._goes_beyond)
        reach = np.cumprod([1, *(LEAST_REACH + (1 - LEAST_REACH) * rates[:-1])])
        weights = reach * (1 + LEAST_NEED - rates)
        numbers = rng.choice(len(rates), count, p=weights / weights.sum()).tolist()
        return [self._drill(number, rng)._replace(leads_on=number + 1 < len(rates)) for number in numbers]

    def learn(self, results: Iterable[DrillResult]) -> None:
        for (number, kind, step), passed, arrival, before_death, after_death in results:
            if number == len(self.legs):
                continue
            leg = self.legs[number]
            if arrival:
                _remember(leg.arrivals, arrival)
            if before_death and kind != _RETRY:
                _remember(leg.before_deaths, before_death)
            elif before_death and self._may_wait:
                _remember(leg.traps, before_death)
            if after_death:
                _remember(leg.after_deaths, after_death)
            if kind == _WHOLE_LEG:
                leg.pass_rate = PASS_RATE_MEMORY * leg.pass_rate + (1 - PASS_RATE_MEMORY) * passed
            elif kind == _AT_START and not leg.is_open:
                stride = STRIDE + STRIDE_PER_STEP * (leg.end - leg.start)
                if passed and leg.start > step - MOST_LEAD - stride:
                    leg.start = max(leg.start - stride, leg.first)
                elif not passed and leg.start < step + START_SPREAD:
                    leg.start = min(leg.start + SETBACK * stride, leg.end - 1)

    def steps_to_imitate(self) -> np.ndarray:
        """Returns the steps of the route in the legs that the policy has yet to learn for itself."""
        weak = (range(leg.first, leg.end) for leg in self.legs if leg.pass_rate < OUTGROWN)
        return np.fromiter(itertools.chain(*weak), int)

    def columns(self) -> dict[str, float | None]:
        columns: dict[str, float | None] = {
            "route_learned": sum(leg.end - leg.start for leg in self.legs) / self.legs[-1].end
        }
        for number, leg in enumerate(self.legs, 1):
            columns[f"leg_{number}_learned"] = leg.share_learned
            columns[f"leg_{number}_passed"] = leg.pass_rate if leg.is_open else None
        return columns

    def get_state(self) -> list[dict[str, Any]]:
        return [dataclasses.asdict(leg) for leg in self.legs]

    def set_state(self, state: list[dict[str, Any]]) -> None:
        self.legs = [Leg(**saved) for saved in state]
        for leg in self.legs:
            leg.before_deaths, leg.traps = ([Risk(*one) for one in risks] for risks in (leg.before_deaths, leg.traps))

    def _drill(self, number: int, rng: np.random.Generator) -> Drill:
        if number == len(self.legs):
            return Drill(self._beginning(number, rng), 0.0, STEPS_BEYOND, 0, (number, _OTHER, 0))
        leg = self.legs[number]
        if leg.traps and rng.random() < SHARE_WAITS:
            return _waiting_at(leg.traps[rng.integers(len(leg.traps))], rng)._replace(label=(number, _OTHER, 0))
        if leg.before_deaths and rng.random() < SHARE_RETRIES:
            state, points, steps, _ = leg.before_deaths[rng.integers(len(leg.before_deaths))]
            return Drill(state, points, steps, 0, (number, _RETRY, 0), cut_after=RETRY_STEPS)
        if leg.after_deaths and rng.random() < SHARE_NEXT_LIFE:
            state, points = leg.after_deaths[rng.integers(len(leg.after_deaths))]
            return Drill(state, points, STEPS_TO_REVIVE + self._patience(leg.end - leg.first), 0, (number, _OTHER, 0))
        if not leg.is_open:
            step = min(int(leg.start) + int(rng.integers(START_SPREAD)), leg.end - 1)
            return self._from_step(step, number, _AT_START)
        if rng.random() < SHARE_ANYWHERE:
            return self._from_step(int(rng.integers(leg.first, leg.end)), number, _OTHER)
        return self._from_step(leg.first, number, _WHOLE_LEG)._replace(state=self._beginning(number, rng))

    def _beginning(self, number: int, rng: np.random.Generator) -> bytes:
        """The policy arrives at a leg with other timing than the route did, so most drills begin where it arrived."""
        if not number:
            return self._course.states[0]
        before = self.legs[number - 1]
        if before.arrivals and rng.random() < SHARE_ARRIVALS:
            return before.arrivals[rng.integers(len(before.arrivals))]
        return self._course.states[before.end]

    def _from_step(self, step: int, number: int, kind: int) -> Drill:
        end, lives = self.legs[number].end, self._course.lives
        points = float(self._gains[end] - self._gains[step])
        lost_on_route = int(lives[step] - lives[step : end + 1].min())
        return Drill(self._course.states[step], points, self._patience(end - step), lost_on_route, (number, kind, step))

    @staticmethod
    def _patience(steps: int) -> int:
        return int(SLACK * steps) + SPARE_STEPS


def _remember(states: list[Any], state: Any) -> None:
    states.append(state)
    del states[:-OWN_STATES]


def _waiting_at(trap: Risk, rng: np.random.Generator) -> Drill:
    """A policy draws each action anew, so it all but never tries a long wait. One that works here is then imitated."""
    first, length = max(0, trap.steps_to_death - int(rng.choice(WAIT_LEADS))), int(rng.integers(1, LONGEST_WAIT))
    waiting = Drill(trap.state, trap.points, trap.steps + length, 0, wait_from=first, wait_until=first + length)
    return waiting._replace(cut_after=waiting.wait_until + STEPS_AFTER_A_WAIT)
