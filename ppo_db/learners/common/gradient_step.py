"""One gradient step on a large minibatch: differentiate in slices, average over ranks, clip, and apply Adam.

A slice is as many of the minibatch's rows as pass through the networks at once.
The average over ranks is taken between two graphs, so that XLA can compile both. Small steps use `Descent` instead.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.engine import differentiate, flatten, rows_of, unflatten
from ppo_db.errors import TrainingFailure
from ppo_db.learners.common.adam import Adam, WeightGroup
from ppo_db.models.batch import RolloutTensors, Transitions, rows_to_device

Metrics = dict[str, tf.Tensor]
Objective = Callable[[Transitions, tf.Tensor], tuple[tf.Tensor, Metrics]]
"""Takes a slice of a minibatch and the annealing factor. Returns the mean loss, and the means to log."""


class Minibatch(NamedTuple):
    tensors: RolloutTensors
    rows: tf.Tensor  # [B], which of the rollout's transitions it holds
    seed: tf.Tensor  # Seeds the random numbers that the losses draw
    remaining: tf.Tensor  # The annealing factor of the learning rate and clip range

    def on_the_gpu(self) -> "Minibatch":
        return Minibatch(self.tensors, rows_to_device(self.rows), tf.identity(self.seed), tf.identity(self.remaining))

    def slice(self, agent: Agent, first: tf.Tensor, size: int) -> Transitions:
        source = agent.source(self.tensors, self.seed)
        return Transitions(source, rows_of(self.rows, first, size), Transitions(source, self.rows), first)


def require_finite(values: Mapping[str, float]) -> None:
    if broken := [f"{name} is {value}" for name, value in values.items() if not math.isfinite(value)]:
        raise TrainingFailure(f"the numbers broke down: {', '.join(broken)}. A lower --lr may help.")


class GradientStep:
    """Minimises an objective with Adam. `summarise` turns the objective's means over a minibatch into scalars."""

    def __init__(
        self,
        agent: Agent,
        objective: Objective,
        groups: list[WeightGroup],
        communicator: Communicator,
        summarise: Callable[[Metrics], Metrics] = dict,
    ) -> None:
        self._summarise = summarise
        self._agent = agent
        self._objective = objective
        self._groups = [group for group in groups if group.weights]
        self._communicator = communicator
        names = {id(weight): name for name, weight in agent.named_weights().items()}
        self.weights = {names[id(weight)]: weight for group in groups for weight in group.weights}
        self.adam = Adam(self.weights, agent.config.adam_epsilon)
        self._objective_columns: list[str] = []
        self._flat_gradients = agent.engine.compile(self._flat_gradients_graph, xla=True)
        self._apply_flat = agent.engine.compile(self._apply_flat_graph, xla=True)
        self._single_rank_step = agent.engine.compile(self._single_rank_step_graph, xla=True)

    def __call__(self, minibatch: Minibatch) -> dict[str, float]:
        """Returns the metrics from before the step, averaged over ranks."""
        return self._read(self._launch(minibatch))

    def for_each(self, minibatches: list[Minibatch], progress: Callable[[], None]) -> list[dict[str, float]]:
        """Takes a step on each minibatch. On a GPU nothing is copied between the steps, since a copy waits for it."""
        on_gpu, results = self._agent.engine.on_gpu, []
        for minibatch in [one.on_the_gpu() for one in minibatches] if on_gpu else minibatches:
            progress()
            results.append(self._launch(minibatch) if on_gpu else self(minibatch))
        return list(map(self._read, results)) if on_gpu else results

    def _launch(self, minibatch: Minibatch) -> tf.Tensor:
        if self._communicator.size == 1:
            return self._single_rank_step(minibatch)
        flat = self._communicator.mean(self._flat_gradients(minibatch).numpy())
        return self._apply_flat(flat, minibatch.remaining)

    def _read(self, values: tf.Tensor) -> dict[str, float]:
        columns = self._objective_columns + [group.column for group in self._groups]
        metrics = dict(zip(columns, values.numpy().tolist(), strict=True))
        require_finite(metrics)
        return metrics

    def gradients(self, minibatch: Minibatch) -> tuple[list[tf.Tensor], tf.Tensor]:
        """Returns this rank's gradient for each of `weights`, and its metrics as one vector."""
        agent, weights = self._agent, list(self.weights.values())

        def slice_gradients(first: tf.Tensor, size: int) -> tuple[list[tf.Tensor], Metrics]:
            batch = minibatch.slice(agent, first, size)
            return differentiate(lambda: self._objective(batch, minibatch.remaining), weights)

        unit = agent.config.nsteps_per_seg if agent.config.recurrent else 1
        gradients, means = agent.engine.mean(slice_gradients, minibatch.rows.shape[0], unit)
        metrics = self._summarise(means)
        self._objective_columns = list(metrics)
        return gradients, tf.stack(list(metrics.values()))

    def _apply(self, gradients: list[tf.Tensor], metrics: tf.Tensor, remaining: tf.Tensor) -> tf.Tensor:
        norms = self.adam.clip_and_apply(gradients, self._groups, self._agent.config.lr * remaining)
        return flatten([metrics, *norms])

    def _single_rank_step_graph(self, minibatch: Minibatch) -> tf.Tensor:
        return self._apply(*self.gradients(minibatch), minibatch.remaining)

    def _flat_gradients_graph(self, minibatch: Minibatch) -> tf.Tensor:
        gradients, metrics = self.gradients(minibatch)
        return flatten([*gradients, metrics])

    def _apply_flat_graph(self, flat: tf.Tensor, remaining: tf.Tensor) -> tf.Tensor:
        shapes = [weight.shape for weight in self.weights.values()]
        *gradients, metrics = unflatten(flat, [*shapes, tf.TensorShape([len(self._objective_columns)])])
        return self._apply(gradients, metrics, remaining)
