"""Coverage: the distinct values of one `info` key, and how often each came up."""

import collections
from typing import Any

import numpy as np


class Visits:
    """Counts how often each value was seen. Values are numbers or vectors, such as positions."""

    def __init__(self) -> None:
        self._counts: collections.Counter[tuple[float, ...]] = collections.Counter()

    def __len__(self) -> int:
        return len(self._counts)

    @classmethod
    def of(cls, values: np.ndarray) -> "Visits":
        """Counts [N, T, ...] values, and skips the steps at which they are NaN."""
        rows = values.reshape(values.shape[0] * values.shape[1], -1)
        visits = cls()
        visits._counts.update(map(tuple, rows[~np.isnan(rows).any(axis=1)].tolist()))
        return visits

    def add(self, other: "Visits") -> None:
        self._counts.update(other._counts)

    def get_state(self) -> dict[str, Any]:
        """Returns the distinct `values` [K, D], as integers if all are whole, and their `counts` [K]."""
        values = np.array(list(self._counts), np.float64) if self._counts else np.zeros((0, 0))
        if np.array_equal(values, values.round()) and np.abs(values).max(initial=0) < 2**53:
            values = values.astype(np.int64)
        return {"values": values, "counts": np.array(list(self._counts.values()), np.int64)}

    def set_state(self, state: dict[str, Any]) -> None:
        values = map(tuple, state["values"].astype(np.float64).tolist())
        self._counts = collections.Counter(dict(zip(values, state["counts"].tolist(), strict=True)))
