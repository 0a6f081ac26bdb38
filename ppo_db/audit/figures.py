"""The audit's three figures, with 95% intervals from a bootstrap over episodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from ppo_db.audit.draws import Scores
from ppo_db.compute.seeds import generator

FIGURES = ("noise_share", "mean_shift", "rank_correlation")
RESAMPLES = 500


def _figures(episodes: Sequence[Scores]) -> tuple[float, float, float]:
    """NaN where a bonus is constant, which leaves a figure undefined."""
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
    clean = np.concatenate([episode.clean for episode in episodes])
    return {"episodes": len(episodes), "transitions": len(clean), "clean_mean": float(clean.mean())} | {
        name: {part: x if np.isfinite(x) else None for part, x in zip(("value", "low", "high"), column, strict=True)}
        for name, column in zip(FIGURES, columns.tolist(), strict=True)
    }
