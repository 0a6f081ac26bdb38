"""What the collector needs from a policy."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ppo_db_envs.spec import ActionSpec
from ppo_db_envs.survey import random_actions


class Decision(NamedTuple):
    actions: np.ndarray  # [env, ...]
    log_probs: np.ndarray  # [env]
    values: np.ndarray  # [env, value heads]
    memory: np.ndarray  # [env, width]


class NotedDecision(Decision):
    """That of an actor with a `note_width`. A class and not a field, so that a decision still unpacks into four."""

    notes: np.ndarray  # [env, width], whatever else its learner must know of the step


class Actor(Protocol):
    """Acts as a pure function. All randomness comes in as noise, which `draw_noise` makes ahead of time."""

    value_heads: int
    memory_width: int

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray: ...

    def decide(self, observations: np.ndarray, memory: np.ndarray, noise: np.ndarray) -> Decision: ...


class WithNoise:
    """Another actor, which explores by another schedule."""

    def __init__(self, actor: Actor, draw_noise: Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]) -> None:
        self._actor = actor
        self._draw_noise = draw_noise
        self.value_heads, self.memory_width = actor.value_heads, actor.memory_width

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self._draw_noise(rng, shape)

    def decide(self, observations: np.ndarray, memory: np.ndarray, noise: np.ndarray) -> Decision:
        return self._actor.decide(observations, memory, noise)


class UniformActor:
    """Plays uniformly at random."""

    memory_width = 0

    def __init__(self, spec: ActionSpec, value_heads: int = 1, memory_width: int = 0) -> None:
        self._spec = spec
        self.memory_width = memory_width or self.memory_width
        self.value_heads = value_heads

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return random_actions(self._spec, rng, shape)

    def decide(self, observations: np.ndarray, memory: np.ndarray, noise: np.ndarray) -> Decision:
        count = len(observations)
        values = np.zeros((count, self.value_heads), np.float32)
        return Decision(noise, np.zeros(count, np.float32), values, memory)
