"""Measures observations under random play. The networks' inputs are scaled by these statistics."""

import cv2
import numpy as np

from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.spec import ActionSpec, EnvSpec
from ppo_db_envs.vector.base import InProcessVecEnv


def random_actions(spec: ActionSpec, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Draws uniform actions. All random play goes through this function."""
    if spec.choices:
        return rng.integers(spec.choices, size=(*shape, *spec.shape), dtype=np.int32)
    if spec.is_discrete:
        return rng.integers(spec.size, size=shape, dtype=np.int32)
    return rng.uniform(*spec.usual_range(), (*shape, spec.size)).astype(np.float32)


class Survey:
    """Random play in one env. This is a class so that a `WorkerProcess` can run it."""

    def __init__(self, factory: EnvFactory, spec: EnvSpec | None = None) -> None:
        self._factory = factory
        self._spec = spec

    def run(self, steps: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the mean and variance of each observation element over a reset and `steps` steps."""
        with InProcessVecEnv(self._factory, 1, spec=self._spec) as env:
            shape = env.spec.observation.shape
            observation = env.reset([seed]).reshape(1, -1)  # A view, which each step refreshes.
            total = observation.astype(np.float64)
            squares = total**2
            for action in random_actions(env.spec.action, np.random.default_rng([seed, 1]), (steps, 1)):
                env.step(action)
                cv2.accumulate(observation, total)
                cv2.accumulateSquare(observation, squares)
        mean = total / (steps + 1)
        return mean.reshape(shape), np.maximum(squares / (steps + 1) - mean**2, 0).reshape(shape)
