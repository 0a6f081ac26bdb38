"""The upper envelope of returns: a value network that is trained to stay just above them."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.engine import rows_of
from ppo_db.learners.common.descent import Descent
from ppo_db.learners.common.gradient_step import Metrics
from ppo_db.maths.imitation_losses import envelope_loss
from ppo_db.models.towers import Tower

_RATE, _BATCH_SIZE, _VALIDATED_SHARE = 3e-3, 256, 0.2
_STEPS_BETWEEN_VALIDATIONS, _PATIENCE, _MOST_VALIDATIONS = 200, 4, 50
_STEPS_BETWEEN_REPORTS = 20


class Envelope:
    """Fits the envelope. `observations` returns the scaled observations of a dataset's rows, inside a graph."""

    def __init__(self, agent: Agent, observations: Callable[[tf.Tensor], tf.Tensor], decay: float = 0.02) -> None:
        config = agent.config.model_copy(update={"max_grad_norm": 0.0})
        self._network = Tower(config, agent.spec, agent.layers("envelope"), 1)
        self._descent = Descent([self._network], config, Communicator())
        self._engine = agent.engine
        self._observations = observations
        self._decay = decay
        self._centre, self._spread = 0.0, 1.0
        self._values = agent.engine.compile(self._values_graph)

    def fit(
        self,
        rows: np.ndarray,
        returns: np.ndarray,
        weight: float,
        rng: np.random.Generator,
        keep_up: Callable[[], None],
    ) -> None:
        """Trains until the held-out loss stops falling, and then restores the best weights. Call it only once."""
        self._centre, self._spread = float(returns.mean()), float(returns.std())
        rows, returns = rows.astype(np.int32), returns.astype(np.float32)
        order = rng.permutation(len(rows))
        others = order[order != returns.argmax()]  # The highest return must be trained on.
        validated = others[: int(_VALIDATED_SHARE * len(rows))]
        trained = np.setdiff1d(order, validated)
        validated = validated if validated.size else trained

        def descend_graph(batch: tf.Tensor, targets: tf.Tensor) -> Metrics:
            return self._descent(lambda: (self._loss(batch, targets, weight), {}), _RATE)

        descend = self._engine.compile(descend_graph)
        lowest, best, waited = math.inf, self._network.get_state(), 0
        for _ in range(_MOST_VALIDATIONS):
            for number, places in enumerate(rng.choice(trained, (_STEPS_BETWEEN_VALIDATIONS, _BATCH_SIZE))):
                if number % _STEPS_BETWEEN_REPORTS == 0:
                    keep_up()
                descend(rows[places], returns[places])
            loss = np.mean(envelope_loss(self.values(rows[validated]), returns[validated], weight))
            if loss < lowest:
                lowest, best, waited = loss, self._network.get_state(), 0
            else:
                waited += 1
            if waited == _PATIENCE:
                break
        self._network.set_state(best)

    def values(self, rows: np.ndarray) -> np.ndarray:
        return self._values(rows.astype(np.int32)).numpy()

    def _predict(self, rows: tf.Tensor) -> tf.Tensor:
        return self._centre + self._spread * self._network(self._observations(rows))[:, 0]

    def _loss(self, rows: tf.Tensor, returns: tf.Tensor, weight: float) -> tf.Tensor:
        size = sum(map(tf.nn.l2_loss, self._network.trainable_weights()))
        return tf.reduce_mean(envelope_loss(self._predict(rows), returns, weight)) + self._decay * size

    def _values_graph(self, rows: tf.Tensor) -> tf.Tensor:
        return self._engine.map(lambda first, size: self._predict(rows_of(rows, first, size)), rows.shape[0])
