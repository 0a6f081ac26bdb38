"""Measures observations under random play. The networks' inputs are scaled by these statistics."""

import cv2
import numpy as np

from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.spec import ActionSpec, EnvSpec
from ppo_db_envs.teams.layout import TeamLayout
from ppo_db_envs.vector.base import InProcessVecEnv


def random_actions(spec: ActionSpec, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Draws uniform actions, legal or not. Play in an env goes through `random_noise` and `random_choice`."""
    if spec.choices:
        return rng.integers(spec.choices, size=(*shape, *spec.shape), dtype=np.int32)
    if spec.is_discrete:
        return rng.integers(spec.size, size=shape, dtype=np.int32)
    return rng.uniform(*spec.usual_range(), (*shape, spec.size)).astype(np.float32)


def random_noise(spec: ActionSpec, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Draws what `random_choice` needs: the actions themselves or, with a mask, a rank for each option."""
    return 1 + rng.random((*shape, spec.size), np.float32) if spec.mask else random_actions(spec, rng, shape)


def random_choice(spec: ActionSpec, observations: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Chooses uniformly among the actions that are legal at these observations."""
    if not spec.mask:
        return noise
    by_choice = np.split(noise * observations[..., spec.mask], spec.first_options[1:], axis=-1)
    actions = np.stack([ranks.argmax(axis=-1) for ranks in by_choice], axis=-1)
    return actions.reshape((*noise.shape[:-1], *spec.shape)).astype(spec.dtype)


class Survey:
    """Random play in one env. This is a class so that a `WorkerProcess` can run it."""

    def __init__(self, factory: EnvFactory, spec: EnvSpec | None = None) -> None:
        self._factory = factory
        self._spec = spec

    def run(self, steps: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the mean and variance of each observation element over a reset and `steps` steps.

        The elements of a team's agent count only while that agent is present.
        """
        with InProcessVecEnv(self._factory, 1, spec=self._spec) as env:
            shape = env.spec.observation.shape
            observation = env.reset([seed]).reshape(1, -1)  # A view, which each step refreshes.
            team = TeamLayout(env.spec.members) if env.spec.members else None
            total, squares, absences = np.zeros((3, *observation.shape))
            for noise in (None, *random_noise(env.spec.action, np.random.default_rng([seed, 1]), (steps, 1))):
                if noise is not None:
                    env.step(random_choice(env.spec.action, observation, noise))
                seen = observation
                if team:
                    is_shown = team.is_shown(observation)
                    seen, absences = observation * is_shown, absences + 1 - is_shown
                cv2.accumulate(seen, total)
                cv2.accumulateSquare(seen, squares)
        counts = np.maximum(steps + 1 - absences, 1)
        mean = total / counts
        return mean.reshape(shape), np.maximum(squares / counts - mean**2, 0).reshape(shape)
