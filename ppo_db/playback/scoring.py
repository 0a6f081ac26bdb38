"""Plays episodes with a saved agent and sums up its scores, for `ppo-db eval` and for an exported folder."""

from statistics import fmean
from typing import Any

import ppo_db
from ppo_db.analysis.results.aggregates import mean_estimate, reference_scores
from ppo_db.analysis.text import counted, printable
from ppo_db.config.environment import env_factory
from ppo_db.config.protocols import Protocol
from ppo_db.config.run_config import Config
from ppo_db.config.variants import game_name
from ppo_db.playback.loading import make_agent
from ppo_db.storage.model import SavedModel
from ppo_db.storage.start_states import StartState
from ppo_db_envs.atari.env import FRAME_SKIP
from ppo_db_envs.atari.options import LONG_LIMIT

Score = dict[str, Any]
"""The content of score.json: the mean with its 95% interval, how it was measured, and each episode's result."""


def measure_score(
    model: SavedModel,
    config: Config,
    episodes: int,
    seed: int,
    greedy: bool,
    max_steps: int | None,
    start: StartState | None = None,
) -> Score:
    """Evaluates the model on the env that `config` describes. Games begin at their true start, or at `start`."""
    options = {"seed": seed, "greedy": greedy and config.algorithm.learns, "max_steps": max_steps}
    factory = env_factory(config, start=start.snapshot if start else None)
    played = ppo_db.evaluate(make_agent(model), episodes, env=factory, **options)
    scores, lengths = [episode.score for episode in played], [episode.length for episode in played]
    mean, low, high = mean_estimate(scores)
    method = options | {"episodes": len(played), "cut": sum(episode.cut for episode in played)}
    by_agent = [dict(episode.agent_scores) for episode in played]
    team = {"agents": {name: fmean(own[name] for own in by_agent) for name in by_agent[0]}} if by_agent[0] else {}
    estimate = {"mean": mean, "low": low, "high": high}
    atari = _about_atari(config, estimate, start) if config.env_kind == "atari" else {}
    return {**estimate, **team, **atari, **method, "scores": scores, "lengths": lengths}


def _about_atari(config: Config, estimate: dict[str, Any], start: StartState | None) -> Score:
    """The published scores are those of whole games in the usual mode, with the game's own rewards."""
    protocol = Protocol.of(dict(config) | {"start_from": start.address if start else ""})
    reference = reference_scores().get(game_name(config.env))
    normalised = None
    if reference and not (start or config.mode or config.difficulty or config.wrapper):
        normalised = {name: None if value is None else reference.normalise(value) for name, value in estimate.items()}
    return {
        "human_normalised": normalised,
        "protocol": protocol.name(evaluating=True),
        "protocol_sentence": protocol.sentence(evaluating=True),
        "frame_limit": protocol.max_episode_steps * FRAME_SKIP,
        "start_from": start.address if start else None,
    }


def describe_score(score: Score) -> str:
    interval = "" if score["low"] is None else f" (95% interval {score['low']:.2f} to {score['high']:.2f})"
    actions = "greedy" if score["greedy"] else "sampled"
    played = f"{counted(score['episodes'], 'episode')} with {actions} actions, seed {score['seed']}"
    cut = f", with {counted(score['cut'], 'episode')} cut at {max(score['lengths']):,} steps" if score["cut"] else ""
    by_agent = "".join(f" {name} scored {mean:.2f}." for name, mean in score.get("agents", {}).items())
    lines = [f"Mean score {score['mean']:.2f}{interval} over {played}{cut}.{by_agent}"]
    if start := score.get("start_from"):
        lines.append(f"These are not whole games: each began at the stored state {start}, and scored only after it.")
    if normalised := score.get("human_normalised"):
        is_shorter = score["frame_limit"] < LONG_LIMIT * FRAME_SKIP
        limit = f" The human had {LONG_LIMIT * FRAME_SKIP:,} frames for a game." if is_shorter else ""
        lines.append(f"Human-normalised score {normalised['mean']:z.3f}, where random play is 0 and a human 1.{limit}")
    return "\n".join(map(printable, filter(None, [*lines, score.get("protocol_sentence")])))
