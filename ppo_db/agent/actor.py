"""Runs a TensorFlow policy for the rollout collector, which knows only NumPy."""

import dataclasses
from collections.abc import Callable
from typing import NoReturn

import numpy as np
import tensorflow as tf

from ppo_db.compute.engine import Engine, rows_of
from ppo_db.models.policy import Policy
from ppo_db.models.scaling import Scaling
from ppo_db.storage.model import NoPolicy
from ppo_db_rollouts.actor import Decision

_LARGEST_ACTING_SLICE = 64
_LARGEST_SMALL_BATCH = 16
"""Up to this many images, one core is faster than two, since each core has to read all the weights."""


class NoActor:
    """The `Actor` of a search, which refuses to act."""

    value_heads, memory_width, note_width = 1, 0, 0

    def decide(self, *_: object, **__: object) -> NoReturn:
        raise NoPolicy

    def draw_noise(self, *_: object) -> NoReturn:
        raise NoPolicy


class PolicyActor:
    """An `Actor` that scales raw observations and lets a policy choose the actions."""

    def __init__(self, policy: Policy, scaling: Scaling, engine: Engine) -> None:
        self._policy = policy
        self._scaling = scaling
        self.value_heads = policy.value_heads
        self.memory_width = policy.memory_width
        self.note_width = policy.note_width

        # Only a large batch of images on a CPU is enough work to share between threads.
        for_small = for_large = dataclasses.replace(engine, lanes=1)
        if engine.fewest_slices > 1:
            for_small = dataclasses.replace(for_small, fewest_slices=1, direct_calls=True)
            for_large = dataclasses.replace(engine, slice_size=_LARGEST_ACTING_SLICE)
        self._small_batch_graph = self._compile(for_small)
        self._large_batch_graph = self._compile(for_large)

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self._policy.draw_noise(rng, shape)

    def decide(self, observations: np.ndarray, memory: np.ndarray, noise: np.ndarray) -> Decision:
        graph = self._small_batch_graph if len(observations) <= _LARGEST_SMALL_BATCH else self._large_batch_graph
        return Decision(*(result.numpy() for result in graph(observations, memory, noise)))

    def _compile(self, engine: Engine) -> Callable[..., tuple[tf.Tensor, ...]]:
        def decide_graph(*batch: tf.Tensor) -> tuple[tf.Tensor, ...]:
            def decide_slice(first: tf.Tensor, size: int) -> tuple[tf.Tensor, ...]:
                observations, memory, noise = (rows_of(tensor, first, size) for tensor in batch)
                inputs = self._policy.inputs(observations, self._scaling(observations))
                return self._policy.decide(inputs, memory, noise)

            return engine.map(decide_slice, batch[0].shape[0])

        return engine.compile(decide_graph)
