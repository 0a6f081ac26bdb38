"""Trains a bonus without a policy, in the epochs and minibatches that PPO would give it."""

import collections
from statistics import fmean
from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import draw_seed
from ppo_db.errors import UsageError
from ppo_db.learners.common.bonus_training import BonusTraining
from ppo_db.learners.common.gradient_step import GradientStep, Metrics, Minibatch
from ppo_db.learners.on_policy.update_rule import minibatch_rows
from ppo_db.models.batch import RolloutTensors, Transitions

TARGETS = ("advantages", "game_returns", "log_probs", "returns")
"""What a bonus's loss may read of the learner, which here is someone else's."""


class BonusTrainer:
    """The optimiser of an agent's bonus and episodic factor."""

    def __init__(self, agent: Agent) -> None:
        assert agent.bonus is not None
        self._agent = agent
        self._bonus = BonusTraining(agent, agent.bonus, Communicator())
        self._step = GradientStep(agent, self._objective, self._bonus.groups, Communicator(), BonusTraining.summarise)
        self.adam = self._step.adam

    def train(
        self, tensors: RolloutTensors, targets: dict[str, np.ndarray], rng: np.random.Generator
    ) -> dict[str, float]:
        """Returns the means of the loss's terms over the gradient steps."""
        if not self._step.weights:
            return {}
        config, steps = self._agent.config, []
        named: Any = collections.namedtuple("Targets", targets)  # type: ignore[misc]
        tensors = tensors._replace(targets=named(*map(tf.identity, targets.values())))
        for epoch in range(config.nepochs):
            if epoch == 0 or self._bonus.embeds_every_epoch:
                self._agent.embed(tensors, draw_seed(rng))
            for rows in minibatch_rows(tensors.actions.shape[0], 1, config.nminibatches, rng):
                steps.append(self._step(Minibatch(tensors, rows, draw_seed(rng), np.float32(1))))
            self._bonus.end_epoch()
        return {name: fmean(step[name] for step in steps) for name in steps[0]}

    def _objective(self, batch: Transitions, remaining: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        try:
            return self._bonus.objective(batch)
        except KeyError as error:
            if error.args[0] not in TARGETS:
                raise
            raise UsageError(
                f"the bonus {self._agent.config.bonus} learns from {error.args[0]}, which only your learner knows. "
                f"Call update({error.args[0]}=array), with an array of shape (steps, envs)."
            ) from None
