"""Three optional changes to the on-policy learner, each off by default. See docs/gymnasium.md."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.agent.actor import PolicyActor
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.engine import differentiate
from ppo_db.config.run_config import Config
from ppo_db.learners.on_policy.rewards import Estimates, RewardStreams
from ppo_db.models.module import Module
from ppo_db_rollouts import Moments, Rollout, Trajectory


class SlowCritic(Module):
    """`--critic_tau`: collects rollouts, but bootstraps their last step from a Polyak average of the policy."""

    def __init__(self, agent: Agent, rollout: Rollout, updates: Callable[[], int]) -> None:
        self.copy = agent.build_policy(agent.layers("target").frozen())
        self._actor = PolicyActor(self.copy, agent.scaling, agent.engine)
        self._rollout = rollout
        self._updates = updates
        self._tau = agent.config.critic_tau
        self._move = agent.engine.compile(lambda share: self.copy.move_toward(agent.policy, share))

    def collect(self, rng: np.random.Generator, on_step: Callable[[int], None]) -> Trajectory:
        self._move(np.float32(self._tau if self._updates() else 1.0))
        rollout = self._rollout
        trajectory = rollout.collect(rng, on_step)
        for rows in rollout.envs.lumps:
            observations = rollout.envs.observations[rows]
            any_noise = self._actor.draw_noise(np.random.default_rng(0), (len(observations),))
            trajectory.values[rows, -1] = self._actor.decide(observations, rollout.memory[rows], any_noise).values
        return trajectory


class TdRegularisedStreams(RewardStreams):
    """`--td_weight`: lowers the advantages of steps whose value the critic misjudged (Parisi et al., 2019)."""

    def __init__(self, config: Config, num_envs: int, communicator: Communicator, updates: Callable[[], int]) -> None:
        super().__init__(config, num_envs, communicator)
        self._updates = updates

    def estimate(self, trajectory: Trajectory, bonus: np.ndarray) -> Estimates:
        config, estimates = self._config, super().estimate(trajectory, bonus)
        errors = (estimates.returns - trajectory.values[:, :-1]).sum(axis=-1)
        # The penalties are measured in standard deviations of the advantages.
        unit = 1.0 if config.norm_adv and config.adv_scope == "rollout" else estimates.columns["advstd"] or 0.0
        penalties = unit * td_penalties(errors, config, self._updates(), self._communicator)
        return estimates._replace(advantages=estimates.advantages - penalties)


def td_penalties(errors: np.ndarray, config: Config, updates: int, communicator: Communicator) -> np.ndarray:
    """Returns the standardised squares of the TD errors, times a weight that decays with every update."""
    squares = np.square(errors)
    pooled = communicator.pool(Moments.of(squares.ravel()))
    return (config.td_weight or 0.0) * config.td_decay**updates * (squares - pooled.mean) / (pooled.std + 1e-8)


def look_ahead_term(loss: Callable[[], tf.Tensor], weights: Sequence[tf.Variable], distance: float) -> tf.Tensor:
    """`--look_ahead`: a term that turns a loss's gradient g into g − distance · Hg, about the gradient one step on."""
    gradients, _ = differentiate(lambda: (loss(), None), weights)
    return -distance * sum(map(tf.nn.l2_loss, gradients))
