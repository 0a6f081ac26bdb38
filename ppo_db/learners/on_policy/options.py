"""Small changes to the on-policy learner, each off by default. See docs/gymnasium.md."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.agent.actor import PolicyActor
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.engine import differentiate
from ppo_db.config.run_config import Config
from ppo_db.models.module import Module
from ppo_db_rollouts import Moments


class AverageReward:
    """What a step earns on average. Less that, rewards have a finite sum without a discount."""

    def __init__(self, rate: float, communicator: Communicator) -> None:
        self.value = 0.0
        self._rate = rate
        self._communicator = communicator

    def learn(self, errors: np.ndarray) -> None:
        """From one-step errors [N, T]. It moves as far as T steps at its rate would."""
        share = 1 - (1 - self._rate) ** errors.shape[1]
        self.value += share * self._communicator.mean(np.array([errors.mean()])).item()


class SlowCritic(Module):
    """A Polyak copy of the policy, whose values follow a rollout's last step. It reads the policy's own memory."""

    def __init__(self, agent: Agent, tau: float) -> None:
        self.copy = agent.build_policy(agent.layers("target").frozen())
        self.actor = PolicyActor(self.copy, agent.scaling, agent.engine)
        self._tau = tau
        self._move = agent.engine.compile(lambda share: self.copy.move_toward(agent.policy, share))

    def move(self, *, is_first: bool) -> None:
        """Before each rollout."""
        self._move(np.float32(1.0 if is_first else self._tau))


def td_penalties(errors: np.ndarray, config: Config, updates: int, communicator: Communicator) -> np.ndarray:
    """TD regularisation (Parisi et al., 2019) takes these off the advantages, to shun misjudged steps."""
    squares = np.square(errors)
    pooled = communicator.pool(Moments.of(squares.ravel()))
    return (config.td_weight or 0.0) * config.td_decay**updates * (squares - pooled.mean) / (pooled.std + 1e-8)


def look_ahead_term(loss: Callable[[], tf.Tensor], weights: Sequence[tf.Variable], distance: float) -> tf.Tensor:
    """Added to a loss, it turns its gradient g into g − distance · Hg, which is about the gradient further down."""
    gradients, _ = differentiate(lambda: (loss(), None), weights)
    return -distance * sum(map(tf.nn.l2_loss, gradients))
