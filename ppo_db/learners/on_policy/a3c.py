"""Asynchronous advantage actor-critic (Mnih et al., 2016). Its workers run in a fixed order, so runs are repeatable."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.adam import Adam
from ppo_db.learners.on_policy.update_rule import UpdateRule


class DelayedAdam(Adam):
    """Applies each gradient `delay` steps after it was given. Until then it applies zeros."""

    def __init__(self, weights: dict[str, tf.Variable], epsilon: float, delay: int) -> None:
        super().__init__(weights, epsilon)
        self.waiting = {
            name: tf.Variable(tf.zeros((delay, *weight.shape)), trainable=False) for name, weight in weights.items()
        }

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
        due = []
        for waiting, gradient in zip(self.waiting.values(), gradients, strict=True):
            queue = tf.concat([waiting, gradient[None]], axis=0)
            due.append(queue[0])
            waiting.assign(queue[1:])
        super().apply(due, rate)


class A3c(UpdateRule):
    """Each update stands for one worker, which plays and computes a gradient with the current weights.

    That gradient is stale when it is applied, since each of the other workers applies its own first.
    """

    def __init__(self, agent: Agent, communicator: Communicator, progress: Callable[[], None]) -> None:
        super().__init__(agent, communicator, progress)
        delay = self.config.algo_settings["a3c_workers"] - 1
        adam = DelayedAdam(self.gradient_step.weights, self.config.adam_epsilon, delay)
        self.optimisers.adam = self.gradient_step.adam = adam
