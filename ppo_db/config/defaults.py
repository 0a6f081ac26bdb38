"""The defaults of new runs, by env, bonus and algorithm. The schema's own suit DB on Atari."""

from collections.abc import Mapping
from typing import Any

from ppo_db.config import imitation_defaults, replay_defaults
from ppo_db.config.algorithm_kinds import Offline, OffPolicy, OnPolicy
from ppo_db.config.algorithms import ALGORITHMS
from ppo_db.config.bonus_settings import has_memory, settings_class
from ppo_db.config.environment import plays_minigrid
from ppo_db.config.imitation_settings import LearnedRewardSettings
from ppo_db.config.schema import Config
from ppo_db_envs.spec import EnvSpec, ObservationSpec

_SECONDS_AT_A_BREAKPOINT = 24 * 3600
_OUTSIDE_ATARI: dict[str, Any] = {
    "max_episode_steps": 0,
    "num_timesteps": 200_000,
    "envs_per_process": 8,
    "nsteps_per_seg": 128,
    "network": "mlp",
    "input_scaling": "running",
    "scaling_steps": 1000,
    "ext_coeff": 1.0,
    "int_coeff": 1.0,
    "game_reward": "raw",
    "reset_filter": True,
    "norm_ext_rew": True,
    "use_news": True,
    "bootstrap_timeouts": True,
    "lr": 1e-3,
    "adam_epsilon": 1e-5,
    "nepochs": 10,
    "nminibatches": 4,
    "shuffle": "samples",
    "clip_range": 0.2,
    "ent_coeff": 0.0,
    "max_grad_norm": 0.5,
    "reward_bound": 10.0,
    "scale_momentum": 0.9,
    "true_final_observations": True,
}
_WITH_MEMORY = {"two_streams": False, "use_news": True, "scale_momentum": 0.9, "true_final_observations": True}
_IN_ONE_STREAM = {"standardise_bonus": True, "int_coeff": 0.01}
"""How a bonus with memory joins the game reward. Two streams are each scaled, and need no such weight."""
_WITH_MEMORY_OUTSIDE_ATARI = {"envs_per_process": 16, "nepochs": 4, "nminibatches": 8, "ent_coeff": 0.02}
_MEASURED = {
    "MontezumaRevenge": {"coverage_key": "position"},
    "ppo-db/Maze": {"coverage_key": "position", "info_keys": "tv"},
    "ppo-db/DeepSea": {"coverage_key": "position"},
}
"""By the start of an env's id."""
_IMAGES = {"network": "nature", "input_scaling": "unit", "lr": 2.5e-4, "nepochs": 4, "ent_coeff": 0.01}
_WITHOUT_DISCOUNT = {"gamma": 1.0, "norm_rew": False, "two_streams": False}
"""The spread of undiscounted sums would grow for ever."""
_RECURRENT = {"shuffle": "segments", "nsteps_per_seg": 16, "nsegs_per_env": 8}


def default_bonus(chosen: Mapping[str, Any], *, atari: bool) -> str:
    """`chosen` are the user's settings. Only on-policy algorithms and presets were made for db."""
    comes_plain = isinstance(ALGORITHMS.get(str(chosen.get("algo"))), OffPolicy | Offline)
    return "db" if atari and (chosen.get("preset") or not comes_plain) else "none"


def defaults(asked: Config, spec: EnvSpec) -> dict[str, Any]:
    """`asked` holds what the user and the preset chose."""
    values: dict[str, Any] = {"bonus": asked.bonus, "hide_unweighted_reward": True}
    if asked.bonus == "none":
        values["ext_coeff"] = 1.0
    if asked.eager:
        values["timeout"] = _SECONDS_AT_A_BREAKPOINT
    for prefix, measured in _MEASURED.items():
        if asked.env.startswith(prefix) and asked.env_kind != "factory":
            values |= measured
    if asked.env_kind != "atari":
        values |= _outside_atari(asked, spec.observation)
    # Only where they act, so that other runs stay seeds of the same method as older ones.
    values |= {"find_images": bool(spec.observation.pictures), "scale_actions": not spec.action.has_unit_bounds}
    values |= {"skip_repeats": spec.observation.is_image, "fuse_layers": False}
    if _remembers(asked):
        values |= _WITH_MEMORY
        if not asked.two_streams:
            values |= _IN_ONE_STREAM
    if asked.average_reward:
        values |= _WITHOUT_DISCOUNT
    if asked.env_kind == "atari" and isinstance(asked.algorithm, OffPolicy) and not asked.preset:
        values |= replay_defaults.ON_ATARI
    return {**values, **asked.algorithm.own_defaults(asked, spec.observation.has_images)}


def learned_reward_defaults(asked: Config) -> dict[str, Any]:
    if not issubclass(of_bonus := settings_class(asked.bonus), LearnedRewardSettings):
        return {}
    return imitation_defaults.LEARNED_REWARD | {"standardise_bonus": not of_bonus.has_own_scale}


def _remembers(asked: Config) -> bool:
    return asked.episodic != "none" or has_memory(asked.bonus)


def _outside_atari(asked: Config, observation: ObservationSpec) -> dict[str, Any]:
    values = _OUTSIDE_ATARI | {"two_streams": asked.bonus != "none"}
    if observation.has_images:
        values |= _IMAGES
    if _remembers(asked):
        values |= _WITH_MEMORY_OUTSIDE_ATARI
    if _remembers(asked) or not observation.is_image:
        values["input_scaling"] = "running"
    if asked.recurrent:
        values |= _RECURRENT
    if not observation.has_images:
        values |= asked.algorithm.vector_defaults
    if _takes_turns_with_a_worker(asked):
        values["nlumps"] = 2
    return values


def _takes_turns_with_a_worker(asked: Config) -> bool:
    """MiniGrid's step takes longer than the policy's. `total_envs` might leave a rank an odd number of envs."""
    has_even_envs = not asked.total_envs and asked.envs_per_process % 2 == 0
    return plays_minigrid(asked) and isinstance(asked.algorithm, OnPolicy) and has_even_envs
