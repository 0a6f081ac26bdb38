"""Behaviour cloning: the policy learns to make the stored actions likely."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.descent import Descent
from ppo_db.learners.common.gradient_step import Metrics
from ppo_db.learners.offline.base import OfflineLearner
from ppo_db.models.batch import Transitions
from ppo_db_envs import VecEnv


class Cloning(OfflineLearner):
    """Trains PPO's kind of policy, so that PPO can fine-tune it with `--init-from`. The critic stays untrained."""

    def __init__(self, agent: Agent, envs: VecEnv, communicator: Communicator, progress: Callable[[str], None]) -> None:
        super().__init__(agent, envs, communicator, progress)
        self.trainers.descent = Descent([self.policy], agent.config, communicator)
        self._descend = agent.engine.compile(self._descend_graph, xla=communicator.size == 1)

    def train_round(self, rng: np.random.Generator, rate: np.float32) -> Metrics:
        return self._descend(self.sample(rng, self.settings.batch_size), rate)

    def validation(self, batch: Transitions) -> Metrics:
        return {"opt_held_out_loss": self.loss(batch)[0]}

    def loss(self, batch: Transitions) -> tuple[tf.Tensor, Metrics]:
        loss = -tf.reduce_mean(self.policy(batch.observations.scaled).distribution.log_prob(batch.actions))
        return loss, {"opt_cloning_loss": loss}

    def _descend_graph(self, rows: tf.Tensor, rate: tf.Tensor) -> Metrics:
        return self.trainers.descent(lambda: self.loss(self.transitions(rows)), rate)
