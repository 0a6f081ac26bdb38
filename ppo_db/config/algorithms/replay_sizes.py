"""How large a replay buffer and its samples are."""

import math
from typing import TYPE_CHECKING

from ppo_db.config.schema import CommonSettings
from ppo_db.errors import UsageError

if TYPE_CHECKING:
    from ppo_db_envs.spec import EnvSpec  # Its package loads Gymnasium, which reading runs does without.

_REWARD_AND_FLAG_BYTES = 10


def steps_kept_per_env(run: CommonSettings, envs: int) -> int:
    """An algorithm without a replay buffer keeps only the last update's steps, on which its bonus trains."""
    return math.ceil(run.algo_settings.get("replay_size", envs * run.rollout_steps) / envs)


def sequence_length(run: CommonSettings) -> int:
    """The number of consecutive steps that make one sample."""
    settings = run.algo_settings
    if "n_step" in settings and not run.recurrent:
        return settings["n_step"]
    return settings.get("sequence_length", run.nsteps_per_seg)


def _frame_bytes(spec: "EnvSpec") -> int:
    return math.prod(spec.observation.frame.shape) * spec.observation.dtype.itemsize


def replay_bytes(run: CommonSettings, spec: "EnvSpec", envs: int) -> int:
    """The least memory that one rank's replay buffer needs. Each episode in it adds one more frame."""
    step = _frame_bytes(spec) + 4 * math.prod(spec.action.shape) + _REWARD_AND_FLAG_BYTES
    return envs * steps_kept_per_env(run, envs) * step


def batch_bytes(run: CommonSettings, spec: "EnvSpec") -> int:
    """The size of the frames that one gradient step samples."""
    steps = run.algo_settings.get("batch_size", 1) * sequence_length(run)
    return steps * (spec.observation.frame_stack + 1) * _frame_bytes(spec)


def check_replay_size(run: CommonSettings, envs: int) -> None:
    longest = max(sequence_length(run), run.nsteps_per_seg)
    if steps_kept_per_env(run, envs) < longest:
        raise UsageError(
            f"replay_size {run.algo_settings['replay_size']:,} cannot hold a round or a sample of {longest:,} steps "
            f"for each of {envs:,} envs. Give at least --replay_size {longest * envs}."
        )
