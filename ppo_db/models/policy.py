"""What acting, evaluating and recording need of a policy. What training needs is between a learner and its policy."""

import abc

import numpy as np
import tensorflow as tf

from ppo_db.models.module import Module


class Policy(Module, abc.ABC):
    """Chooses actions, as a pure function of observation, memory and noise."""

    value_heads = 0
    memory_width = 0
    """Numbers that it carries from step to step, such as a GRU's state. They are 0 at an episode's start."""
    note_width = 0
    """Numbers that it notes of each step for its learner, as a fifth result of `decide`."""

    def inputs(self, raw: tf.Tensor, scaled: tf.Tensor) -> tf.Tensor:
        """What it takes of a batch of observations."""
        return scaled

    @abc.abstractmethod
    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """The randomness of `shape` decisions: float32 [*shape, ...]. Zeros must give the greedy action."""

    @abc.abstractmethod
    def decide(self, observations: tf.Tensor, memory: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """From scaled observations [B, ...] to the parts of a `Decision`: actions, log_probs, values and memory."""
