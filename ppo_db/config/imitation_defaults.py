"""The defaults of new runs that learn from stored episodes."""

from typing import Any

LEARNED_REWARD: dict[str, Any] = {
    "ext_coeff": 0.0,
    "int_coeff": 1.0,
    "two_streams": False,
    "use_news": True,
    "bootstrap_timeouts": True,
    "true_final_observations": True,
    "reset_filter": True,
    "scale_momentum": 0.9,
    "reward_bound": 10.0,
}
WITH_A_REPLAY: dict[str, Any] = {"bonus_every": 8}

OFFLINE: dict[str, Any] = {"num_timesteps": 512_000, "eval_every": 1, "envs_per_process": 1, "workers": 0}
"""No env is stepped but by evaluations, which have their own."""
MAGAIL: dict[str, Any] = {"batch_size": 200, "rounds_per_update": 20, "gamma": 0.9, "num_timesteps": 800_000}

_OF_PLAY = """
    total_envs nsteps_per_seg nsegs_per_env nlumps scaling_steps max_episodes info_keys coverage_key save_rollouts
    episodic episodic_settings int_coeff ext_coeff standardise_bonus scale_momentum true_final_observations game_reward
    norm_rew reward_bound reset_filter use_news bootstrap_timeouts two_streams ext_gamma norm_ext_rew
    hide_unweighted_reward
"""
SETTINGS_OF_PLAY = frozenset(_OF_PLAY.split())
"""They mean nothing to an algorithm that takes no env steps."""
