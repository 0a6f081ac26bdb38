"""The manager's decisions, each of which lasts several steps."""

from typing import Any, NamedTuple

import numpy as np


class Decisions(NamedTuple):
    """Arrays are [envs, ...] for each env's current decision, or [envs, steps, ...] for the one in force at a step."""

    observations: np.ndarray  # The raw observation when the decision was made
    directions: np.ndarray
    log_probs: np.ndarray
    values: np.ndarray
    earned: np.ndarray  # Σ γ^i · r over its k steps so far
    discounts: np.ndarray  # γ^k

    @classmethod
    def none(cls, envs: int, width: int) -> "Decisions":
        return cls(np.zeros((envs, width), np.float32), *np.zeros((5, envs)))


def in_force(carried: Decisions, made: Decisions, decides: np.ndarray, rewards: np.ndarray, gamma: float) -> Decisions:
    """Returns the decision in force at each step, with its rewards so far. `made` counts only where `decides`."""
    current, by_time = carried, []
    for time in range(rewards.shape[1]):
        is_new = decides[:, time]
        current = Decisions(*(_where(is_new, new[:, time], old) for new, old in zip(made, current, strict=True)))
        earned = current.earned + current.discounts * rewards[:, time]
        by_time.append(current := current._replace(earned=earned, discounts=gamma * current.discounts))
    return Decisions(*(np.stack(part, axis=1) for part in zip(*by_time, strict=True)))


def decision_advantages(
    decisions: Decisions, closes: np.ndarray, next_values: np.ndarray, episode_ends: np.ndarray, gae_lambda: float
) -> np.ndarray:
    """Computes GAE with a discount of γ^k, at the steps where a decision `closes`. All arrays are [envs, steps]."""
    errors = decisions.earned + decisions.discounts * next_values - decisions.values
    decay = decisions.discounts * gae_lambda * ~episode_ends
    advantages, following = np.zeros(errors.shape), np.zeros(len(errors))
    for time in reversed(range(errors.shape[1])):
        following = np.where(closes[:, time], errors[:, time] + decay[:, time] * following, following)
        advantages[:, time] = following
    return advantages * closes


def _where(rows: np.ndarray, new: np.ndarray, old: np.ndarray) -> Any:
    return np.where(rows.reshape(-1, *[1] * (new.ndim - 1)), new, old)
