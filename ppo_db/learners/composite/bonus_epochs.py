"""Trains a bonus by itself, for a learner whose policies learn from other steps than the env's."""

from collections.abc import Callable
from statistics import fmean

import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import draw_seed
from ppo_db.learners.common.bonus_training import BonusTraining
from ppo_db.learners.common.gradient_step import GradientStep, Minibatch
from ppo_db.learners.on_policy.update_rule import minibatch_rows
from ppo_db.models.batch import RolloutTensors


class BonusEpochs:
    """As many epochs and minibatches as PPO would give it."""

    def __init__(self, agent: Agent, communicator: Communicator, progress: Callable[[], None]) -> None:
        assert agent.bonus is not None
        self._agent = agent
        self._progress = progress
        self._bonus = bonus = BonusTraining(agent, agent.bonus, communicator)
        self._step = GradientStep(
            agent, lambda batch, _: bonus.objective(batch), bonus.groups, communicator, bonus.summarise
        )

    def __call__(
        self, tensors: RolloutTensors, rng: np.random.Generator, remaining: float
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Means over the gradient steps, and the bonus's own columns as they are at the end."""
        if not self._step.weights:
            return {}, {}
        config, steps = self._agent.config, []
        for epoch in range(config.nepochs):
            if epoch and self._bonus.embeds_every_epoch:
                self._agent.embed(tensors, draw_seed(rng))
            for rows in minibatch_rows(tensors.actions.shape[0], 1, config.nminibatches, rng):
                self._progress()
                steps.append(self._step(last := Minibatch(tensors, rows, draw_seed(rng), np.float32(remaining))))
            self._bonus.end_epoch()
        terms = self._bonus.terms(last)
        return {name: fmean(step[name] for step in steps) for name in steps[0] if name not in terms}, terms

    def get_state(self) -> dict[str, np.ndarray]:
        return self._step.adam.get_state()

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self._step.adam.set_state(state)
