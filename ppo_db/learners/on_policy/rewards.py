"""From bonus and game reward to advantages and returns, with statistics pooled over ranks."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ppo_db.compute.communicator import Communicator
from ppo_db.config.run_config import Config
from ppo_db.learners.common.reward_scales import (
    GAME_REWARDS,
    ReturnScale,
    Standardiser,
    bonus_learns_from_game_rewards,
    bounded,
)
from ppo_db.learners.on_policy.options import AverageReward
from ppo_db_rollouts import Moments, RewardForwardFilter, Trajectory, generalized_advantages

ADVANTAGE_EPSILON = 1e-7


class Estimates(NamedTuple):
    advantages: np.ndarray  # [N, T], standardised if that is on
    returns: np.ndarray  # [N, T, value heads]
    game_returns: np.ndarray  # [N, T], of the game reward alone
    columns: dict[str, float | None]


@dataclasses.dataclass
class Stream:
    """The rewards that one value head learns."""

    returns: ReturnScale
    weight: float
    episodic: bool
    scaled: bool

    @property
    def scale(self) -> float:
        return self.returns.scale if self.scaled else 1.0


def critic_learns_game_reward(config: Config) -> bool:
    """With two streams. The critic shapes the actor's layers, so a reward-free run hides the reward from it."""
    return bool(config.ext_coeff) or bonus_learns_from_game_rewards(config)


def _explained_variance(error_std: float, return_std: float) -> float | None:
    return 1 - (error_std / return_std) ** 2 if return_std else None


class RewardStreams:
    """One stream of mixed rewards or, with `two_streams`, the bonus's and then the game's."""

    def __init__(self, config: Config, num_envs: int, communicator: Communicator) -> None:
        self._config = config
        self._communicator = communicator
        first = RewardForwardFilter(config.gamma, num_envs)
        self._standardiser = Standardiser(config.scale_momentum)
        self._average = None if config.average_reward is None else AverageReward(config.average_reward, communicator)
        momentum = 1.0 if config.ext_coeff else config.scale_momentum
        self.streams = [Stream(ReturnScale(first, momentum), 1.0, config.use_news, config.norm_rew)]
        if config.two_streams:
            second = RewardForwardFilter(config.gamma if config.ext_gamma is None else config.ext_gamma, num_envs)
            self.streams = [
                Stream(ReturnScale(first, config.scale_momentum), config.int_coeff, False, config.norm_rew),
                Stream(ReturnScale(second, 1.0), config.ext_coeff, config.use_news, config.norm_ext_rew),
            ]

    def estimate(self, trajectory: Trajectory, bonus: np.ndarray) -> Estimates:
        config = self._config
        game = GAME_REWARDS[config.game_reward](trajectory.game_rewards)
        rewards = self._by_stream(trajectory, game, bonus)
        by_head = np.stack([self._advantages(head, part, trajectory) for head, part in enumerate(rewards)], axis=-1)
        values = trajectory.values[:, :-1]
        returns = by_head + values
        advantages = by_head @ [stream.weight for stream in self.streams]

        samples = {
            "reward": rewards[0],
            "advantage": advantages,
            "return": returns.sum(axis=-1),
            "value": values.sum(axis=-1),
            "error": by_head.sum(axis=-1),
        }
        pooled = self._communicator.pool(Moments.of(trajectory.that_count(np.stack(list(samples.values()), axis=-1))))
        mean, std = (dict(zip(samples, part.tolist(), strict=True)) for part in (pooled.mean, pooled.std))
        if config.norm_adv and config.adv_scope == "rollout":
            advantages = (advantages - mean["advantage"]) / (std["advantage"] + ADVANTAGE_EPSILON)
        columns = {
            "DB_rew": mean["reward"],
            "DB_rew_norm": mean["reward"] / self.streams[0].scale,
            "reward_scale": self.streams[0].scale,
            "advmean": mean["advantage"],
            "advstd": std["advantage"],
            "retmean": mean["return"],
            "retstd": std["return"],
            "vpredmean": mean["value"],
            "vpredstd": std["value"],
            "ev": _explained_variance(std["error"], std["return"]),
        }
        if config.two_streams:
            columns |= self._stream_columns(values, by_head)
        if self._average:
            columns["average_reward"] = self._average.value
        return Estimates(advantages, returns, self._game_returns(game, returns, trajectory), columns)

    def scaled(self, trajectory: Trajectory, bonus: np.ndarray) -> np.ndarray:
        """The rewards of a single stream, for a learner that works out its own advantages."""
        (rewards,) = self._by_stream(trajectory, GAME_REWARDS[self._config.game_reward](trajectory.game_rewards), bonus)
        return self._scaled(self.streams[0], rewards, trajectory)

    def get_state(self) -> list[dict[str, Any]]:
        state = [stream.returns.get_state() for stream in self.streams]
        state[0] |= self._standardiser.get_state()
        if self._average:
            state[0]["average_reward"] = self._average.value
        return state

    def set_state(self, state: list[dict[str, Any]]) -> None:
        for stream, saved in zip(self.streams, state, strict=True):
            stream.returns.set_state(saved)
        self._standardiser.set_state(state[0])
        if self._average:
            self._average.value = state[0]["average_reward"]

    def _by_stream(self, trajectory: Trajectory, game: np.ndarray, bonus: np.ndarray) -> list[np.ndarray]:
        config = self._config
        if config.standardise_bonus:
            self._standardiser.observe(trajectory.that_count(bonus), self._communicator)
            bonus = self._standardiser(bonus)
        if config.two_streams:
            return [bonus, game if critic_learns_game_reward(config) else np.zeros_like(game)]
        return [config.int_coeff * bonus + config.ext_coeff * game]

    def _stream_columns(self, values: np.ndarray, advantages: np.ndarray) -> dict[str, float | None]:
        """Of each value head: [N, T, heads] each."""
        columns: dict[str, float | None] = {}
        for head, name in enumerate(("bonus", "game")):
            value, advantage = values[..., head].ravel(), advantages[..., head].ravel()
            pooled = self._communicator.pool(Moments.of(np.stack([value, advantage, value + advantage], axis=1)))
            (value_mean, advantage_mean, _), (value_std, advantage_std, return_std) = (
                pooled.mean.tolist(),
                pooled.std.tolist(),
            )
            columns |= {
                f"vpredmean_{name}": value_mean,
                f"vpredstd_{name}": value_std,
                f"advmean_{name}": advantage_mean,
                f"advstd_{name}": advantage_std,
                f"ev_{name}": _explained_variance(advantage_std, return_std),
            }
        return columns

    def _scaled(self, stream: Stream, rewards: np.ndarray, trajectory: Trajectory) -> np.ndarray:
        if not stream.scaled:
            return rewards
        ends = trajectory.ends if stream.episodic and self._config.reset_filter else None
        stream.returns.observe(rewards, ends, self._communicator, trajectory.counted)
        return bounded(rewards / stream.scale, self._config.reward_bound)

    def _advantages(self, head: int, rewards: np.ndarray, trajectory: Trajectory) -> np.ndarray:
        stream = self.streams[head]
        rewards = self._scaled(stream, rewards, trajectory)
        values, gamma = trajectory.values[..., head].astype(np.float64), stream.returns.filter.gamma
        at_ends = trajectory.ends if stream.episodic else None, trajectory.end_values[..., head]
        if self._average:
            rewards = rewards - self._average.value
            self._average.learn(generalized_advantages(rewards, values, gamma, 0.0, *at_ends))
        return generalized_advantages(rewards, values, gamma, self._config.gae_lambda, *at_ends)

    def _game_returns(self, game: np.ndarray, returns: np.ndarray, trajectory: Trajectory) -> np.ndarray:
        """Without a value head of its own, the game's return reaches only to the rollout's end."""
        if self._config.two_streams and critic_learns_game_reward(self._config):
            return returns[..., 1]
        return generalized_advantages(game, np.zeros(trajectory.starts.shape), self._config.gamma, 1.0, trajectory.ends)
