"""What the off-policy loop needs of an algorithm."""

import abc
from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.descent import Descent
from ppo_db.learners.common.gradient_step import Metrics
from ppo_db.learners.off_policy.sequences import Sequences
from ppo_db.models.module import Module
from ppo_db_rollouts import Trajectory
from ppo_db_rollouts.actor import Actor


class ReplayRule(Module, abc.ABC):
    """One gradient step, and how to explore. Its state is the weights in its public attributes."""

    replays = True
    learns_from_fresh_play = False
    """Whether each round begins with one gradient step on the play that it has just collected."""
    needs_whole_sequences = False
    """False if the steps after a sequence's first are only there for its return, so that fewer will do."""

    def __init__(self, agent: Agent, communicator: Communicator) -> None:
        self.config = agent.config
        self.settings: Any = agent.config.learner_settings
        self._agent = agent
        self._policy: Any = agent.policy
        self._communicator = communicator

    @abc.abstractmethod
    def gradient_step(self, batch: Sequences, rate: tf.Tensor) -> Metrics:
        """Runs inside a graph. Returns the means to log."""

    def copy_to_targets(self) -> None:
        """Makes its target networks equal to the agent's."""

    def actor(self, steps: int) -> Actor:
        """Who plays the round that begins after this many steps of the run."""
        return self._agent.actor

    def extras(self, trajectory: Trajectory) -> dict[str, np.ndarray]:
        """[N, T, ...] arrays that the replay is to keep with these steps."""
        return {}

    def begin_round(self, before: int, after: int) -> None:
        """Runs before the gradient steps that the run's steps from `before` to `after` pay for."""

    def summarise(self, means: dict[str, float]) -> dict[str, float]:
        """An update's columns, from the means of its gradient steps' metrics."""
        return means

    def columns(self, steps: int) -> dict[str, float]:
        """More columns, which need no gradient step."""
        return {}

    def _descent(self, *networks: Module) -> Descent:
        return Descent(networks, self.config, self._communicator)

    def _policy_copy(self) -> Any:
        """A frozen network of the policy's shape."""
        return self._agent.build_policy(self._agent.layers("target").frozen())
