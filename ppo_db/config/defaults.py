"""Defaults that depend on the env, the bonus or the update rule. The schema's own suit DB on Atari."""

from typing import Any

_OUTSIDE_ATARI = {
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
}
_IMAGES = {"network": "nature", "input_scaling": "unit", "lr": 2.5e-4, "nepochs": 4, "ent_coeff": 0.01}
_RECURRENT = {"shuffle": "segments", "nsteps_per_seg": 16, "nsegs_per_env": 8}

_RULES: dict[str, dict[str, Any]] = {"a2c": {"nepochs": 1, "nminibatches": 1}}
_RULES_OUTSIDE_ATARI: dict[str, dict[str, Any]] = {
    "a2c": {"nsteps_per_seg": 32, "nsegs_per_env": 1, "lr": 2e-3},
    "vpg": {"lr": 3e-3, "nepochs": 5},
    "npg": {"nsteps_per_seg": 256},
    "trpo": {"nsteps_per_seg": 256},
}


def default_bonus(*, atari: bool) -> str:
    return "db" if atari else "none"


def defaults(*, atari: bool, image: bool, has_images: bool, bonus: str, algo: str, recurrent: bool) -> dict:
    values: dict[str, Any] = {"bonus": bonus}
    if bonus == "none":
        values["ext_coeff"] = 1.0
    if not atari:
        values |= _OUTSIDE_ATARI | {"two_streams": bonus != "none"}
        values |= _IMAGES if has_images else {}
        values |= {"input_scaling": "running"} if not image else {}
        values |= _RECURRENT if recurrent else {}
        values |= _RULES_OUTSIDE_ATARI.get(algo, {}) if not has_images else {}
    return values | _RULES.get(algo, {})
