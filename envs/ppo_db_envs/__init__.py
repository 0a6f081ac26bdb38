"""Atari games, small tasks and vector envs. Workers import only this package, which needs no TensorFlow or MPI."""

from ppo_db_envs.atari.env import AtariEnv
from ppo_db_envs.atari.options import AtariOptions
from ppo_db_envs.errors import EnvFailure, UnusableEnv
from ppo_db_envs.tasks import TASKS
from ppo_db_envs.teams.joint import JointEnv
from ppo_db_envs.vector.base import InProcessVecEnv, VecEnv
from ppo_db_envs.vector.shmem import ShmemVecEnv

__all__ = [
    "TASKS",
    "AtariEnv",
    "AtariOptions",
    "EnvFailure",
    "InProcessVecEnv",
    "JointEnv",
    "ShmemVecEnv",
    "UnusableEnv",
    "VecEnv",
]
