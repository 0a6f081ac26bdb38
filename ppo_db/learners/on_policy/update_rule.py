"""How an on-policy algorithm learns from one rollout. PPO, TRPO and the others each override a few methods."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import draw_seed
from ppo_db.learners.common.adam import WeightGroup
from ppo_db.learners.common.epochs import Epochs, Trained, minibatch_rows
from ppo_db.learners.common.gradient_step import Metrics, Minibatch, require_finite
from ppo_db.learners.on_policy.options import look_ahead_term
from ppo_db.learners.on_policy.targets import Targets, advantages_of
from ppo_db.maths.policy_losses import approximate_kl, policy_gradient_loss, value_loss
from ppo_db.models.batch import RolloutTensors, Transitions
from ppo_db.models.module import Module
from ppo_db.models.policies import ActorCritic, PolicyOutput, image_encoder_of
from ppo_db_rollouts.actor import Actor


class PolicyTerms(NamedTuple):
    """The inputs of a policy loss, with one value for each transition."""

    log_probs: tf.Tensor  # The log-probability of the action under the current policy
    log_ratios: tf.Tensor  # The same, minus its log-probability when it was taken
    advantages: tf.Tensor


class UpdateRule(Epochs):
    """Runs epochs of Adam steps on: policy loss + vf_coeff · value loss − ent_coeff · entropy + the bonus's loss.

    Wherever it appears, `remaining` is the annealing factor of the learning rate and clip range. It falls from 1 to 0.
    """

    minibatches_train_actor = True
    """False if `update_actor` trains the policy network, as in TRPO. Minibatches then train only critic and bonus."""
    optimisers: Any
    """Holds each of the rule's optimisers as an attribute. They are all that a checkpoint saves of the rule."""

    def __init__(self, agent: Agent, communicator: Communicator, progress: Callable[[], None]) -> None:
        assert isinstance(agent.policy, ActorCritic)
        self.policy = agent.policy
        actor_weights, critic_weights = self.policy.split_weights()
        weights = actor_weights + critic_weights if self.minibatches_train_actor else critic_weights
        group = WeightGroup("policy_grad_norm", weights, agent.config.max_grad_norm)
        super().__init__(agent, communicator, progress, [group])
        self.optimisers = Module()
        self.optimisers.adam = self.gradient_step.adam

    def __call__(self, tensors: RolloutTensors, rng: np.random.Generator, remaining: float) -> Trained:
        """Trains on one rollout, whose `tensors` carry the `Targets`."""
        actor_columns: dict[str, float] = {}
        if not self.minibatches_train_actor:
            all_rows = np.arange(tensors.actions.shape[0], dtype=np.int32)
            actor_columns = self.update_actor(Minibatch(tensors, all_rows, draw_seed(rng), np.float32(remaining)))
        steps, last = self.run(tensors, rng, remaining)

        bonus_terms = self.bonus.terms(last._replace(seed=draw_seed(rng))) if self.agent.bonus else {}
        columns = actor_columns | Trained.of(steps, bonus_terms).columns
        require_finite(columns | bonus_terms)
        return Trained(columns | {"gradient_steps": len(steps), "lr": self.config.lr * remaining}, bonus_terms)

    def actor(self) -> Actor | None:
        """Returns an `Actor` to play the envs in place of the agent's, if this rule chooses actions in its own way."""
        return None

    def update_actor(self, all_steps: Minibatch) -> dict[str, float]:
        """Trains the policy network once on the whole rollout, before the epochs. Returns the columns to log."""
        raise NotImplementedError

    def minibatches(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Shuffles single transitions, whole segments or nothing, as `--shuffle` says."""
        config = self.config
        unit = 1 if config.shuffle == "samples" else config.nsteps_per_seg
        return minibatch_rows(count, unit, config.nminibatches, None if config.shuffle == "none" else rng)

    def objective(self, batch: Transitions[Targets], remaining: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        loss, metrics = self.policy_objective(batch, remaining)
        if self.agent.bonus is None:
            return loss, metrics
        bonus_loss, bonus_metrics = self.bonus.objective(batch)
        return loss + bonus_loss, metrics | bonus_metrics

    def policy_objective(self, batch: Transitions[Targets], remaining: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        """Returns the policy, value and entropy losses as one sum, and each term under the name of its column."""
        config = self.config
        distribution, values, _ = self._run_policy(batch)
        terms = self.policy_terms(batch, distribution)
        metrics = self.policy_loss(terms, remaining)
        metrics["opt_vf"] = tf.reduce_mean(value_loss(values, batch.targets.returns))
        metrics["opt_ent"] = tf.reduce_mean(distribution.entropy())
        metrics["opt_approxkl"] = tf.reduce_mean(approximate_kl(terms.log_ratios))
        loss = metrics["opt_pg"] + config.vf_coeff * metrics["opt_vf"] - config.ent_coeff * metrics["opt_ent"]
        return loss + self._look_ahead(batch, remaining), metrics | {"opt_tot": loss}

    def policy_terms(self, batch: Transitions[Targets], distribution: Any) -> PolicyTerms:
        log_probs = distribution.log_prob(batch.actions)
        return PolicyTerms(log_probs, log_probs - batch.targets.log_probs, advantages_of(batch, self.config))

    def policy_loss(self, terms: PolicyTerms, remaining: tf.Tensor) -> Metrics:
        """Returns the mean policy loss as "opt_pg", with any other means to log. This is the plain policy gradient."""
        return {"opt_pg": tf.reduce_mean(policy_gradient_loss(terms.log_probs, terms.advantages))}

    def _look_ahead(self, batch: Transitions[Targets], remaining: tf.Tensor) -> tf.Tensor | float:
        """With `--look_ahead`, returns a term that makes the gradient about that of one step later. Otherwise 0."""

        def policy_loss() -> tf.Tensor:
            return self.policy_loss(self.policy_terms(batch, self._run_policy(batch).distribution), remaining)["opt_pg"]

        distance = self.config.look_ahead
        return 0.0 if distance is None else look_ahead_term(policy_loss, self.policy.split_weights()[0], distance)

    def _run_policy(self, batch: Transitions[Targets]) -> PolicyOutput:
        """A recurrent policy is unrolled over each segment, from the hidden state that it had at the first step."""
        observations = batch.observations.scaled_for(image_encoder_of(self.policy))
        if not self.config.recurrent:
            return self.policy(observations)
        length = self.config.nsteps_per_seg
        starts = tf.reshape(batch.targets.starts, (-1, length))
        return self.policy.unroll(observations, batch.targets.memory[::length], starts)
