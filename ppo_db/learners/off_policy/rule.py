"""`ReplayRule`, the interface between the off-policy loop and an algorithm."""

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
    """Defines an algorithm's gradient step and its exploration. Checkpoints save the weights in public attributes."""

    replays = True
    learns_from_fresh_play = False
    """Whether each round begins with one gradient step on the play that it has just collected."""
    needs_whole_sequences = False
    """False if only a sequence's first step is trained on. The later ones then only supply its n-step return."""

    def __init__(self, agent: Agent, communicator: Communicator) -> None:
        self.config = agent.config
        self.settings: Any = agent.config.learner_settings
        self._agent = agent
        self._policy: Any = agent.policy
        self._communicator = communicator

    @abc.abstractmethod
    def gradient_step(self, batch: Sequences, rate: tf.Tensor) -> Metrics:
        """Takes one gradient step, inside a graph. Returns the means to log."""

    def steps_taken(self) -> tf.Tensor:
        """Returns the number of gradient steps so far as int32, if the rule reads `Sequences.steps_before`."""
        return tf.constant(0)

    def copy_to_targets(self) -> None:
        """Sets the target networks' weights to the agent's."""

    def actor(self, steps: int) -> Actor:
        """Returns the `Actor` that plays the envs in the round that begins after this many steps of the run."""
        return self._agent.actor

    def extras(self, trajectory: Trajectory) -> dict[str, np.ndarray]:
        """Returns any [envs, steps, ...] arrays that the replay must store with these steps."""
        return {}

    def begin_round(self, before: int, after: int) -> None:
        """Runs before a round's gradient steps. The round took the run's step count from `before` to `after`."""

    def summarise(self, means: dict[str, float]) -> dict[str, float]:
        """Turns the means of an update's metrics into its columns."""
        return means

    def columns(self, steps: int) -> dict[str, float]:
        """Returns the columns that do not come from gradient steps, such as ε."""
        return {}

    def _descent(self, *networks: Module) -> Descent:
        return Descent(networks, self.config, self._communicator)

    def _policy_copy(self) -> Any:
        """Builds an untrainable network of the policy's shape, to serve as a target network."""
        return self._agent.build_policy(self._agent.layers("target").frozen())
