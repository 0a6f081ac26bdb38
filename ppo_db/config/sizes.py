"""Refuses counts of envs, ranks, minibatches and steps that do not fit together."""

import math
from typing import TYPE_CHECKING

from ppo_db.errors import UsageError

if TYPE_CHECKING:
    from ppo_db.config.schema import Config

MOST_EVALUATION_EPISODES = 1_000_000


def check_sizes(config: "Config", ranks: int) -> None:
    if 0 < config.anneal_steps < config.num_timesteps:
        raise UsageError(
            f"the learning rate reaches 0 at anneal_steps {config.anneal_steps:,}, before num_timesteps "
            f"{config.num_timesteps:,}. Lower --num_timesteps, or start a run with a larger --anneal_steps."
        )
    if config.total_envs % ranks:
        raise UsageError(
            f"total_envs {config.total_envs} cannot be divided among {ranks} ranks. "
            f"Use a multiple, such as {math.ceil(config.total_envs / ranks) * ranks}."
        )
    envs = config.envs_per_rank(ranks)
    if envs % config.nlumps:
        raise UsageError(
            f"nlumps {config.nlumps} does not divide {envs} envs. Use {_divisors_near(envs, config.nlumps)}."
        )
    config.algorithm.check(config, envs)


def check_minibatches(config: "Config", envs: int) -> None:
    unit = "samples" if config.shuffle == "samples" else "segments"
    per_env = config.rollout_steps if unit == "samples" else config.nsegs_per_env
    if envs * per_env % config.nminibatches:
        raise UsageError(
            f"nminibatches {config.nminibatches} does not divide each rank's {envs * per_env} {unit} "
            f"({envs} envs × {per_env}). Use --nminibatches {_divisors_near(envs * per_env, config.nminibatches)}."
        )


def _divisors_near(number: int, wanted: int) -> str:
    """The three divisors of `number` that are closest to `wanted`."""
    small = [divisor for divisor in range(1, min(math.isqrt(number), 10_000) + 1) if number % divisor == 0]
    divisors = {*small, *(number // divisor for divisor in small)}
    closest = sorted(divisors, key=lambda divisor: abs(divisor - wanted))[:3]
    return " or ".join(map(str, sorted(closest)))
