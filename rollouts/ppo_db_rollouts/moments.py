"""Means and variances that can be merged, over time or over ranks."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_ELEMENTS_AT_ONCE = 2**20
"""Only this many elements are converted to float64 at a time, which bounds the memory that a batch of frames takes."""


class Moments(NamedTuple):
    """The float64 mean and population variance of `samples` values."""

    mean: np.ndarray
    variance: np.ndarray
    samples: float

    @classmethod
    def prior(cls, shape: tuple[int, ...] = ()) -> "Moments":
        """Returns the moments from which a running estimate starts, as in OpenAI Baselines' RunningMeanStd."""
        return cls(np.zeros(shape), np.ones(shape), 1e-4)

    @classmethod
    def of(cls, batch: np.ndarray) -> "Moments":
        """Computes the moments along the first axis."""
        rows = max(1, _ELEMENTS_AT_ONCE // batch[0].size)
        parts = (batch[first : first + rows].astype(np.float64) for first in range(0, len(batch), rows))
        return cls.pool(cls(part.mean(axis=0), part.var(axis=0), len(part)) for part in parts)

    @classmethod
    def pool(cls, parts: Iterable["Moments"]) -> "Moments":
        return functools.reduce(cls.merge, parts)

    def merge(self, other: "Moments") -> "Moments":
        samples = self.samples + other.samples
        shift = other.mean - self.mean
        spread = self.samples * self.variance + other.samples * other.variance
        return Moments(
            self.mean + shift * other.samples / samples,
            (spread + shift**2 * self.samples * other.samples / samples) / samples,
            samples,
        )

    def faded(self, momentum: float) -> "Moments":
        """Returns the same moments with less weight, so that whatever is merged next counts for more."""
        return self._replace(samples=self.samples * momentum)

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.variance)
