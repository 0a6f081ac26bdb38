"""The gradient steps that one rollout pays for. Each algorithm's file says how its rule differs from this one."""

from collections.abc import Callable
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import draw_seed
from ppo_db.learners.common.adam import Adam
from ppo_db.learners.common.bonus_training import BonusTraining
from ppo_db.learners.common.gradient_step import GradientStep, Metrics, Minibatch, WeightGroup, require_finite
from ppo_db.learners.on_policy.options import look_ahead_term
from ppo_db.learners.on_policy.targets import Targets, advantages_of
from ppo_db.maths.policy_losses import approximate_kl, policy_gradient_loss, value_loss
from ppo_db.models.batch import RolloutTensors, Transitions
from ppo_db.models.policies import ActorCritic, PolicyOutput, image_encoder_of
from ppo_db_rollouts.actor import Actor


class Trained(NamedTuple):
    columns: dict[str, float]  # Means over the gradient steps
    bonus_terms: dict[str, float]  # The bonus's own columns, as they are at the end


class PolicyTerms(NamedTuple):
    """What a policy loss is made of, [B] each."""

    log_probs: tf.Tensor
    log_ratios: tf.Tensor
    advantages: tf.Tensor


def minibatch_rows(count: int, unit: int, minibatches: int, rng: np.random.Generator | None) -> np.ndarray:
    """Splits `count` rows, in runs of `unit` that stay together: [minibatches, rows]. `rng` shuffles the runs."""
    runs = np.arange(count, dtype=np.int32).reshape(-1, unit)
    return (runs if rng is None else rng.permutation(runs)).reshape(minibatches, -1)


class UpdateRule:
    """Epochs of minibatch steps on: policy loss + value loss − entropy + the bonus's loss."""

    minibatches_train_actor = True
    """False for a rule that moves the actor in `move_actor`, and leaves the minibatches the critic and the bonus."""

    def __init__(self, agent: Agent, communicator: Communicator, progress: Callable[[], None]) -> None:
        assert isinstance(agent.policy, ActorCritic)
        self.agent = agent
        self.config = agent.config
        self.policy = agent.policy
        self._progress = progress
        self._bonus = None if agent.bonus is None else BonusTraining(agent, agent.bonus, communicator)

        actor, critic = self.policy.split_weights()
        trained = actor + critic if self.minibatches_train_actor else critic
        groups = [WeightGroup("policy_grad_norm", trained, self.config.max_grad_norm)]
        if self._bonus:
            groups += self._bonus.groups
        self.gradient_step = GradientStep(agent, self._joint_objective, groups, communicator, BonusTraining.summarise)
        self.adam = self.gradient_step.adam

    def __call__(self, tensors: RolloutTensors, rng: np.random.Generator, remaining: float) -> Trained:
        config, bonus = self.config, self._bonus
        count = tensors.actions.shape[0]

        def minibatch(rows: np.ndarray) -> Minibatch:
            return Minibatch(tensors, rows, draw_seed(rng), np.float32(remaining))

        columns: dict[str, float] = {}
        if not self.minibatches_train_actor:
            columns = self.move_actor(minibatch(np.arange(count, dtype=np.int32)))
        steps = []
        for epoch in range(config.nepochs):
            if epoch and bonus and bonus.embeds_every_epoch:
                self.agent.embed(tensors, draw_seed(rng))
            for rows in self.minibatches(count, rng):
                self._progress()
                steps.append(self.gradient_step(minibatch(rows)))
            if bonus:
                bonus.end_epoch()
            # The metrics are averages over ranks, so all ranks stop together.
            if self.stops_early(steps[-config.nminibatches :]):
                break

        terms = bonus.terms(minibatch(rows)) if bonus else {}
        columns |= {name: fmean(step[name] for step in steps) for name in steps[0] if name not in terms}
        require_finite(columns | terms)
        return Trained(columns | {"gradient_steps": len(steps), "lr": config.lr * remaining}, terms)

    def actor(self) -> Actor | None:
        """Who must play for it, if not the agent's own actor."""
        return None

    def minibatches(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The rows of one epoch: [minibatches, rows]."""
        config = self.config
        unit = 1 if config.shuffle == "samples" else config.nsteps_per_seg
        return minibatch_rows(count, unit, config.nminibatches, None if config.shuffle == "none" else rng)

    def policy_terms(self, batch: Transitions[Targets], distribution: Any) -> PolicyTerms:
        log_probs = distribution.log_prob(batch.actions)
        return PolicyTerms(log_probs, log_probs - batch.targets.log_probs, advantages_of(batch, self.config))

    def policy_loss(self, terms: PolicyTerms, remaining: tf.Tensor) -> Metrics:
        """The mean policy loss as `opt_pg`, and any other means to log."""
        return {"opt_pg": tf.reduce_mean(policy_gradient_loss(terms.log_probs, terms.advantages))}

    def move_actor(self, rollout: Minibatch) -> dict[str, float]:
        """One step of the actor on the whole rollout, before the epochs. Returns its columns."""
        raise NotImplementedError

    def stops_early(self, epoch: list[dict[str, float]]) -> bool:
        """Whether to skip the remaining epochs, given the metrics of this one's steps."""
        return False

    def optimisers(self) -> dict[str, Adam]:
        """All of the rule's state."""
        return {"adam": self.adam}

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(variable.numpy()) for name, variable in self._variables().items()}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        for name, variable in self._variables().items():
            variable.assign(state[name])

    def policy_objective(self, batch: Transitions[Targets], remaining: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        config = self.config
        distribution, values, _ = self._run_policy(batch)
        terms = self.policy_terms(batch, distribution)
        metrics = self.policy_loss(terms, remaining)
        metrics["opt_vf"] = tf.reduce_mean(value_loss(values, batch.targets.returns))
        metrics["opt_ent"] = tf.reduce_mean(distribution.entropy())
        metrics["opt_approxkl"] = tf.reduce_mean(approximate_kl(terms.log_ratios))
        loss = metrics["opt_pg"] + config.vf_coeff * metrics["opt_vf"] - config.ent_coeff * metrics["opt_ent"]
        return loss + self._look_ahead(batch, remaining), metrics | {"opt_tot": loss}

    def _look_ahead(self, batch: Transitions[Targets], remaining: tf.Tensor) -> tf.Tensor | float:
        def policy_loss() -> tf.Tensor:
            return self.policy_loss(self.policy_terms(batch, self._run_policy(batch).distribution), remaining)["opt_pg"]

        distance = self.config.look_ahead
        return 0.0 if distance is None else look_ahead_term(policy_loss, self.policy.split_weights()[0], distance)

    def _joint_objective(self, batch: Transitions[Targets], remaining: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        loss, metrics = self.policy_objective(batch, remaining)
        if self._bonus is None:
            return loss, metrics
        bonus_loss, bonus_metrics = self._bonus.objective(batch)
        return loss + bonus_loss, metrics | bonus_metrics

    def _run_policy(self, batch: Transitions[Targets]) -> PolicyOutput:
        seen = batch.observations.scaled_for(image_encoder_of(self.policy))
        if not self.config.recurrent:
            return self.policy(seen)
        length = self.config.nsteps_per_seg
        starts = tf.reshape(batch.targets.starts, (-1, length))
        return self.policy.unroll(seen, batch.targets.memory[::length], starts)

    def _variables(self) -> dict[str, tf.Variable]:
        return {
            f"{optimiser}/{name}": variable
            for optimiser, adam in self.optimisers().items()
            for name, variable in adam.named_weights().items()
        }
