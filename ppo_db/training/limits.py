"""Refuses a run that cannot fit in memory."""

import math

from ppo_db.config.bonus_settings import bonus_parts
from ppo_db.config.memory_settings import MemorySettings
from ppo_db.config.schema import Config
from ppo_db.errors import UsageError
from ppo_db.runtime.machine import Placement, memory_limit
from ppo_db_envs.buffers import StepBuffers
from ppo_db_envs.spec import EnvSpec

# Measured on Breakout, and rounded down: only a run that surely cannot fit is refused.
_LEARNER, _WORKER, _EMULATOR, _BESIDE_FRAME = 600e6, 40e6, 0.5e6, 100
_MEMORIES = "the bonus's memory"


def memory_needs(config: Config, spec: EnvSpec, envs: int, workers: int) -> dict[str, float]:
    """Bytes that one rank needs, by purpose."""
    frame = math.prod(spec.observation.frame.shape) * spec.observation.dtype.itemsize
    emulator = _EMULATOR if config.env_kind == "atari" else 0
    remembering = [settings for _, settings in bonus_parts(config) if isinstance(settings, MemorySettings)]
    # A snapshot holds a second copy.
    remembered = sum(2 * settings.memory_bytes(spec, envs) for settings in remembering)
    return {
        **({_MEMORIES: remembered} if remembering else {}),
        "the rollout": envs * (config.rollout_steps + spec.observation.frame_stack) * (frame + _BESIDE_FRAME),
        "the envs": workers * _WORKER + envs * (emulator + StepBuffers.size(spec, 1)),
        "the learner": _LEARNER,
    }


def check_memory(config: Config, spec: EnvSpec, envs: int, workers: int, placement: Placement) -> None:
    needs = {name: size * placement.local_ranks for name, size in memory_needs(config, spec, envs, workers).items()}
    if sum(needs.values()) > memory_limit():
        sizes = ", ".join(f"{size / 1e9:,.1f} GB for {name}" for name, size in needs.items())
        fix = "Lower --envs_per_process or --nsteps_per_seg."
        if max(needs, key=needs.__getitem__) == _MEMORIES:
            fix = "Lower the bonus's --episodic_memory, --lifelong_memory, --count_capacity or --key_width."
        raise UsageError(
            f"{placement.local_ranks} × {envs} envs × {config.rollout_steps} steps need more memory than this node's "
            f"{memory_limit() / 1e9:.1f} GB: {sizes}. {fix}"
        )
