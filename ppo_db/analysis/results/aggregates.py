"""Statistics over games and seeds, after Agarwal et al., "Deep RL at the Edge of the Statistical Precipice".

Scores come as one array per game, with an entry per seed. The bootstrap resamples the seeds within each game.
"""

import csv
import functools
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

RESAMPLES = 10_000

Scores = Sequence[np.ndarray]


class Estimate(NamedTuple):
    """A value and its 95% interval. A single seed or episode gives no interval."""

    value: float
    low: float | None = None
    high: float | None = None


class Reference(NamedTuple):
    random: float
    human: float

    def normalise(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self.random) / (self.human - self.random)


@functools.cache
def reference_scores() -> dict[str, Reference]:
    """Returns each game's random and human scores, from DeepMind's dqn_zoo. Its episodes may last 108,000 frames."""
    lines = resources.files("ppo_db.analysis.results").joinpath("atari-scores.csv").read_text("utf-8").splitlines()
    return {
        row["rom"].title().replace("_", ""): Reference(float(row["random"]), float(row["human"]))
        for row in csv.DictReader(lines)
    }


def mean_estimate(values: Sequence[float]) -> Estimate:
    """Returns the mean, with Student's t interval."""
    mean, count = float(np.mean(values)), len(values)
    if count < 2:
        return Estimate(mean)
    margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(count))
    return Estimate(mean, mean - margin, mean + margin)


def interquartile_mean(scores: Scores) -> Estimate:
    """Returns the mean of the middle half of all runs."""

    def middle_mean(games: Scores) -> np.ndarray:
        ordered = np.sort(np.concatenate(games, axis=-1))
        cut = ordered.shape[-1] // 4
        return ordered[..., cut : ordered.shape[-1] - cut].mean(axis=-1)

    rng = np.random.default_rng(0)
    resampled = middle_mean([rng.choice(seeds, (RESAMPLES, len(seeds))) for seeds in scores])
    return _estimate(float(middle_mean(scores)), resampled, scores)


def probability_of_improvement(ours: Scores, theirs: Scores) -> Estimate:
    """Returns the chance that a run of ours beats one of theirs on a game picked at random. A tie counts half."""
    rng = np.random.default_rng(0)
    value, resampled = 0.0, np.zeros(RESAMPLES)
    for one, other in zip(ours, theirs, strict=True):
        wins = (1 + np.sign(one[:, None] - other)) / 2
        value += wins.mean()
        resampled += ((bootstrap_weights(rng, len(one)) @ wins) * bootstrap_weights(rng, len(other))).sum(axis=1)
    return _estimate(float(value / len(ours)), resampled / len(ours), [*ours, *theirs])


def bootstrap_weights(rng: np.random.Generator, seeds: int) -> np.ndarray:
    """Returns the weight of each seed in each resample, as [RESAMPLES, seeds]."""
    return rng.multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES) / seeds


def _estimate(value: float, resampled: np.ndarray, scores: Scores) -> Estimate:
    if min(map(len, scores)) < 2:
        return Estimate(value)
    return Estimate(value, *np.percentile(resampled, [2.5, 97.5]).tolist())
