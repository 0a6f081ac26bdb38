"""A whole gradient step that runs inside the caller's graph, so that one call of the graph can take many steps."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from ppo_db.compute.communicator import Communicator
from ppo_db.compute.engine import differentiate, flatten, unflatten
from ppo_db.config.run_config import Config
from ppo_db.errors import TrainingFailure
from ppo_db.learners.common.adam import Adam, WeightGroup
from ppo_db.learners.common.gradient_step import Metrics
from ppo_db.models.module import Module

_failures: list[TrainingFailure] = []
"""Keeps a failure of another rank, since TensorFlow replaces any error inside a graph with one of its own."""


@contextlib.contextmanager
def raising_rank_failures() -> Iterator[None]:
    """Raises the original error if the average over ranks fails within a graph that is called inside this block."""
    try:
        yield
    except tf.errors.OpError:
        if _failures:
            raise _failures.pop() from None
        raise


class Descent(Module):
    """Differentiates a loss with respect to some networks' weights, averages over ranks, clips, and applies Adam."""

    def __init__(self, networks: Sequence[Module], config: Config, communicator: Communicator) -> None:
        weights = {
            f"{number}/{name}": weight
            for number, network in enumerate(networks)
            for name, weight in network.named_weights().items()
            if weight.trainable
        }
        self._group = WeightGroup("grad_norm", list(weights.values()), config.max_grad_norm)
        self._communicator = communicator
        self.adam = Adam(weights, config.adam_epsilon)

    def __call__(self, objective: Callable[[], tuple[tf.Tensor, Metrics]], rate: tf.Tensor) -> Metrics:
        """Returns this rank's metrics from before the step."""
        gradients, metrics = differentiate(objective, self._group.weights)
        if self._communicator.size > 1:
            flat = tf.numpy_function(self._mean_over_ranks, [flatten(gradients)], tf.float32)
            gradients = unflatten(flat, [gradient.shape for gradient in gradients])
        self.adam.clip_and_apply(gradients, [self._group], rate)
        return metrics

    def _mean_over_ranks(self, flat: np.ndarray) -> np.ndarray:
        try:
            return self._communicator.mean(flat.copy())
        except TrainingFailure as failure:
            _failures.append(failure)
            raise
