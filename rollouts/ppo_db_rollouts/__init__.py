"""Collects experience and turns it into advantages, in NumPy. Arrays are [env, time, ...], also written [N, T, ...]."""

from ppo_db_rollouts.advantages import generalized_advantages
from ppo_db_rollouts.collector import Rollout
from ppo_db_rollouts.forward_filter import RewardForwardFilter
from ppo_db_rollouts.moments import Moments
from ppo_db_rollouts.trajectory import Trajectory

__all__ = ["Moments", "RewardForwardFilter", "Rollout", "Trajectory", "generalized_advantages"]
