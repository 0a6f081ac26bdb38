"""Mixes the bonus with the game reward, and scales rewards by running statistics that are pooled over ranks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppo_db.compute.communicator import Communicator
from ppo_db.config.bonuses.table import bonus_parts
from ppo_db.config.run_config import Config
from ppo_db_rollouts import Moments, RewardForwardFilter, Trajectory

_SMALLEST_SCALE = 1e-30
"""Prevents a division by zero, since a standard deviation that forgets old rewards can decay to 0."""
GAME_REWARDS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "clip": lambda rewards: np.clip(rewards, -1, 1),
    "sign": np.sign,
    "raw": np.asarray,
    "zero": np.zeros_like,
}
"""What each value of `--game_reward` does to the game's rewards."""


def bonus_learns_from_game_rewards(config: Config) -> bool:
    """Whether the bonus's settings say that its loss reads the game's returns."""
    return any(getattr(settings, "learns_from_game_rewards", False) for _, settings in bonus_parts(config))


def _clipped(rewards: np.ndarray, bound: float) -> np.ndarray:
    return np.clip(rewards, -bound, bound) if bound else rewards


class RewardMixer:
    """Computes int_coeff · bonus + ext_coeff · game reward.

    With `standardise_bonus`, the bonus is first centred and scaled, so that merely staying alive earns nothing
    (Wan et al., 2023). It is then clipped to ± `bound`, unless that is 0.
    """

    def __init__(self, config: Config, communicator: Communicator, momentum: float, bound: float = 0.0) -> None:
        self._config = config
        self._communicator = communicator
        self._momentum = momentum
        self._bound = bound
        self._moments = Moments.prior()

    def observe(self, trajectory: Trajectory, bonus: np.ndarray) -> None:
        """Updates the bonus's running mean and variance with a new rollout."""
        if not self._config.standardise_bonus:
            return
        latest = self._communicator.pool(Moments.of(trajectory.valid_steps(bonus)))
        is_first = self._moments.samples < 1  # The prior is dropped, since its variance of 1 would swamp a small bonus.
        self._moments = latest if is_first else self._moments.faded(self._momentum).merge(latest)

    def bonus_reward(self, bonus: np.ndarray) -> np.ndarray:
        if not self._config.standardise_bonus:
            return bonus
        return _clipped((bonus - self._moments.mean) / (self._moments.std + 1e-8), self._bound)

    def mixed(self, game_rewards: np.ndarray, bonus: np.ndarray) -> np.ndarray:
        config = self._config
        game_rewards = GAME_REWARDS[config.game_reward](game_rewards)
        return config.int_coeff * self.bonus_reward(bonus) + config.ext_coeff * game_rewards

    def get_state(self) -> dict[str, Any]:
        return {"bonus_moments": list(self._moments)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._moments = Moments(*state["bonus_moments"])


class RewardScaler:
    """Divides rewards by the running standard deviation of their discounted sums, and clips them to `reward_bound`.

    Each rollout multiplies the weight of the older statistics by `momentum`. Game rewards may be rare, so callers give
    them a momentum of 1, which forgets nothing. A scaler that is not `enabled` leaves rewards as they are.
    """

    def __init__(
        self, config: Config, communicator: Communicator, sums: RewardForwardFilter, momentum: float, enabled: bool
    ) -> None:
        self._config = config
        self._communicator = communicator
        self._filter = sums
        self._momentum = momentum
        self._enabled = enabled
        self._moments = Moments.prior()

    @property
    def scale(self) -> float:
        return max(float(self._moments.std), _SMALLEST_SCALE) if self._enabled else 1.0

    def observe(self, trajectory: Trajectory, rewards: np.ndarray, episodic: bool = True) -> None:
        """Updates the scale with a new rollout. With `reset_filter`, `episodic` sums restart after each episode."""
        if not self._enabled:
            return
        sums = self._filter.update(rewards, trajectory.ends if episodic and self._config.reset_filter else None)
        latest = self._communicator.pool(Moments.of(trajectory.valid_steps(sums)))
        self._moments = self._moments.faded(self._momentum).merge(latest)

    def scaled(self, rewards: np.ndarray) -> np.ndarray:
        return _clipped(rewards / self.scale, self._config.reward_bound) if self._enabled else rewards

    def columns(self, mean_reward: float) -> dict[str, float]:
        return {"DB_rew": mean_reward, "DB_rew_norm": mean_reward / self.scale, "reward_scale": self.scale}

    def get_state(self) -> dict[str, Any]:
        return {"sums": self._filter.sums.copy(), "moments": list(self._moments)}

    def set_state(self, state: dict[str, Any]) -> None:
        """If the state comes from another number of envs, its sums are repeated or cut to fit."""
        self._filter.sums = np.resize(state["sums"], self._filter.sums.shape)
        self._moments = Moments(*state["moments"])
