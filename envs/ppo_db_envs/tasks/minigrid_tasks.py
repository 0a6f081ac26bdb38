"""Makes the tasks that are a MiniGrid level with noise added."""

from typing import Any

import gymnasium

from ppo_db_envs.registry import make_gymnasium_env, require_extra
from ppo_db_envs.tasks.arguments import require_choice, require_non_negative


def make_minigrid_task(level: str, noise_std: float = 0.0, tv: bool = False, **keywords: Any) -> gymnasium.Env:
    """Makes the MiniGrid level with the id `level`, passing `keywords` on to it, and adds the noise."""
    require_non_negative("noise_std", noise_std)
    require_choice("tv", tv, (False, True))
    require_extra(level, "minigrid")
    from minigrid.minigrid_env import MiniGridEnv

    from ppo_db_envs.tasks.minigrid_noise import NoisyTv, ObservationNoise

    env = make_gymnasium_env(level, **keywords).unwrapped
    if not isinstance(env, MiniGridEnv):
        raise ValueError(f"level cannot be {level!r}. Give a MiniGrid id, such as MiniGrid-DoorKey-8x8-v0")
    if tv:
        env = NoisyTv(env)
    return ObservationNoise(env, noise_std) if noise_std else env
