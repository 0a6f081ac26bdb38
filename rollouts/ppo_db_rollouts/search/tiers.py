"""A state that a search can return to, and the tier that holds such states."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from ppo_db_envs.packing import pack, unpack
from ppo_db_rollouts.play import Memory
from ppo_db_rollouts.search.routes import Route

NOVELTY_RATE = 0.3
DOUBT_OF_THE_DOOMED = 4
"""The promise of a doomed state is divided by this."""
DEATHS_TO_REPLACE = 3
"""After this many deaths in a row, a state gives way to a later arrival, whose timing may be luckier."""
INHERITED_TRIES = 0.75
"""A state that replaces another takes over this share of its tries."""
STATE_POWER, STATE_OFFSET = 1.5, 3
"""The state with the k-th highest promise is drawn with the weight 1 / (k + STATE_OFFSET) ** STATE_POWER."""


@dataclasses.dataclass(eq=False)
class SavedState:
    snapshot: bytes
    route: Route
    novelty: float
    """It begins as the state's own novelty, and then follows that of the states which expeditions reach from it."""
    dies_at: int | None = None
    """The step of the game at which the latest expedition through this state ended with a lost life, if it did."""
    tries: int = 0
    deaths: int = 0  # Counts the latest expeditions in a row that lost a life.
    is_doomed: bool = False
    """Whether the latest two expeditions died at the same step. Some games count a death long after it is certain."""
    is_forgiven: bool = False  # Whether its setbacks do not count against it, since every step of the game costs points

    @property
    def promise(self) -> float:
        doubt = DOUBT_OF_THE_DOOMED if self.is_doomed else 1
        setbacks = 0 if self.is_forgiven else self.route.setbacks
        return self.novelty / math.sqrt((1 + self.tries) * (1 + setbacks)) / doubt

    def note_death(self, step: int | None) -> None:
        """`step` is None if the expedition did not end with a lost life."""
        self.is_doomed = step is not None and step == self.dies_at
        self.dies_at, self.deaths = step, 0 if step is None else self.deaths + 1

    def note_expedition(self, novelty: float | None) -> None:
        """`novelty` is the highest that the expedition met, or None if it reached no safe state."""
        self.tries += 1
        if novelty is None:  # A hopeless state soon sinks, but one that is merely dangerous keeps a chance.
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
        """A cell keeps the state with the best route, unless that is deadly, and the novelty of its latest visit."""
        kept = self.states.setdefault(cell, state)
        kept.novelty = state.novelty
        is_only_later = (state.route.score, state.route.setbacks) == (kept.route.score, kept.route.setbacks)
        is_badly_timed = is_only_later and kept.deaths >= DEATHS_TO_REPLACE
        if state.route.merit > kept.route.merit or kept.is_doomed or is_badly_timed:
            state.tries = int(INHERITED_TRIES * kept.tries)
            self.states[cell] = state

    def packed(self) -> dict[str, Any]:
        """Joins the states' arrays, since a file with many small arrays is slow to write."""
        rows = []
        for cell, state in self.states.items():
            snapshot, route, *judgement = vars(state).values()
            rows.append([cell, len(snapshot), len(route.moves), route[1:], judgement])
        return {
            "memory": pack(self.memory),
            "snapshots": np.frombuffer(b"".join(state.snapshot for state in self.states.values()), np.uint8),
            "moves": np.concatenate([state.route.moves for state in self.states.values()]),
            "states": rows,
        }

    @classmethod
    def unpacked(cls, packed: dict[str, Any]) -> Self:
        tier = cls(memory=unpack(packed["memory"]))
        snapshots, moves = packed["snapshots"], packed["moves"]
        for cell, snapshot_size, move_count, totals, judgement in packed["states"]:
            route = Route(moves[:move_count].copy(), *totals)
            tier.states[cell] = SavedState(snapshots[:snapshot_size].tobytes(), route, *judgement)
            snapshots, moves = snapshots[snapshot_size:], moves[move_count:]
        return tier


def reached_by(deadline: float, tiers: dict[float, Tier]) -> dict[float, Tier]:
    """Returns the tiers with only the states whose routes are no longer than this, or else with the earliest."""
    if deadline == math.inf:
        return tiers
    deadline = max(deadline, min(state.route.steps for tier in tiers.values() for state in tier.states.values()))
    in_time = {
        gains: {cell: state for cell, state in tier.states.items() if state.route.steps <= deadline}
        for gains, tier in tiers.items()
    }
    return {gains: Tier(states) for gains, states in in_time.items() if states}


def by_promise(states: Iterable[SavedState]) -> list[SavedState]:
    """Puts the most promising state first. Among equals, the one that was listed last comes first."""
    return sorted(states, key=lambda state: state.promise)[::-1]


def draw(ranking: list[Any], rng: np.random.Generator, power: float = STATE_POWER, offset: int = STATE_OFFSET) -> Any:
    """Draws the k-th entry with the weight 1 / (k + offset) ** power."""
    totals = ((offset + 1.0 + np.arange(len(ranking))) ** -power).cumsum()
    return ranking[totals.searchsorted(rng.random() * totals[-1])]
