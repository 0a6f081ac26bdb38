"""What a gradient step minimises: policy loss + value loss − entropy + the bonus's loss."""

from typing import NamedTuple

import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.learning.losses import approximate_kl, clipped_surrogate, value_loss
from ppo_db.models.batch import RolloutTensors, Transitions
from ppo_db.models.layers import float32
from ppo_db.models.policies import PolicyOutput
from ppo_db.runtime.engine import rows_of

Metrics = dict[str, tf.Tensor]

ADVANTAGE_EPSILON = 1e-7


class Minibatch(NamedTuple):
    tensors: RolloutTensors
    rows: tf.Tensor  # [B] transitions of the rollout
    seed: tf.Tensor  # of this gradient step's noise
    remaining: tf.Tensor  # the share of the learning rate and clip range that annealing has left

    def slice(self, agent: Agent, first: tf.Tensor, size: int) -> Transitions:
        source = agent.source(self.tensors, self.seed)
        return Transitions(source, rows_of(self.rows, first, size), Transitions(source, self.rows), first)


def run_policy(agent: Agent, batch: Transitions) -> PolicyOutput:
    if not agent.config.recurrent:
        return agent.policy(batch.observations.scaled)
    length = agent.config.nsteps_per_seg
    starts = tf.reshape(batch["starts"], (-1, length))
    return agent.policy.unroll(batch.observations.scaled, batch["memory"][::length], starts)


def advantages_of(agent: Agent, batch: Transitions) -> tf.Tensor:
    if not (agent.config.norm_adv and agent.config.adv_scope == "minibatch"):
        return batch["advantages"]
    mean, variance = tf.nn.moments(batch.minibatch["advantages"], axes=0)
    return (batch["advantages"] - mean) / (tf.sqrt(variance) + ADVANTAGE_EPSILON)


def policy_objective(agent: Agent, batch: Transitions, remaining: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
    config = agent.config
    distribution, values, _ = run_policy(agent, batch)
    log_probs = distribution.log_prob(batch["actions"])
    log_ratio, advantages = log_probs - batch["log_probs"], advantages_of(agent, batch)
    if config.algo == "ppo":
        metrics = clipped_surrogate(log_ratio, advantages, config.clip_range * remaining)
    else:
        metrics = {"opt_pg": -tf.reduce_mean(advantages * log_probs)}
    metrics["opt_vf"] = value_loss(values, batch["returns"])
    metrics["opt_ent"] = tf.reduce_mean(distribution.entropy())
    metrics["opt_approxkl"] = approximate_kl(log_ratio)
    loss = metrics["opt_pg"] + config.vf_coeff * metrics["opt_vf"] - config.ent_coeff * metrics["opt_ent"]
    return loss, metrics | {"opt_tot": loss}


def joint_objective(agent: Agent, batch: Transitions, remaining: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
    loss, metrics = policy_objective(agent, batch, remaining)
    if agent.bonus is None:
        return loss, metrics
    bonus = agent.bonus.loss(batch)
    metrics |= bonus.terms | {"opt_db": bonus.total}
    if bonus.features is not None:
        # A variance cannot be averaged over slices, but these can. `summarise` puts them together.
        metrics["feature_means"] = tf.reduce_mean(float32(bonus.features), axis=0)
        metrics["feature_square"] = tf.reduce_mean(tf.square(float32(bonus.features)))
    return loss + bonus.total, metrics


def summarise(metrics: Metrics) -> Metrics:
    """Scalars, from the means of an objective's metrics over a whole minibatch."""
    metrics = dict(metrics)
    if "feature_means" in metrics:
        variance = metrics.pop("feature_square") - tf.reduce_mean(tf.square(metrics.pop("feature_means")))
        metrics["opt_feat_var"] = tf.maximum(variance, 0.0)
    return metrics
