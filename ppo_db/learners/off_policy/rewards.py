"""Computes the reward of a stored step when it is sampled, with the bonus and the scales as they are then."""

from typing import Any

import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import draw_seed
from ppo_db.learners.base import Played
from ppo_db.learners.common.rewards import RewardMixer, RewardScaler
from ppo_db.models.batch import RolloutTensors
from ppo_db_rollouts import RewardForwardFilter, Trajectory
from ppo_db_rollouts.replay import Sample


class ReplayRewards:
    """A bonus without memory scores a step again at each sampling. A bonus with memory keeps its first score."""

    def __init__(self, agent: Agent, num_envs: int, communicator: Communicator) -> None:
        config = agent.config
        self._agent = agent
        self._communicator = communicator
        momentum = config.scale_momentum ** (1 / config.nsegs_per_env)  # It is given per update, and used per round.
        # The standardised bonus is clipped, since an old step's may lie far outside the current range.
        self._mixer = RewardMixer(config, communicator, momentum, config.reward_bound)
        sums = RewardForwardFilter(config.gamma, num_envs)
        self._scaler = RewardScaler(config, communicator, sums, 1.0 if config.ext_coeff else momentum, config.norm_rew)

    def observe(self, trajectory: Trajectory, bonus: np.ndarray) -> None:
        """Updates the running statistics with a new rollout."""
        self._mixer.observe(trajectory, bonus)
        self._scaler.observe(trajectory, self._mixer.mixed(trajectory.game_rewards, bonus))

    def of_sample(self, sample: Sample, tensors: RolloutTensors, rng: np.random.Generator) -> np.ndarray:
        """Returns the rewards [sequences, length] of a sample. `tensors` hold the same sample on the device."""
        agent, game_rewards = self._agent, sample.fields["game_rewards"]
        bonus = np.zeros(game_rewards.shape) if agent.bonus is None else sample.fields.get("remembered_bonus", 1.0)
        if agent.bonus is not None and not agent.scorers["bonus"].remembers:
            agent.embed(tensors, draw_seed(rng))
            bonus = bonus * agent.score_rollout(tensors, draw_seed(rng)).reshape(game_rewards.shape)
        return self._scaler.scaled(self._mixer.mixed(game_rewards, np.asarray(bonus)))

    def columns(self, played: Played) -> dict[str, float]:
        rewards = self._mixer.mixed(played.trajectory.game_rewards, played.bonus)
        return self._scaler.columns(self._communicator.mean(np.array([rewards.mean()])).item())

    def get_state(self) -> dict[str, Any]:
        return self._scaler.get_state() | self._mixer.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        self._scaler.set_state(state)
        self._mixer.set_state(state)
