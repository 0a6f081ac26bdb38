"""Coverage and maps: the distinct values of one `info` key, and what happened at each of them."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

MEASURES = ("visits", "bonus", "deaths", "rewards")
"""What is added up at each place."""
MOST_PERIODS, MOST_ROWS = 32, 500_000
"""Neighbouring periods are merged until both limits hold, or only one period is left. A row takes 36 bytes."""


class Tally(NamedTuple):
    """Distinct `places`, and their `sums` [places, MEASURES]. A place is a value of the key, or the number of one."""

    places: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(cls, places: np.ndarray, amounts: np.ndarray) -> Self:
        """Adds up the rows of `amounts` that have the same place."""
        distinct, rows = np.unique(places, axis=0 if places.ndim > 1 else None, return_inverse=True)
        return cls(distinct, np.stack([np.bincount(rows, column, len(distinct)) for column in amounts.T], axis=1))

    @classmethod
    def joined(cls, tallies: Sequence["Tally"]) -> Self:
        return cls.of(*map(np.concatenate, zip(*tallies, strict=True)))


class Period(NamedTuple):
    """What happened after `first_step` steps of the run, up to `last_step`. Its places are rows of `Visits.values`."""

    first_step: int
    last_step: int
    places: np.ndarray
    sums: np.ndarray


class Visits:
    """Counts how often each value was seen. For positions, (x, y) or (x, y, room), it also keeps `periods`."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[float, ...], int] = {}
        self._counts = np.zeros(0, np.int64)
        self._periods: list[Period] = []

    def __len__(self) -> int:
        return len(self._numbers)

    def add(self, tally: Tally, first_step: int, last_step: int) -> None:
        """Adds a tally of the key's values [K, D] over these steps."""
        values = map(tuple, tally.places.tolist())
        numbers = np.array([self._numbers.setdefault(value, len(self._numbers)) for value in values], np.int32)
        self._counts = np.pad(self._counts, (0, len(self) - len(self._counts)))
        self._counts[numbers] += tally.sums[:, 0].astype(np.int64)
        if tally.places.shape[1] in (2, 3):
            self._periods.append(Period(first_step, last_step, numbers, tally.sums))
            self._merge_periods()

    def get_state(self) -> dict[str, Any]:
        """Returns the distinct `values` [K, D], as integers if all are whole, their `counts` [K], and the `periods`."""
        values = np.array(list(self._numbers), np.float64) if self._numbers else np.zeros((0, 0))
        if np.array_equal(values, values.round()) and np.abs(values).max(initial=0) < 2**53:
            values = values.astype(np.int64)
        return {"values": values, "counts": self._counts.copy(), "periods": _packed(self._periods)}

    def set_state(self, state: dict[str, Any]) -> None:
        values = map(tuple, state["values"].astype(np.float64).tolist())
        self._numbers = {value: number for number, value in enumerate(values)}
        self._counts, self._periods = np.array(state["counts"], np.int64), periods_of(state)

    def _merge_periods(self) -> None:
        """Merges the shortest neighbours first, so that the periods stay about equally long."""
        periods = self._periods
        while len(periods) > MOST_PERIODS or (len(periods) > 1 and sum(len(one.places) for one in periods) > MOST_ROWS):
            at = int(np.argmin([later.last_step - one.first_step for one, later in itertools.pairwise(periods)]))
            pair = periods[at : at + 2]
            merged = Tally.joined([Tally(one.places, one.sums) for one in pair])
            periods[at : at + 2] = [Period(pair[0].first_step, pair[1].last_step, *merged)]


def _packed(periods: Sequence[Period]) -> dict[str, Any]:
    """Puts all periods into two arrays, since a file with many small arrays is slow to write."""
    return {
        "spans": [[one.first_step, one.last_step, len(one.places)] for one in periods],
        "places": np.concatenate([np.zeros(0, np.int32), *(one.places for one in periods)]),
        "sums": np.concatenate([np.zeros((0, len(MEASURES))), *(one.sums for one in periods)]),
    }


def periods_of(state: dict[str, Any]) -> list[Period]:
    """Returns the periods in a state of `Visits`, or in the content of visits.npz."""
    packed, periods, first = state["periods"], [], 0
    for first_step, last_step, size in packed["spans"]:
        rows, first = slice(first, first + size), first + size
        periods.append(Period(first_step, last_step, packed["places"][rows], packed["sums"][rows]))
    return periods
