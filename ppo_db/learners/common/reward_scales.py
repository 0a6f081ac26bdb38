"""The running statistics by which rewards are scaled, pooled over ranks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppo_db.compute.communicator import Communicator
from ppo_db.config.bonuses.table import bonus_parts
from ppo_db.config.run_config import Config
from ppo_db_rollouts import Moments, RewardForwardFilter

_LEAST_SCALE = 1e-30
"""A scale that forgets can sink to 0."""
GAME_REWARDS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "clip": lambda r: np.clip(r, -1, 1),
    "sign": np.sign,
    "raw": np.asarray,
    "zero": np.zeros_like,
}


def bonus_learns_from_game_rewards(config: Config) -> bool:
    """Whether the bonus's settings say that its loss reads the game's returns."""
    return any(getattr(settings, "learns_from_game_rewards", False) for _, settings in bonus_parts(config))


def bounded(rewards: np.ndarray, bound: float) -> np.ndarray:
    """Within ± `bound`, unless that is 0."""
    return np.clip(rewards, -bound, bound) if bound else rewards


class ReturnScale:
    """The spread of a forward filter's sums. A game's rewards may be rare, so their `momentum` is 1: never forget."""

    def __init__(self, forward_filter: RewardForwardFilter, momentum: float) -> None:
        self.filter = forward_filter
        self.moments = Moments.prior()
        self._momentum = momentum

    @property
    def scale(self) -> float:
        return max(float(self.moments.std), _LEAST_SCALE)

    def observe(
        self,
        rewards: np.ndarray,
        ends: np.ndarray | None,
        communicator: Communicator,
        counted: np.ndarray | None = None,
    ) -> None:
        sums = self.filter.update(rewards, ends)
        latest = communicator.pool(Moments.of(sums.ravel() if counted is None else sums[counted]))
        self.moments = self.moments.faded(self._momentum).merge(latest)

    def get_state(self) -> dict[str, Any]:
        return {"sums": self.filter.sums.copy(), "moments": list(self.moments)}

    def set_state(self, state: dict[str, Any]) -> None:
        """The filter sums of another number of envs are repeated or cut to fit."""
        self.filter.sums = np.resize(state["sums"], self.filter.sums.shape)
        self.moments = Moments(*state["moments"])


class Standardiser:
    """Centres and scales a bonus. Centred, merely staying alive earns nothing (Wan et al., 2023)."""

    def __init__(self, momentum: float) -> None:
        self._moments = Moments.prior()
        self._momentum = momentum

    def __call__(self, bonus: np.ndarray) -> np.ndarray:
        return (bonus - self._moments.mean) / (self._moments.std + 1e-8)

    def observe(self, bonus: np.ndarray, communicator: Communicator) -> None:
        latest = communicator.pool(Moments.of(bonus.ravel()))
        is_first = self._moments.samples < 1  # The prior's variance of 1 would drown a small bonus.
        self._moments = latest if is_first else self._moments.faded(self._momentum).merge(latest)

    def get_state(self) -> dict[str, Any]:
        return {"bonus_moments": list(self._moments)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._moments = Moments(*state["bonus_moments"])
