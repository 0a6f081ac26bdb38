"""The reward of a stored step. It is worked out when the step is sampled, on the scale of the latest play."""

from typing import Any

import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import draw_seed
from ppo_db.learners.base import Played
from ppo_db.learners.common.curiosity import Scored
from ppo_db.learners.common.reward_scales import GAME_REWARDS, ReturnScale, Standardiser, bounded
from ppo_db.models.batch import RolloutTensors
from ppo_db_rollouts import RewardForwardFilter, Trajectory
from ppo_db_rollouts.replay import Sample


class ReplayRewards:
    """A bonus without memory scores a step anew each time. What a memory paid for it is stored with the step."""

    def __init__(self, agent: Agent, num_envs: int, communicator: Communicator) -> None:
        self._agent = agent
        self._config = config = agent.config
        self._communicator = communicator
        momentum = config.scale_momentum ** (1 / config.nsegs_per_env)  # It is given per update, and used per round.
        self._standardiser = Standardiser(momentum)
        self._returns = ReturnScale(RewardForwardFilter(config.gamma, num_envs), 1.0 if config.ext_coeff else momentum)

    @staticmethod
    def extras(scored: Scored) -> dict[str, np.ndarray]:
        return {} if scored.remembered is None else {"remembered_bonus": scored.remembered}

    def observe(self, trajectory: Trajectory, bonus: np.ndarray) -> None:
        """Brings the scales up to date with fresh play."""
        config = self._config
        if config.standardise_bonus:
            self._standardiser.observe(bonus, self._communicator)
        if config.norm_rew:
            ends = trajectory.ends if config.reset_filter else None
            self._returns.observe(self._mixed(trajectory.game_rewards, bonus), ends, self._communicator)

    def of_sample(self, sample: Sample, tensors: RolloutTensors, rng: np.random.Generator) -> np.ndarray:
        """[B, L]. `tensors` are the sample's, on the device."""
        agent, game_rewards = self._agent, sample.fields["game_rewards"]
        bonus = np.zeros(game_rewards.shape) if agent.bonus is None else sample.fields.get("remembered_bonus", 1.0)
        if agent.bonus is not None and not agent.scorers["bonus"].remembers:
            agent.embed(tensors, draw_seed(rng))
            bonus = bonus * agent.score_rollout(tensors, draw_seed(rng)).reshape(game_rewards.shape)
        return self._scaled(self._mixed(game_rewards, np.asarray(bonus)))

    def columns(self, played: Played) -> dict[str, float]:
        mixed = self._mixed(played.trajectory.game_rewards, played.bonus)
        mean = self._communicator.mean(np.array([mixed.mean()])).item()
        scale = self._returns.scale if self._config.norm_rew else 1.0
        return {"DB_rew": mean, "DB_rew_norm": mean / scale, "reward_scale": scale}

    def get_state(self) -> dict[str, Any]:
        return self._returns.get_state() | self._standardiser.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        self._returns.set_state(state)
        self._standardiser.set_state(state)

    def _mixed(self, game_rewards: np.ndarray, bonus: np.ndarray) -> np.ndarray:
        config = self._config
        if config.standardise_bonus:
            # An old step's bonus may lie far outside today's range.
            bonus = bounded(self._standardiser(bonus), config.reward_bound)
        return config.int_coeff * bonus + config.ext_coeff * GAME_REWARDS[config.game_reward](game_rewards)

    def _scaled(self, rewards: np.ndarray) -> np.ndarray:
        return bounded(rewards / self._returns.scale, self._config.reward_bound) if self._config.norm_rew else rewards
