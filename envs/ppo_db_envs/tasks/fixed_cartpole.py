"""CartPole whose episodes never end early. Any positive bonus solves the usual one, by paying for survival."""

from typing import Any

import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv


class FixedCartPole(CartPoleEnv):
    """Once the pole has fallen or the cart has left, everything stands still and pays nothing until the time limit."""

    _has_failed = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        self._has_failed = False
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._has_failed:
            return np.array(self.state, np.float32), 0.0, False, False, {}
        observation, reward, self._has_failed, _, info = super().step(action)
        return observation, reward, False, False, info
