"""All the states that a search can return to, and the rule by which it chooses among them."""

import collections
import itertools
import math
from typing import Any

import numpy as np

from ppo_db_rollouts.search.fresh_starts import FreshStart
from ppo_db_rollouts.search.routes import Route
from ppo_db_rollouts.search.tiers import SavedState, Tier, by_promise, draw, reached_by

MOST_TIERS = 48
SHARE_BY_SCORE = 0.6
"""This share of the expeditions starts in a tier with high gains. The others start at a rare place of any tier."""
TIER_POWER = 2.0
"""The tier with the k-th highest gains is drawn with the weight 1 / k ** TIER_POWER."""


class Archive:
    """Holds at most `capacity` states, in at most `MOST_TIERS` tiers and one fresh start."""

    def __init__(self, capacity: int) -> None:
        self.tiers: dict[float, Tier] = {}  # By the points gained
        self._fresh: FreshStart | None = None
        self._capacity = capacity

    def __len__(self) -> int:
        return sum(len(tier.states) for tier in self._all_tiers())

    def tier_of(self, route: Route, *, from_fresh_start: bool = False) -> Tier:
        if from_fresh_start and self._fresh and self._fresh.gains == route.gains:
            return self._fresh.tier
        return self.tiers.setdefault(route.gains, Tier())

    def choose(self, count: int, rng: np.random.Generator, deadline: float = math.inf) -> list[SavedState]:
        """Draws the states from which the next expeditions start, among those reached by this step of the game.

        Many start outside the highest tiers, which may be a dead end or a loop of rewards.
        """
        in_time = reached_by(deadline, self.tiers)
        tiers = [by_promise(in_time[gains].states.values()) for gains in sorted(in_time, reverse=True)]
        everywhere = _rarest_places(in_time)
        chosen = []
        for _ in range(count):
            ranking = draw(tiers, rng, TIER_POWER, offset=0) if rng.random() < SHARE_BY_SCORE else everywhere
            chosen.append(draw(ranking, rng))
        return chosen

    def choose_afresh(self, count: int, rng: np.random.Generator, deadline: float) -> list[SavedState]:
        """Draws states of the fresh start. Once that has had its expeditions, another takes its place."""
        if not count:
            return []
        if self._fresh is None or self._fresh.expeditions_left <= 0:
            self._fresh = FreshStart.after(self._fresh, self.tiers, rng, deadline)
        return self._fresh.choose(count, rng)

    def trim(self) -> None:
        """Drops what does not fit. The highest tiers stay, and a spread of lower ones to fall back on."""
        while len(self.tiers) > MOST_TIERS:
            lower_half = sorted(self.tiers)[: len(self.tiers) // 2 + 1]
            _, crowded = min((above - below, above) for below, above in itertools.pairwise(lower_half))
            del self.tiers[crowded]
        if len(self) > self._capacity:  # The largest tiers lose their least promising states.
            sizes = np.array([len(tier.states) for tier in self._all_tiers()])
            totals = np.minimum(sizes, np.arange(1, sizes.max() + 1)[:, None]).sum(axis=1)
            limit = max(1, int((totals <= 0.9 * self._capacity).sum()))  # The spare room makes trims rare.
            for tier in self._all_tiers():
                kept = set(by_promise(tier.states.values())[:limit])
                tier.states = {cell: state for cell, state in tier.states.items() if state in kept}

    def get_state(self) -> dict[str, Any]:
        fresh = self._fresh and vars(self._fresh) | {"tier": self._fresh.tier.packed()}
        return {"tiers": [[gains, tier.packed()] for gains, tier in self.tiers.items()], "fresh": fresh}

    def set_state(self, state: dict[str, Any]) -> None:
        self.tiers = {gains: Tier.unpacked(tier) for gains, tier in state["tiers"]}
        self._fresh = state["fresh"] and FreshStart(**state["fresh"] | {"tier": Tier.unpacked(state["fresh"]["tier"])})

    def _all_tiers(self) -> list[Tier]:
        return [*self.tiers.values(), *([self._fresh.tier] if self._fresh else [])]


def _rarest_places(tiers: dict[float, Tier]) -> list[SavedState]:
    """Ranks the cells of all tiers, each by its state in the highest. The fewer tiers hold a cell, the better."""
    upward = [tiers[gains].states for gains in sorted(tiers)]
    holders = collections.Counter(itertools.chain(*upward))
    highest = {cell: state for states in upward for cell, state in states.items()}
    return [highest[cell] for cell in sorted(highest, key=lambda cell: highest[cell].promise / holders[cell])[::-1]]
