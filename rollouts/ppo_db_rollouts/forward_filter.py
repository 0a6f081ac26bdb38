"""The discounted sum of past rewards, whose spread sets the reward scale."""

import numpy as np


class RewardForwardFilter:
    """F ← γF + r, along time in each env. `sums` carries over from one rollout to the next."""

    def __init__(self, gamma: float, num_envs: int) -> None:
        self.gamma = gamma
        self.sums = np.zeros(num_envs)

    def update(self, rewards: np.ndarray, ends: np.ndarray | None = None) -> np.ndarray:
        """Returns F after every step, [env, time]. F restarts at 0 only after the steps that `ends` marks."""
        filtered = np.empty(rewards.shape)
        for time in range(rewards.shape[1]):
            self.sums = filtered[:, time] = self.gamma * self.sums + rewards[:, time]
            if ends is not None:
                self.sums = np.where(ends[:, time], 0.0, self.sums)
        return filtered
