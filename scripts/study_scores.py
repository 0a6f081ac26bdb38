"""Prints the tables of docs/algorithms.md, imitation.md and teams.md, from the folder of a finished study.

Each run's last model and, if it has one, its best model play fresh episodes greedily.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

import ppo_db

_SEED = 1000
"""No run evaluates with this seed, so the best model is not judged on the episodes that chose it."""


def score(model: Path, episodes: int) -> float:
    agent = ppo_db.load_agent(model)
    greedy = agent.config.algorithm.learns  # Uniform play has no likeliest action.
    return fmean(played.score for played in ppo_db.evaluate(agent, episodes, seed=_SEED, greedy=greedy))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--episodes", type=int, default=100)
    options = parser.parse_args()
    summary = ppo_db.load_runs(options.study).summary
    for (game, method), runs in summary[summary.state == "finished"].groupby(["game", "method"]):
        scores = defaultdict(list, training=list(runs.score))
        for folder in map(Path, runs.run):
            for name, model in (("last", folder / "model.npz"), ("best", folder / "best.npz")):
                if model.exists():
                    scores[name].append(score(model, options.episodes))
        figures = (
            f"{name} {median(each):.4g} ({', '.join(f'{x:.4g}' for x in each)})" for name, each in scores.items()
        )
        print(f"{game}, {method}, {runs.steps.max():,} steps: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
