"""Prints tests/data/rliable.json: the statistics that rliable computes for some random scores.

It imports nothing of ppo-db, and runs in an environment of its own:

    pip install rliable "arch<8" "pandas<3"
"""

import json
from importlib import metadata

import numpy as np
from rliable import library, metrics

RESAMPLES = 20_000


def case(seeds: int, other_seeds: int, games: int, rng: np.random.Generator) -> dict:
    """Scores are [seed, game], rounded so that there are ties."""
    difficulty = rng.lognormal(-1, 0.8, games)
    ours = (difficulty * rng.lognormal(0.2, 0.5, (seeds, games))).round(1)
    theirs = (difficulty * rng.lognormal(0.0, 0.5, (other_seeds, games))).round(1)
    figures = {
        "iqm": (ours, lambda scores: np.array([metrics.aggregate_iqm(scores)])),
        "improvement": ((ours, theirs), metrics.probability_of_improvement),
    }
    result = {"ours": ours.tolist(), "theirs": theirs.tolist()}
    for name, (scores, statistic) in figures.items():
        resamples = RESAMPLES if name == "iqm" else RESAMPLES // 10  # Each of these costs a test per game.
        values, intervals = library.get_interval_estimates({"": scores}, statistic, reps=resamples)
        result[name] = [*np.ravel(values[""]).tolist(), *np.ravel(intervals[""]).tolist()]
    return result


if __name__ == "__main__":
    np.random.seed(0)  # noqa: NPY002  rliable draws from the global generator.
    rng = np.random.default_rng(0)
    cases = [case(3, 3, 22, rng), case(5, 4, 7, rng)]
    print(json.dumps({"rliable": metadata.version("rliable"), "cases": cases}))
