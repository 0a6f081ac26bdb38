"""Summarises a curve's runs as a line with a band around it. Values are [run, point], and NaN where a run has none."""

from typing import NamedTuple

import numpy as np

from ppo_db.analysis.results.aggregates import bootstrap_weights

BANDS = {
    "std": "Lines are means of {} runs, and bands ±1 standard deviation.",
    "ci": "Lines are means of {} runs, and bands 95% bootstrap intervals.",
    "quartiles": "Lines are medians of {} runs, and bands reach from the lower to the upper quartile.",
    "seeds": "Thick lines are means of {} runs, and thin lines the runs.",
    "none": "Lines are means of {} runs.",
}
"""The kinds of band, and the sentence that explains each in a figure's footnote."""
_POINTS_AT_ONCE = 256


class Band(NamedTuple):
    line: np.ndarray
    low: np.ndarray  # NaN where there is no band, as with a single run.
    high: np.ndarray


def band_of(values: np.ndarray, kind: str) -> Band:
    line = np.nanmedian(values, axis=0) if kind == "quartiles" else np.nanmean(values, axis=0)
    ends = np.full((2, values.shape[1]), np.nan)
    has_several = np.count_nonzero(~np.isnan(values), axis=0) > 1
    several = values[:, has_several]
    if several.size and kind == "std":
        ends[:, has_several] = line[has_several] + np.outer([-1, 1], np.nanstd(several, axis=0, ddof=1))
    elif several.size and kind == "quartiles":
        ends[:, has_several] = np.nanpercentile(several, [25, 75], axis=0)
    elif several.size and kind == "ci":
        ends[:, has_several] = _bootstrap_interval(several)
    return Band(line, *ends)


def _bootstrap_interval(values: np.ndarray) -> np.ndarray:
    """Returns the 95% interval of the mean at each point, by resampling the runs that reach that point."""
    ends = np.empty((2, values.shape[1]))
    patterns, pattern_of_point = np.unique(~np.isnan(values), axis=1, return_inverse=True)
    for index, present in enumerate(patterns.T):
        weights = bootstrap_weights(np.random.default_rng(0), int(present.sum()))
        points = np.flatnonzero(pattern_of_point == index)
        for part in np.array_split(points, len(points) // _POINTS_AT_ONCE + 1):
            ends[:, part] = np.percentile(weights @ values[np.ix_(present, part)], [2.5, 97.5], axis=0)
    return ends
