"""The bonus's part in a gradient step, which is the same for every learner."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.columns import column_for
from ppo_db.compute.communicator import Communicator
from ppo_db.errors import UsageError
from ppo_db.learners.common.adam import WeightGroup
from ppo_db.learners.common.gradient_step import Metrics, Minibatch
from ppo_db.models.batch import Transitions
from ppo_db.models.layers import float32

LEARNER_TARGETS = ("advantages", "game_returns", "log_probs", "returns")
"""The estimates of an on-policy learner that a bonus's loss may read."""


@contextlib.contextmanager
def explaining_missing_targets(bonus: str, advice: str) -> Iterator[None]:
    """Raises a usage error if a loss reads a target that it was not given. `advice` may hold "{target}"."""
    try:
        yield
    except KeyError as error:
        target = error.args[0]
        if target not in LEARNER_TARGETS:
            raise
        raise UsageError(f"the bonus {bonus} learns from {target}, {advice.format(target=target)}") from None


def _as_columns(terms: Metrics) -> Metrics:
    return {column_for("bonus", name): value for name, value in terms.items()}


class BonusTraining:
    """The loss, the weights and the logged terms of an agent's bonus and episodic factor. An agent may have neither."""

    def __init__(self, agent: Agent, communicator: Communicator) -> None:
        self._agent = agent
        self._bonus: Any = agent.bonus
        self._communicator = communicator
        parts = {"bonus_grad_norm": agent.bonus, "opt_episodic_grad_norm": agent.factor}
        self.groups = [
            WeightGroup(column, part.trainable_weights(), part.max_gradient_norm)
            for column, part in parts.items()
            if part is not None
        ]
        self.embeds_every_epoch = agent.bonus is not None and agent.bonus.embeds_every_epoch
        self.end_epoch = (lambda: None) if agent.bonus is None else agent.engine.compile(agent.bonus.end_epoch)
        self._terms = agent.engine.compile(self._terms_graph)

    def objective(self, batch: Transitions) -> tuple[tf.Tensor, Metrics]:
        """Returns the loss on a slice of a minibatch, and means that `summarise` turns into columns."""
        loss = self._bonus.loss(batch)
        metrics = _as_columns(loss.terms) | {"opt_db": loss.total}
        if loss.features is not None:
            # A variance cannot be averaged over slices, but these can.
            metrics["feature_means"] = tf.reduce_mean(float32(loss.features), axis=0)
            metrics["feature_square"] = tf.reduce_mean(tf.square(float32(loss.features)))
        if self._agent.factor is None:
            return loss.total, metrics
        factor_loss = self._agent.factor.loss(batch).total
        return loss.total + factor_loss, metrics | {"opt_episodic": factor_loss}

    @staticmethod
    def summarise(metrics: Metrics) -> Metrics:
        """Turns the objective's means over a whole minibatch into scalars to log."""
        metrics = dict(metrics)
        if "feature_means" in metrics:
            variance = metrics.pop("feature_square") - tf.reduce_mean(tf.square(metrics.pop("feature_means")))
            metrics["opt_feat_var"] = tf.maximum(variance, 0.0)
        return metrics

    def terms(self, minibatch: Minibatch) -> dict[str, float]:
        """Measures the terms of the bonus's loss on a minibatch, averaged over ranks."""
        terms = self._terms(minibatch)
        if not terms:
            return {}
        names = sorted(terms)
        means = self._communicator.mean(np.array([terms[name] for name in names]))
        return dict(zip(names, means.tolist(), strict=True))

    def _terms_graph(self, minibatch: Minibatch) -> Metrics:
        def slice_terms(first: tf.Tensor, size: int) -> Metrics:
            return _as_columns(self._bonus.loss(minibatch.slice(self._agent, first, size)).terms)

        return self._agent.engine.mean(slice_terms, minibatch.rows.shape[0])
