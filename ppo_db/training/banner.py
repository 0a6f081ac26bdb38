"""What a run says about itself when it starts."""

from typing import Any

from ppo_db.learners.base import Learner
from ppo_db.runtime.devices import has_bfloat16
from ppo_db.training.job import Job


def _rewards(job: Job) -> str:
    config = job.config
    if not config.algorithm.learns:
        return "none: uniform play"
    game = f"{config.ext_coeff:g} × game reward"
    bonus = config.bonus if config.episodic == "none" else f"({config.bonus} × {config.episodic})"
    if config.standardise_bonus:
        bonus = f"standardised {bonus}"
    line = game if config.bonus == "none" else f"{config.int_coeff:g} × {bonus} bonus + {game}"
    if config.bonus_settings.get("cb_game_rewards") and config.game_reward != "zero":
        return f"{line} (not reward-free: the bonus learns from game rewards)"
    if (
        config.two_streams
        and not config.ext_coeff
        and not config.hide_unweighted_reward
        and config.game_reward != "zero"
    ):
        return f"{line} (not reward-free: the critic learns from game rewards)"
    return line if config.ext_coeff else f"{line} (reward-free)"


def banner(job: Job, learner: Learner, conditions: dict[str, Any]) -> list[str]:
    config = job.config
    lines = [
        f"Env      {config.env}{f', {config.variant}' if config.env_kind == 'atari' else ''}, seed {config.seed}",
        f"Learner  {config.algo}, {config.network}{' with a GRU' if config.recurrent else ''}, "
        f"{conditions['precision']} on {conditions['device']}, {job.placement.cpus} CPU(s) per rank",
        f"Reward   {_rewards(job)}",
        f"Batch    {learner.describe_batch()}",
    ]
    if config.precision == "bfloat16" and not has_bfloat16():
        lines.append("Warning: this device has no bfloat16 instructions, so it will be slow. Use --precision auto.")
    return lines
