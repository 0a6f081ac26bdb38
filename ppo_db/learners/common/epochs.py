"""The loop of epochs and minibatches in which networks learn from one rollout."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import draw_seed
from ppo_db.learners.common.adam import WeightGroup
from ppo_db.learners.common.bonus_training import BonusTraining
from ppo_db.learners.common.gradient_step import GradientStep, Metrics, Minibatch
from ppo_db.models.batch import RolloutTensors, Transitions


class Trained(NamedTuple):
    """What training on a rollout logs."""

    columns: dict[str, float]  # Means over the gradient steps
    bonus_terms: dict[str, float]  # The terms of the bonus's loss, measured after the last step

    @classmethod
    def of(cls, steps: list[dict[str, float]], bonus_terms: dict[str, float]) -> "Trained":
        names = [name for name in steps[0] if name not in bonus_terms] if steps else []
        return cls({name: fmean(step[name] for step in steps) for name in names}, bonus_terms)


def minibatch_rows(count: int, unit: int, minibatches: int, rng: np.random.Generator | None) -> np.ndarray:
    """Splits `count` rows into [minibatches, rows]. Blocks of `unit` rows stay together, and `rng` shuffles them."""
    blocks = np.arange(count, dtype=np.int32).reshape(-1, unit)
    return (blocks if rng is None else rng.permutation(blocks)).reshape(minibatches, -1)


class Epochs:
    """Trains an agent's bonus for `nepochs` passes over a rollout. `UpdateRule` extends it to train the policy too."""

    def __init__(
        self,
        agent: Agent,
        communicator: Communicator,
        progress: Callable[[], None],
        other_weights: Sequence[WeightGroup] = (),
    ) -> None:
        self.agent = agent
        self.config = agent.config
        self.bonus = BonusTraining(agent, communicator)
        self._progress = progress
        groups = [*other_weights, *self.bonus.groups]
        self.gradient_step = GradientStep(agent, self.objective, groups, communicator, BonusTraining.summarise)

    def run(
        self, tensors: RolloutTensors, rng: np.random.Generator, remaining: float
    ) -> tuple[list[dict[str, float]], Minibatch]:
        """Returns the metrics of each gradient step, and the last minibatch. `tensors` must already be embedded."""
        steps = []
        for epoch in range(self.config.nepochs):
            if epoch and self.bonus.embeds_every_epoch:
                self.agent.embed(tensors, draw_seed(rng))
            minibatches = [
                Minibatch(tensors, rows, draw_seed(rng), np.float32(remaining))
                for rows in self.minibatches(tensors.actions.shape[0], rng)
            ]
            steps += self.gradient_step.for_each(minibatches, self._progress)
            self.bonus.end_epoch()
            # The metrics are averages over ranks, so all ranks stop together.
            if self.stops_early(steps[-self.config.nminibatches :]):
                break
        return steps, minibatches[-1]

    def objective(self, batch: Transitions, remaining: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        """Returns the loss to minimise, and the means to log."""
        return self.bonus.objective(batch)

    def minibatches(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Splits a rollout's `count` transitions into the minibatches of one epoch: [minibatches, rows]."""
        return minibatch_rows(count, 1, self.config.nminibatches, rng)

    def stops_early(self, epoch: list[dict[str, float]]) -> bool:
        """Whether to skip the remaining epochs, given the metrics of this epoch's gradient steps."""
        return False
