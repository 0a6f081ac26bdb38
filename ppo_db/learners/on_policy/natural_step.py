"""The natural gradient step of the policy, which NPG and TRPO share. A limit on the KL divergence sets its size."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.engine import differentiate, flatten, unflatten
from ppo_db.learners.common.gradient_step import Minibatch, require_finite
from ppo_db.learners.on_policy.targets import Targets, advantages_of
from ppo_db.maths.conjugate_gradients import conjugate_gradients
from ppo_db.maths.policy_losses import surrogate_gain
from ppo_db.models.batch import Transitions
from ppo_db.models.distributions import Distribution
from ppo_db.models.policies import ActorCritic


class Proposal(NamedTuple):
    """A proposed step, and the policy from which it starts."""

    all_steps: Minibatch
    old_parameters: tf.Tensor  # [B, P], the parameters of the action distributions before the step
    surrogate: float
    start: np.ndarray  # The actor's weights, as one vector
    step: np.ndarray


class NaturalStep:
    """Proposes and takes natural gradient steps. Every quantity is averaged over ranks, so all take the same step."""

    def __init__(
        self, agent: Agent, policy: ActorCritic, communicator: Communicator, progress: Callable[[], None]
    ) -> None:
        self._agent = agent
        self._policy = policy
        self._communicator = communicator
        self._progress = progress
        self._weights, _ = policy.split_weights()
        self._shapes = [weight.shape for weight in self._weights]
        self._parameters = agent.engine.compile(self._parameters_graph)
        self._gradient = agent.engine.compile(self._gradient_graph)
        self._fisher_product = agent.engine.compile(self._fisher_product_graph)
        self._measure = agent.engine.compile(self._measure_graph)
        self._assign = agent.engine.compile(self._assign_graph)

    def propose(self, all_steps: Minibatch) -> Proposal:
        """Returns the step along the natural gradient whose KL divergence is `max_kl`, to second order."""
        config = self._agent.config
        old_parameters = self._parameters(all_steps)
        gradient = self._averaged(self._gradient(all_steps, old_parameters))
        require_finite({"policy_step_grad_norm": float(np.linalg.norm(gradient))})

        def damped_product(vector: np.ndarray) -> np.ndarray:
            return self.fisher_product(all_steps, vector) + config.cg_damping * vector

        direction = conjugate_gradients(damped_product, gradient, config.cg_iterations)
        step = direction * math.sqrt(2 * config.max_kl / max(direction @ damped_product(direction), 1e-20))
        surrogate, _ = self._averaged(self._measure(all_steps, old_parameters))
        return Proposal(all_steps, old_parameters, surrogate, flatten(self._weights).numpy(), step)

    def take(self, proposal: Proposal, share: float) -> tuple[float, float]:
        """Moves the actor by this share of the step. Returns the surrogate objective and the KL divergence there."""
        self._assign((proposal.start + share * proposal.step).astype(np.float32))
        surrogate, kl = self._averaged(self._measure(proposal.all_steps, proposal.old_parameters)).tolist()
        return surrogate, kl

    def undo(self, proposal: Proposal) -> None:
        self._assign(proposal.start)

    def fisher_product(self, all_steps: Minibatch, vector: np.ndarray) -> np.ndarray:
        """Multiplies a vector by the Fisher matrix of the actor's weights."""
        return self._averaged(self._fisher_product(all_steps, vector.astype(np.float32)))

    def _averaged(self, tensor: tf.Tensor) -> np.ndarray:
        self._progress()
        return self._communicator.mean(tensor.numpy()).astype(np.float64)

    def _mean(self, all_steps: Minibatch, function: Callable[[Transitions[Targets]], tf.Tensor]) -> tf.Tensor:
        def of_slice(first: tf.Tensor, size: int) -> tf.Tensor:
            return function(all_steps.slice(self._agent, first, size))

        return self._agent.engine.mean(of_slice, all_steps.rows.shape[0])

    def _distribution(self, batch: Transitions[Targets]) -> Distribution:
        return self._policy(batch.observations.scaled).distribution

    def _surrogate_and_kl(self, batch: Transitions[Targets], old_parameters: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        config = self._agent.config
        new = self._distribution(batch)
        old = self._policy.distribution(tf.gather(old_parameters, batch.positions))
        log_ratios = new.log_prob(batch.actions) - old.log_prob(batch.actions)
        gain = surrogate_gain(log_ratios, advantages_of(batch, config)) + config.ent_coeff * new.entropy()
        return tf.reduce_mean(gain), tf.reduce_mean(old.kl(new))  # type: ignore[arg-type]

    def _parameters_graph(self, all_steps: Minibatch) -> tf.Tensor:
        def of_slice(first: tf.Tensor, size: int) -> tf.Tensor:
            return self._distribution(all_steps.slice(self._agent, first, size)).parameters

        return self._agent.engine.map(of_slice, all_steps.rows.shape[0])

    def _measure_graph(self, all_steps: Minibatch, old_parameters: tf.Tensor) -> tf.Tensor:
        return self._mean(all_steps, lambda batch: tf.stack(self._surrogate_and_kl(batch, old_parameters)))

    def _gradient_graph(self, all_steps: Minibatch, old_parameters: tf.Tensor) -> tf.Tensor:
        def gradient(batch: Transitions[Targets]) -> tf.Tensor:
            return self._flat_gradient(lambda: self._surrogate_and_kl(batch, old_parameters)[0])

        return self._mean(all_steps, gradient)

    def _fisher_product_graph(self, all_steps: Minibatch, vector: tf.Tensor) -> tf.Tensor:
        """The Fisher matrix is the Hessian of the KL divergence from the present policy."""

        def product(batch: Transitions[Targets]) -> tf.Tensor:
            def kl() -> tf.Tensor:
                new = self._distribution(batch)
                fixed = self._policy.distribution(tf.stop_gradient(new.parameters))
                return tf.reduce_mean(fixed.kl(new))  # type: ignore[arg-type]

            return self._flat_gradient(lambda: tf.reduce_sum(self._flat_gradient(kl) * vector))

        return self._mean(all_steps, product)

    def _flat_gradient(self, function: Callable[[], tf.Tensor]) -> tf.Tensor:
        gradients, _ = differentiate(lambda: (function(), None), self._weights)
        return flatten(gradients)

    def _assign_graph(self, flat: tf.Tensor) -> None:
        for weight, value in zip(self._weights, unflatten(flat, self._shapes), strict=True):
            weight.assign(value)
