"""Generalised advantage estimation."""

import numpy as np


def generalized_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    gamma: float,
    gae_lambda: float,
    ends: np.ndarray | None = None,
    end_values: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Computes GAE(γ, λ) advantages [env, T] from rewards [env, T] and values [env, T + 1].

    A step that `ends` marks is followed by `end_values`, and not by the next step. Those values are 0 unless a
    time-out is bootstrapped. Without `ends`, each env's play counts as one endless episode.
    """
    ends = np.zeros(rewards.shape, bool) if ends is None else ends
    errors = rewards + gamma * np.where(ends, end_values, values[:, 1:]) - values[:, :-1]
    decay = gamma * gae_lambda * ~ends
    advantages = np.empty(rewards.shape)
    following = np.zeros(len(rewards))
    for time in reversed(range(rewards.shape[1])):
        following = advantages[:, time] = errors[:, time] + decay[:, time] * following
    return advantages
