"""The bonus's part in a gradient step, which is the same for every learner."""

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.bonuses.base import Bonus
from ppo_db.columns import column_for
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.gradient_step import Metrics, Minibatch, WeightGroup
from ppo_db.models.batch import Transitions
from ppo_db.models.layers import float32


def _as_columns(terms: Metrics) -> Metrics:
    return {column_for("bonus", name): value for name, value in terms.items()}


class BonusTraining:
    """The loss, weights and logged terms of an agent's bonus, and of its episodic factor."""

    def __init__(self, agent: Agent, bonus: Bonus, communicator: Communicator) -> None:
        self._agent = agent
        self._bonus = bonus
        self._communicator = communicator
        self.groups = [WeightGroup("bonus_grad_norm", bonus.trainable_weights(), bonus.max_gradient_norm)]
        if (factor := agent.factor) is not None:
            self.groups.append(
                WeightGroup("opt_episodic_grad_norm", factor.trainable_weights(), factor.max_gradient_norm)
            )
        self.embeds_every_epoch = bonus.embeds_every_epoch
        self.end_epoch = agent.engine.compile(bonus.end_epoch)
        self._terms = agent.engine.compile(self._terms_graph)

    def objective(self, batch: Transitions) -> tuple[tf.Tensor, Metrics]:
        """The bonus's loss on a slice of a minibatch, and means that `summarise` turns into columns."""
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
        """Scalars, from the means of the objective's metrics over a whole minibatch."""
        metrics = dict(metrics)
        if "feature_means" in metrics:
            variance = metrics.pop("feature_square") - tf.reduce_mean(tf.square(metrics.pop("feature_means")))
            metrics["opt_feat_var"] = tf.maximum(variance, 0.0)
        return metrics

    def terms(self, minibatch: Minibatch) -> dict[str, float]:
        """The bonus's own columns, averaged over ranks."""
        terms = self._terms(minibatch)
        if not terms:
            return {}
        names = sorted(terms)
        means = self._communicator.mean(np.array([terms[name] for name in names]))
        return dict(zip(names, means.tolist(), strict=True))

    def _terms_graph(self, minibatch: Minibatch) -> Metrics:
        def of_slice(first: tf.Tensor, size: int) -> Metrics:
            return _as_columns(self._bonus.loss(minibatch.slice(self._agent, first, size)).terms)

        return self._agent.engine.mean(of_slice, minibatch.rows.shape[0])
