"""A fresh start explores part of a tier once more, in one direction and with no memory of it.

Two places may look the same, as dark rooms do. The one that is reached second then never seems new, and blocks the way.
To a fresh start, it is new. The joystick's pushes along a route tell which states lie ahead.
"""

import dataclasses
from typing import Self

import numpy as np

from ppo_db_rollouts.search.routes import DIRECTIONS, ONWARD
from ppo_db_rollouts.search.tiers import SavedState, Tier, by_promise, draw, reached_by

EXPEDITIONS = 150
"""A fresh start lasts for this many expeditions, which is about enough to cross a room."""
GOES_ON = 0.85
"""With this chance, the next fresh start begins at the far end of the last one, and keeps its direction."""
MOST_STEPS_BACK = 15
"""A fresh start does not go on from a state that lies more than this many steps behind its beginning."""
SHARE_BY_LEAD = 0.4
"""This share of the expeditions starts from the states furthest ahead. Each try of a state counts as a step back."""
COST_OF_A_STEP = 0.25
"""Each step of a route takes this much off its lead, since a game's clock may run out."""
TIER_POWER = 1.5


@dataclasses.dataclass(eq=False)
class FreshStart:
    gains: float
    direction: int
    first_push: int
    tier: Tier
    expeditions_left: int

    @classmethod
    def after(cls, last: Self | None, tiers: dict[float, Tier], rng: np.random.Generator, deadline: float) -> Self:
        """Adds the cells that the last fresh start found to its tier. The next begins no later than `deadline`."""
        if last and (home := tiers.get(last.gains)):
            home.states = last.tier.states | home.states
            cell, far_end = _by_lead(last.tier, last.direction)[0]
            if rng.random() < GOES_ON and far_end.route.steps <= deadline:
                return cls._at(cell, far_end, last.direction)
        in_time = reached_by(deadline, tiers)
        tier = in_time[draw(sorted(in_time, reverse=True), rng, TIER_POWER, offset=0)]
        # A game that spreads sideways gets its fresh starts mostly to the left and right.
        pushes = [[state.route.push(way) for way in range(DIRECTIONS)] for state in tier.states.values()]
        spread = 1 + np.ptp(pushes, axis=0)
        direction = int(rng.choice(DIRECTIONS, p=spread / spread.sum())) if np.any(pushes) else ONWARD
        cell, state = draw(_by_lead(tier, direction), rng, power=1)
        return cls._at(cell, state, direction)

    def choose(self, count: int, rng: np.random.Generator) -> list[SavedState]:
        self.expeditions_left -= count
        states, least = self.tier.states.values(), self.first_push - MOST_STEPS_BACK
        promising = by_promise([state for state in states if state.route.push(self.direction) >= least] or states)
        leading = sorted(promising, key=lambda state: state.tries - _lead(state, self.direction))
        return [draw(leading if rng.random() < SHARE_BY_LEAD else promising, rng) for _ in range(count)]

    @classmethod
    def _at(cls, cell: int, state: SavedState, direction: int) -> Self:
        tier = Tier({cell: dataclasses.replace(state, tries=0)})
        return cls(state.route.gains, direction, state.route.push(direction), tier, EXPEDITIONS)


def _lead(state: SavedState, direction: int) -> float:
    return state.route.push(direction) - COST_OF_A_STEP * state.route.steps


def _by_lead(tier: Tier, direction: int) -> list[tuple[int, SavedState]]:
    """Ranks a tier's cells and states. First come those that have been survived, and of them the furthest ahead."""

    def rank(entry: tuple[int, SavedState]) -> tuple[bool, float]:
        _, state = entry
        return state.tries > state.deaths, _lead(state, direction)

    return sorted(tier.states.items(), key=rank, reverse=True)
