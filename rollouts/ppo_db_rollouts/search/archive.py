"""The states that a search can return to, and the rule by which it chooses one."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ppo_db_envs.packing import pack, unpack
from ppo_db_rollouts.play import Memory
from ppo_db_rollouts.search.routes import Route

MOST_TIERS = 48
SHARE_BY_SCORE = 0.6
"""This share of the expeditions starts in a tier with a high score. The others start at a novel state of any tier."""
TIER_POWER, STATE_POWER, STATE_OFFSET = 2.0, 1.5, 3
"""The tier of rank k has the weight 1 / k ** TIER_POWER. States are weighted likewise, by their rank plus an offset."""
NOVELTY_RATE = 0.3
FRESH_START_EXPEDITIONS, FRESH_TIER_POWER = 600, 1.5


@dataclasses.dataclass(eq=False)
class SavedState:
    snapshot: bytes
    route: Route
    novelty: float
    """It begins as the state's own novelty, and then follows that of the states which expeditions reach from it."""
    tries: int = 0

    @property
    def promise(self) -> float:
        return self.novelty / math.sqrt((1 + self.tries) * (1 + self.route.setbacks))

    def note_expedition(self, novelty: float | None) -> None:
        """`novelty` is the highest that the expedition met, or None if it reached no safe state."""
        self.tries += 1
        if novelty is None:  # A doomed state soon sinks, but one that is merely dangerous keeps a chance.
            self.novelty *= (self.tries / (self.tries + 1)) ** 0.5
        else:
            self.novelty += NOVELTY_RATE * (novelty - self.novelty)


@dataclasses.dataclass(eq=False)
class Tier:
    """The states whose routes have gained the same points. A reward may open doors, so each tier explores afresh."""

    states: dict[int, SavedState] = dataclasses.field(default_factory=dict)  # By cell
    memory: Memory = dataclasses.field(default_factory=dict)
    """What the compass remembers of this tier."""

    def offer(self, cell: int, state: SavedState) -> None:
        """A cell keeps the state with the best route, and the novelty of its latest visit."""
        kept = self.states.setdefault(cell, state)
        kept.novelty = state.novelty
        if state.route.merit > kept.route.merit:
            state.tries = kept.tries // 2
            self.states[cell] = state


@dataclasses.dataclass(eq=False)
class FreshStart:
    """A tier that is explored once more from one of its states, with no memory of it.

    Two places may look the same, as dark rooms do. The one that is reached second then never seems new, and blocks the
    way. From a fresh start, it may be the first.
    """

    gains: float
    tier: Tier
    expeditions_left: int = FRESH_START_EXPEDITIONS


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

    def choose_afresh(self, count: int, rng: np.random.Generator) -> list[SavedState]:
        """Draws states of the fresh start. Once that has had its expeditions, another takes its place."""
        if not count:
            return []
        if self._fresh and self._fresh.expeditions_left <= 0:
            if home := self.tiers.get(self._fresh.gains):
                home.states = self._fresh.tier.states | home.states
            self._fresh = None
        if self._fresh is None:
            gains = _draw(sorted(self.tiers, reverse=True), FRESH_TIER_POWER, 0, rng)
            cell, state = _draw(list(self.tiers[gains].states.items()), 0, 0, rng)
            self._fresh = FreshStart(gains, Tier({cell: dataclasses.replace(state, tries=0)}))
        self._fresh.expeditions_left -= count
        ranking = _by_promise(self._fresh.tier.states.values())
        return [_draw(ranking, STATE_POWER, STATE_OFFSET, rng) for _ in range(count)]

    def choose(self, count: int, rng: np.random.Generator) -> list[SavedState]:
        """Draws the states from which the next expeditions start.

        Many start outside the highest tiers, which may be a dead end or a loop of rewards.
        """
        tiers = [_by_promise(self.tiers[gains].states.values()) for gains in sorted(self.tiers, reverse=True)]
        everywhere = _by_promise([state for ranking in reversed(tiers) for state in ranking])
        chosen = []
        for _ in range(count):
            ranking = _draw(tiers, TIER_POWER, 0, rng) if rng.random() < SHARE_BY_SCORE else everywhere
            chosen.append(_draw(ranking, STATE_POWER, STATE_OFFSET, rng))
        return chosen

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
                kept = set(_by_promise(tier.states.values())[:limit])
                tier.states = {cell: state for cell, state in tier.states.items() if state in kept}

    def get_state(self) -> dict[str, Any]:
        fresh = self._fresh and vars(self._fresh) | {"tier": _packed(self._fresh.tier)}
        return {"tiers": [[gains, _packed(tier)] for gains, tier in self.tiers.items()], "fresh": fresh}

    def set_state(self, state: dict[str, Any]) -> None:
        self.tiers = {gains: _unpacked(tier) for gains, tier in state["tiers"]}
        self._fresh = state["fresh"] and FreshStart(**state["fresh"] | {"tier": _unpacked(state["fresh"]["tier"])})

    def _all_tiers(self) -> list[Tier]:
        return [*self.tiers.values(), *([self._fresh.tier] if self._fresh else [])]


def _by_promise(states: Iterable[SavedState]) -> list[SavedState]:
    """Among equals, the one that was listed last comes first."""
    return sorted(states, key=lambda state: state.promise)[::-1]


def _draw(ranking: list[Any], power: float, offset: int, rng: np.random.Generator) -> Any:
    totals = ((offset + 1.0 + np.arange(len(ranking))) ** -power).cumsum()
    return ranking[totals.searchsorted(rng.random() * totals[-1])]


def _packed(tier: Tier) -> dict[str, Any]:
    """Joins the states' arrays, since a file with many small arrays is slow to write."""
    return {
        "memory": pack(tier.memory),
        "snapshots": np.frombuffer(b"".join(state.snapshot for state in tier.states.values()), np.uint8),
        "moves": np.concatenate([state.route.moves for state in tier.states.values()]),
        "states": [
            [cell, len(state.snapshot), len(state.route.moves), state.novelty, state.tries, *state.route[1:]]
            for cell, state in tier.states.items()
        ],
    }


def _unpacked(packed: dict[str, Any]) -> Tier:
    tier = Tier(memory=unpack(packed["memory"]))
    snapshots, moves = packed["snapshots"], packed["moves"]
    for cell, snapshot_size, move_count, novelty, tries, *totals in packed["states"]:
        route = Route(moves[:move_count].copy(), *totals)
        tier.states[cell] = SavedState(snapshots[:snapshot_size].tobytes(), route, novelty, tries)
        snapshots, moves = snapshots[snapshot_size:], moves[move_count:]
    return tier
