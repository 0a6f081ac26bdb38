"""The base of DDPG, TD3 and SAC: critics that learn Q, and an actor that maximises it."""

import functools
from collections.abc import Iterable

import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.off_policy.rule import ReplayRule
from ppo_db_rollouts.actor import Actor, UniformActor


def lowest(values: Iterable[tf.Tensor]) -> tf.Tensor:
    """Returns the minimum over critics. A single one overestimates, since the actor exploits its errors."""
    return functools.reduce(tf.minimum, values)


class QActorCritic(ReplayRule):
    """Plays uniformly at random until learning starts, unless it has a trained policy to start from."""

    def __init__(self, agent: Agent, communicator: Communicator) -> None:
        super().__init__(agent, communicator)
        self.target_critics = self._policy_copy().critics
        self.critic_descent = self._descent(*self._policy.critics)
        self.actor_descent = self._descent(self._policy.actor)

    def actor(self, steps: int) -> Actor:
        if steps < self.settings.learning_starts and not self.config.init_from:
            return UniformActor(self._agent.spec.action, 0, self._policy.memory_width)
        return self._agent.actor

    def copy_to_targets(self) -> None:
        for target, critic in zip(self.target_critics, self._policy.critics, strict=True):
            target.set_state(critic.get_state())

    def move_targets(self) -> None:
        for target, critic in zip(self.target_critics, self._policy.critics, strict=True):
            target.move_toward(critic, self.settings.tau)
