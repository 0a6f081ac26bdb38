"""How large a replay and its samples are, and which of its settings cannot go together."""

import math
from typing import TYPE_CHECKING

from ppo_db.errors import UsageError

if TYPE_CHECKING:
    from ppo_db.config.schema import Config
    from ppo_db_envs.spec import EnvSpec  # Its package loads Gymnasium, which reading runs does without.

_BESIDE_FRAME = 10
"""Bytes of a step's reward and flags."""


def steps_kept_per_env(config: "Config", envs: int) -> int:
    """Without a replay, only the last update's, on which the bonus trains."""
    return math.ceil(config.algo_settings.get("replay_size", envs * config.rollout_steps) / envs)


def sequence_length(config: "Config") -> int:
    """The consecutive steps that make one sample."""
    settings = config.algo_settings
    if "n_step" in settings and not config.recurrent:
        return settings["n_step"]
    return settings.get("sequence_length", config.nsteps_per_seg)


def _frame_bytes(spec: "EnvSpec") -> int:
    return math.prod(spec.observation.frame.shape) * spec.observation.dtype.itemsize


def replay_bytes(config: "Config", spec: "EnvSpec", envs: int) -> int:
    """At least, for one rank. Each episode in it adds a frame."""
    step = _frame_bytes(spec) + 4 * math.prod(spec.action.shape) + _BESIDE_FRAME
    return envs * steps_kept_per_env(config, envs) * step


def batch_bytes(config: "Config", spec: "EnvSpec") -> int:
    """Of the frames that one gradient step samples."""
    steps = config.algo_settings.get("batch_size", 1) * sequence_length(config)
    return steps * (spec.observation.frame_stack + 1) * _frame_bytes(spec)


def check_replay(config: "Config", envs: int) -> None:
    settings, longest = config.algo_settings, max(sequence_length(config), config.nsteps_per_seg)
    if steps_kept_per_env(config, envs) < longest:
        raise UsageError(
            f"replay_size {settings['replay_size']:,} cannot hold a round or a sample of {longest:,} steps for each of "
            f"{envs:,} envs. Give at least --replay_size {longest * envs}."
        )
    if (defining := config.algorithm.defaults) and all(settings[name] != value for name, value in defining.items()):
        name = next(iter(defining))
        raise UsageError(f"with {name} {settings[name]}, this is not {config.algo}. Give --{name} {defining[name]:d}.")
    if "atoms" in settings and settings["v_min"] >= settings["v_max"]:
        raise UsageError(f"v_min {settings['v_min']:g} is not below v_max {settings['v_max']:g}. Change one of them.")
    if config.recurrent and settings["n_step"] > 1:
        raise UsageError(f"a recurrent {config.algo} learns from single steps. Leave --n_step out.")
    if config.recurrent and settings["burn_in"] >= settings["sequence_length"]:
        raise UsageError(
            f"burn_in {settings['burn_in']} leaves nothing of sequence_length {settings['sequence_length']} to learn "
            "from. Lower --burn_in."
        )
