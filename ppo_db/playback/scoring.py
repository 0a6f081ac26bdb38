"""Plays episodes with a saved agent and sums up its scores, for `ppo-db eval` and for an exported folder."""

from statistics import fmean
from typing import Any

import ppo_db
from ppo_db.analysis.results.aggregates import mean_estimate
from ppo_db.analysis.text import counted
from ppo_db.config.environment import env_factory
from ppo_db.config.run_config import Config
from ppo_db.playback.loading import make_agent
from ppo_db.storage.model import SavedModel

Score = dict[str, Any]
"""The content of score.json: the mean with its 95% interval, how it was measured, and each episode's result."""


def measure_score(
    model: SavedModel, config: Config, episodes: int, seed: int, greedy: bool, max_steps: int | None
) -> Score:
    """Evaluates the model on the env that `config` describes."""
    options = {"seed": seed, "greedy": greedy and config.algorithm.learns, "max_steps": max_steps}
    played = ppo_db.evaluate(make_agent(model), episodes, env=env_factory(config), **options)
    scores, lengths = [episode.score for episode in played], [episode.length for episode in played]
    mean, low, high = mean_estimate(scores)
    method = options | {"episodes": len(played), "cut": sum(episode.cut for episode in played)}
    by_agent = [dict(episode.agent_scores) for episode in played]
    team = {"agents": {name: fmean(own[name] for own in by_agent) for name in by_agent[0]}} if by_agent[0] else {}
    return {"mean": mean, "low": low, "high": high, **team, **method, "scores": scores, "lengths": lengths}


def describe_score(score: Score) -> str:
    interval = "" if score["low"] is None else f" (95% interval {score['low']:.2f} to {score['high']:.2f})"
    actions = "greedy" if score["greedy"] else "sampled"
    played = f"{counted(score['episodes'], 'episode')} with {actions} actions, seed {score['seed']}"
    cut = f", with {counted(score['cut'], 'episode')} cut at {max(score['lengths']):,} steps" if score["cut"] else ""
    by_agent = "".join(f" {name} scored {mean:.2f}." for name, mean in score.get("agents", {}).items())
    return f"Mean score {score['mean']:.2f}{interval} over {played}{cut}.{by_agent}"
