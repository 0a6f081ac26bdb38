"""The interface through which a policy chooses actions, and two simple actors."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ppo_db_envs.spec import ActionSpec
from ppo_db_envs.survey import random_choice, random_noise


class Decision(NamedTuple):
    """What an actor returns for a batch of observations."""

    actions: np.ndarray  # [env, ...]
    log_probs: np.ndarray  # [env]
    values: np.ndarray  # [env, value heads]
    memory: np.ndarray  # [env, memory_width], a recurrent policy's hidden state after this step
    notes: np.ndarray | None = None  # [env, note_width], extra numbers that some learners need about the step


class Actor(Protocol):
    """Chooses actions. `decide` is a pure function: `draw_noise` draws its random numbers, the `noise`, beforehand."""

    value_heads: int
    memory_width: int
    note_width: int

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...], /) -> np.ndarray: ...

    def decide(self, observations: np.ndarray, memory: np.ndarray, noise: np.ndarray) -> Decision: ...


class WithNoise:
    """Wraps an actor and replaces its `draw_noise`, for example to follow an ε schedule."""

    def __init__(self, actor: Actor, draw_noise: Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]) -> None:
        self.draw_noise = draw_noise
        self.decide = actor.decide
        self.value_heads, self.memory_width, self.note_width = actor.value_heads, actor.memory_width, actor.note_width


class UniformActor:
    note_width = 0

    def __init__(self, spec: ActionSpec, value_heads: int = 1, memory_width: int = 0) -> None:
        self._spec = spec
        self.memory_width = memory_width
        self.value_heads = value_heads

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return random_noise(self._spec, rng, shape)

    def decide(self, observations: np.ndarray, memory: np.ndarray, noise: np.ndarray) -> Decision:
        count = len(observations)
        values = np.zeros((count, self.value_heads), np.float32)
        return Decision(random_choice(self._spec, observations, noise), np.zeros(count, np.float32), values, memory)
