"""The policy step of NPG and TRPO: the natural gradient, sized by a KL divergence."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.learning.gradient_step import require_finite
from ppo_db.learning.objective import Minibatch, advantages_of, run_policy
from ppo_db.models.batch import Transitions
from ppo_db.runtime.communicator import Communicator
from ppo_db.runtime.engine import differentiate, flatten, unflatten

BACKTRACKS, BACKTRACK_FACTOR = 10, 0.8


def conjugate_gradients(product: Callable[[np.ndarray], np.ndarray], target: np.ndarray, steps: int) -> np.ndarray:
    """Approximately solves A·x = target, for a positive definite A given by its products."""
    solution, residual, direction = np.zeros_like(target), target, target
    for _ in range(steps):
        size = residual @ residual
        if size <= 1e-12 * (target @ target):
            break
        image = product(direction)
        length = size / (direction @ image)
        solution, residual = solution + length * direction, residual - length * image
        direction = residual + (residual @ residual) / size * direction
    return solution


class NaturalStep:
    """Every quantity is averaged over ranks, so all of them take the same step."""

    def __init__(self, agent: Agent, communicator: Communicator, progress: Callable[[], None] = lambda: None):
        self._agent = agent
        self._communicator = communicator
        self._progress = progress
        self._weights = agent.policy.split_weights()[0]
        self._shapes = [weight.shape for weight in self._weights]
        self._parameters = agent.engine.compile(self._parameters_graph)
        self._gradient = agent.engine.compile(self._gradient_graph)
        self._fisher_product = agent.engine.compile(self._fisher_product_graph)
        self._measure = agent.engine.compile(self._measure_graph)
        self._assign = agent.engine.compile(self._assign_graph)

    def __call__(self, rollout: Minibatch) -> dict[str, float]:
        config = self._agent.config
        rollout = rollout._replace(tensors=rollout.tensors | {"old_parameters": self._parameters(rollout)})
        gradient = self._averaged(self._gradient(rollout))
        require_finite({"policy_step_grad_norm": float(np.linalg.norm(gradient))})

        def damped_product(vector: np.ndarray) -> np.ndarray:
            return self.fisher_product(rollout, vector) + config.cg_damping * vector

        direction = conjugate_gradients(damped_product, gradient, config.cg_iterations)
        step = direction * math.sqrt(2 * config.max_kl / max(direction @ damped_product(direction), 1e-20))

        start = flatten(self._weights).numpy()
        before, _ = self._averaged(self._measure(rollout))
        for backtracks in range(BACKTRACKS):
            self._assign((start + BACKTRACK_FACTOR**backtracks * step).astype(np.float32))
            after, kl = self._averaged(self._measure(rollout))
            if config.algo == "npg" or (kl <= config.max_kl and after > before):
                return {"policy_step_kl": float(kl), "policy_step_size": BACKTRACK_FACTOR**backtracks}
        self._assign(start)
        return {"policy_step_kl": 0.0, "policy_step_size": 0.0}

    def fisher_product(self, rollout: Minibatch, vector: np.ndarray) -> np.ndarray:
        """The Fisher matrix of the weights that actions depend on, times a vector."""
        return self._averaged(self._fisher_product(rollout, vector.astype(np.float32)))

    def _averaged(self, tensor: tf.Tensor) -> np.ndarray:
        self._progress()
        return self._communicator.mean(tensor.numpy()).astype(np.float64)

    def _mean(self, rollout: Minibatch, function: Callable[[Transitions], tf.Tensor]) -> tf.Tensor:
        def of_slice(first: tf.Tensor, size: int) -> tf.Tensor:
            return function(rollout.slice(self._agent, first, size))

        return self._agent.engine.mean(of_slice, rollout.rows.shape[0])

    def _surrogate_and_kl(self, batch: Transitions) -> tuple[tf.Tensor, tf.Tensor]:
        new = run_policy(self._agent, batch).distribution
        old = self._agent.policy.distribution(batch["old_parameters"])
        ratio = tf.exp(new.log_prob(batch["actions"]) - old.log_prob(batch["actions"]))
        gain = ratio * advantages_of(self._agent, batch) + self._agent.config.ent_coeff * new.entropy()
        return tf.reduce_mean(gain), tf.reduce_mean(old.kl(new))  # type: ignore[arg-type]

    def _parameters_graph(self, rollout: Minibatch) -> tf.Tensor:
        def of_slice(first: tf.Tensor, size: int) -> tf.Tensor:
            return run_policy(self._agent, rollout.slice(self._agent, first, size)).distribution.parameters

        return self._agent.engine.map(of_slice, rollout.rows.shape[0])

    def _measure_graph(self, rollout: Minibatch) -> tf.Tensor:
        return self._mean(rollout, lambda batch: tf.stack(self._surrogate_and_kl(batch)))

    def _gradient_graph(self, rollout: Minibatch) -> tf.Tensor:
        return self._mean(rollout, lambda batch: self._flat_gradient(lambda: self._surrogate_and_kl(batch)[0]))

    def _fisher_product_graph(self, rollout: Minibatch, vector: tf.Tensor) -> tf.Tensor:
        """The Fisher matrix is the Hessian of the KL divergence from the present policy."""

        def product(batch: Transitions) -> tf.Tensor:
            def kl() -> tf.Tensor:
                new = run_policy(self._agent, batch).distribution
                return tf.reduce_mean(type(new)(tf.stop_gradient(new.parameters)).kl(new))  # type: ignore[arg-type]

            return self._flat_gradient(lambda: tf.reduce_sum(self._flat_gradient(kl) * vector))

        return self._mean(rollout, product)

    def _flat_gradient(self, function: Callable[[], tf.Tensor]) -> tf.Tensor:
        return flatten(differentiate(lambda: (function(), None), self._weights)[0])

    def _assign_graph(self, flat: tf.Tensor) -> None:
        for weight, value in zip(self._weights, unflatten(flat, self._shapes), strict=True):
            weight.assign(value)
