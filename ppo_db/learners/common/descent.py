"""A whole gradient step as ops of the graph that is being traced, so that one graph can take many."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from ppo_db.compute.communicator import Communicator
from ppo_db.compute.engine import differentiate, flatten, unflatten
from ppo_db.config.run_config import Config
from ppo_db.errors import TrainingFailure
from ppo_db.learners.common.adam import Adam
from ppo_db.learners.common.gradient_step import Metrics
from ppo_db.models.module import Module

_failures: list[TrainingFailure] = []
"""TensorFlow would replace an error from inside a graph by one of its own."""


@contextlib.contextmanager
def raising_rank_failures() -> Iterator[None]:
    """Goes around the call of a graph that holds a `Descent`."""
    try:
        yield
    except tf.errors.OpError:
        if _failures:
            raise _failures.pop() from None
        raise


class Descent(Module):
    """Differentiates a loss by the weights of some networks, averages over ranks, clips, and applies Adam."""

    def __init__(self, networks: Sequence[Module], config: Config, communicator: Communicator) -> None:
        self._weights = {
            f"{number}/{name}": weight
            for number, network in enumerate(networks)
            for name, weight in network.named_weights().items()
            if weight.trainable
        }
        self._max_norm = config.max_grad_norm
        self._communicator = communicator
        self.adam = Adam(self._weights, config.adam_epsilon)

    def __call__(self, objective: Callable[[], tuple[tf.Tensor, Metrics]], rate: tf.Tensor) -> Metrics:
        """Returns this rank's metrics from before the step."""
        gradients, metrics = differentiate(objective, list(self._weights.values()))
        if self._communicator.size > 1:
            flat = tf.numpy_function(self._mean_over_ranks, [flatten(gradients)], tf.float32)
            gradients = unflatten(flat, [gradient.shape for gradient in gradients])
        if self._max_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_norm)
        self.adam.apply(gradients, rate)
        return metrics

    def _mean_over_ranks(self, flat: np.ndarray) -> np.ndarray:
        try:
            return self._communicator.mean(flat.copy())
        except TrainingFailure as failure:
            _failures.append(failure)
            raise
