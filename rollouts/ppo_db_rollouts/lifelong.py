"""Building blocks of lifelong bonuses, which measure novelty over a whole run. They keep their state in `memory`."""

from collections.abc import Callable, Iterator

import numpy as np

from ppo_db_rollouts.moments import Moments
from ppo_db_rollouts.play import Memory

_ROWS_AT_ONCE = 64


def lifelong_counts(memory: Memory, keys: np.ndarray, capacity: int) -> np.ndarray:
    """Counts how often each of the integer `keys` [B] has been seen so far, this time included.

    If there are more than `capacity` distinct keys, the rarest are forgotten.
    """
    known, counts = memory.get("keys", keys[:0]), memory.get("counts", np.zeros(0, np.int64))
    distinct, which, repeats = np.unique(keys, return_inverse=True, return_counts=True)
    places = np.searchsorted(known, distinct)
    is_new = places == np.searchsorted(known, distinct, side="right")
    if is_new.any():
        known, counts = np.insert(known, places[is_new], distinct[is_new]), np.insert(counts, places[is_new], 0)
    rows = np.searchsorted(known, distinct)

    # Each key's rank among its equals in this batch.
    ranks = np.empty(len(keys), np.int64)
    ranks[np.argsort(which, kind="stable")] = np.arange(len(keys)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
    result = counts[rows][which] + ranks + 1

    counts[rows] += repeats
    if len(known) > capacity:
        kept = np.sort(np.argsort(counts, kind="stable")[-capacity:])
        known, counts = known[kept], counts[kept]
    memory["keys"], memory["counts"] = known, counts
    return result


def uniform_sample(
    memory: Memory, count: int, rows_at: Callable[[np.ndarray], np.ndarray], capacity: int, rng: np.random.Generator
) -> np.ndarray:
    """Returns up to `capacity` rows, drawn uniformly from all ever offered (reservoir sampling; Vitter, 1985).

    `count` new rows are offered. `rows_at` fetches them by index, and is asked only for those that are kept.
    """
    seen = memory.get("offered", 0)
    room = min(max(capacity - seen, 0), count)
    first_rows = rows_at(np.arange(room))
    sample = np.concatenate([memory["sample"], first_rows]) if "sample" in memory else first_rows
    others = np.arange(room, count)
    slots = rng.integers(seen + others + 1)
    taken = slots < capacity
    sample[slots[taken]] = rows_at(others[taken])
    memory["sample"], memory["offered"] = sample, seen + count
    return sample


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct rows of `rows` [B, ...], and each row's index among them. It saves work in small worlds."""
    numbers: dict[bytes, int] = {}
    which = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows], np.intp)
    return rows[np.unique(which, return_index=True)[1]], which


def distance_blocks(keys: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the squared distances from `keys` to `others` a few rows at a time, so that they stay in the cache."""
    # |k − o|² = [k, |k|², 1] · [−2o, 1, |o|²], so one product makes a whole block.
    left = np.column_stack([keys, np.square(keys).sum(axis=1), np.ones(len(keys), keys.dtype)])
    right = np.column_stack([-2 * others, np.ones(len(others), others.dtype), np.square(others).sum(axis=1)]).T.copy()
    for first in range(0, len(keys), _ROWS_AT_ONCE):
        block = left[first : first + _ROWS_AT_ONCE] @ right
        yield block.clip(0, np.inf, out=block)  # Twice as fast as np.maximum with a scalar.


def running_moments(memory: Memory, name: str, values: np.ndarray, momentum: float = 1.0) -> Moments:
    """Merges `values` into running moments, and returns those. Each call multiplies the old weight by `momentum`."""
    moments = Moments.of(values.ravel())
    if name in memory:
        moments = Moments(*memory[name]).faded(momentum).merge(moments)
    memory[name] = float(moments.mean), float(moments.variance), moments.samples
    return moments
