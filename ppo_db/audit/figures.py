"""Computes the audit's three statistics, with 95% intervals from a bootstrap over episodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from ppo_db.audit.draws import Scores
from ppo_db.compute.seeds import generator

FIGURES = ("noise_share", "mean_shift", "rank_correlation")
RESAMPLES = 500
FEWEST_FOR_INTERVALS = 5
"""A bootstrap over fewer episodes gives intervals that are far too narrow."""


def _figures(episodes: Sequence[Scores]) -> tuple[float, float, float]:
    """Returns the noise's share of the bonus's variance, the shift of its mean, and Spearman's ρ of clean and noisy.

    The first and the last are NaN if the bonus is constant.
    """
    clean, noisy = (np.concatenate(parts, axis=-1) for parts in zip(*episodes, strict=True))
    varies = np.ptp(noisy) > 0
    return (
        noisy.var(axis=0, ddof=1).mean() / noisy.var(ddof=1) if varies else np.nan,
        noisy.mean() - clean.mean(),
        spearmanr(np.tile(clean, len(noisy)), noisy.ravel()).statistic if varies and np.ptp(clean) else np.nan,
    )


def summarise(episodes: Sequence[Scores], seed: int) -> dict[str, Any]:
    picks = generator(seed, "audit bootstrap").integers(len(episodes), size=(RESAMPLES, len(episodes)))
    resampled = [_figures([episodes[index] for index in pick]) for pick in picks]
    columns = np.vstack([_figures(episodes), np.percentile(resampled, (2.5, 97.5), axis=0)]).T
    if len(episodes) < FEWEST_FOR_INTERVALS:
        columns[:, 1:] = np.nan
    clean = np.concatenate([episode.clean for episode in episodes])
    summary: dict[str, Any] = {"episodes": len(episodes), "transitions": len(clean), "clean_mean": float(clean.mean())}
    for name, column in zip(FIGURES, columns.tolist(), strict=True):
        value, low, high = (x if np.isfinite(x) else None for x in column)
        summary[name] = {"value": value, "low": low, "high": high}
    return summary
