"""The interface of a policy for acting, evaluating and recording. Each learner may need more of its own policy."""

import abc

import numpy as np
import tensorflow as tf

from ppo_db.models.module import Module


class Policy(Module, abc.ABC):
    """Chooses actions, as a pure function of observation, memory and noise."""

    value_heads = 0
    memory_width = 0
    """How many numbers the policy carries between steps, such as a GRU's state. They are 0 at an episode's start."""
    note_width = 0
    """How many extra numbers the policy records of each step for its learner, as a fifth result of `decide`."""

    def inputs(self, raw: tf.Tensor, scaled: tf.Tensor) -> tf.Tensor:
        """Chooses the input of `decide` from a batch of observations, which is given both raw and scaled."""
        return scaled

    @abc.abstractmethod
    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Draws the noise for an array of decisions: float32 [*shape, ...]. Zeros must give the greedy action."""

    @abc.abstractmethod
    def decide(self, observations: tf.Tensor, memory: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Maps scaled observations [B, ...] to the parts of a `Decision`: actions, log_probs, values and memory."""


def no_policy(*_: object) -> Module:
    """Stands in for the policy of a search, which has none."""
    return Module()
