"""The compasses that need no bonus, and the rule by which any bonus's scores become novelty."""

import hashlib
from collections.abc import Sequence

import numpy as np

from ppo_db_envs.vector.expeditions import Sight
from ppo_db_rollouts.lifelong import lifelong_counts
from ppo_db_rollouts.play import Memory
from ppo_db_rollouts.search.search import Reading

_RECENT_SCORES = 1024
_MOST_COUNTS = 100_000


def cell_of(value: np.ndarray) -> int:
    """Hashes a value to a whole number. Adding 0 turns −0.0 into 0.0, whose bytes differ."""
    return int.from_bytes(hashlib.sha1((value + 0).tobytes()).digest()[:6])


def by_rank(scores: np.ndarray, memory: Memory) -> np.ndarray:
    """Returns 1 / √(each score's rank among the recent ones), which holds for a bonus of any scale, sign and drift."""
    recent = np.sort(np.concatenate([memory.get("recent", scores[:0]), scores]))
    memory["recent"] = np.concatenate([memory.get("recent", scores[:0]), scores])[-_RECENT_SCORES:]
    as_high = len(recent) - recent.searchsorted(scores)
    return (as_high * max(1.0, _RECENT_SCORES / len(recent))) ** -0.5


def count_novelty(in_episode: np.ndarray, in_run: np.ndarray, lifelong_power: float = 0.25) -> np.ndarray:
    """What is new at this score comes first, and of that, what is rare in the whole run."""
    return in_episode**-0.5 * in_run**-lifelong_power


class NoCompass:
    """The control: novelty is a random number."""

    def __init__(self) -> None:
        self.memory: Memory = {}

    def read(self, sights: list[Sight], memories: list[Memory], rng: np.random.Generator) -> list[Reading]:
        novelty = (1 + _RECENT_SCORES * rng.random(len(sights))) ** -0.5
        return [
            Reading(value, cell_of(sight.after), 0.0) for value, sight in zip(novelty.tolist(), sights, strict=True)
        ]


class KeyCompass:
    """Counts visits to cells, which are the values of an `info` key rounded down to multiples of `sizes`."""

    def __init__(self, key: str, sizes: Sequence[float]) -> None:
        self.memory: Memory = {}
        self._key, self._sizes = key, sizes

    def read(self, sights: list[Sight], memories: list[Memory], rng: np.random.Generator) -> list[Reading]:
        values = [sight.info.get(self._key, np.zeros(0)) for sight in sights]  # Steps without the key are one cell.
        rounded = [value // self._sizes if self._sizes and value.size else value for value in values]
        cells = np.array(list(map(cell_of, rounded)), np.int64)
        in_tier = [lifelong_counts(memory, cells[[row]], _MOST_COUNTS)[0] for row, memory in enumerate(memories)]
        novelty = count_novelty(np.array(in_tier), lifelong_counts(self.memory, cells, _MOST_COUNTS))
        return [Reading(value, cell, 0.0) for value, cell in zip(novelty.tolist(), cells.tolist(), strict=True)]
