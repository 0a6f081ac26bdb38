"""Refuses counts of envs, ranks, minibatches and steps that do not fit together."""

import math

from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError, divisors_near

ENDLESS_AFTER = 100_000
"""An episode of an env without a time limit is cut after this many steps, unless `max_steps` is given."""
MOST_EVALUATION_EPISODES = 1_000_000


def check_sizes(config: Config, ranks: int) -> None:
    if 0 < config.anneal_steps < config.num_timesteps:
        raise UsageError(
            f"the learning rate reaches 0 at anneal_steps {config.anneal_steps:,}, before num_timesteps "
            f"{config.num_timesteps:,}. Lower --num_timesteps, or start another run with --init-from."
        )
    if config.total_envs % ranks:
        raise UsageError(
            f"total_envs {config.total_envs} cannot be divided among {ranks} ranks. "
            f"Use a multiple, such as {math.ceil(config.total_envs / ranks) * ranks}."
        )
    envs = config.envs_per_rank(ranks)
    if envs % config.nlumps:
        raise UsageError(
            f"nlumps {config.nlumps} does not divide {envs} envs. Use {divisors_near(envs, config.nlumps)}."
        )
    config.algorithm.check_sizes(config, config.learner_settings, envs)
