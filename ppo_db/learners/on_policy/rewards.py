"""Turns a rollout's bonus and game rewards into advantages and returns: mix, scale, and then GAE.

A stream is a sequence of rewards with a value head of its own. Usually there is one, the weighted sum of bonus and
game reward. With `two_streams`, as in RND, each of the two is a stream, and the weights apply to their advantages.
"""

from typing import Any, NamedTuple

import numpy as np

from ppo_db.compute.communicator import Communicator
from ppo_db.config.run_config import Config
from ppo_db.learners.common.rewards import GAME_REWARDS, RewardMixer, RewardScaler, bonus_learns_from_game_rewards
from ppo_db_rollouts import Moments, RewardForwardFilter, Trajectory, generalized_advantages

ADVANTAGE_EPSILON = 1e-7


class Estimates(NamedTuple):
    advantages: np.ndarray  # [envs, steps], already standardised if `norm_adv` applies to the whole rollout
    returns: np.ndarray  # [envs, steps, value heads], the critic's targets
    game_returns: np.ndarray  # [envs, steps], returns of the game reward alone, for a bonus that learns from them
    columns: dict[str, float | None]  # Statistics for progress.csv


class Stream(NamedTuple):
    scaler: RewardScaler
    gamma: float
    weight: float  # Multiplies this stream's advantages
    episodic: bool  # Whether returns stop at the end of an episode


class RewardStreams:
    """Estimates advantages and returns for each stream, which is a reward with a value head of its own."""

    def __init__(self, config: Config, num_envs: int, communicator: Communicator) -> None:
        self._config = config
        self._communicator = communicator
        self._mixer = RewardMixer(config, communicator, config.scale_momentum)
        self._average_reward = 0.0
        # The critic shares layers with the actor, so a reward-free run must not train it on game rewards either.
        self._critic_sees_game = bool(config.ext_coeff) or bonus_learns_from_game_rewards(config)

        def stream(gamma: float, weight: float, *, episodic: bool, scaled: bool, momentum: float) -> Stream:
            scaler = RewardScaler(config, communicator, RewardForwardFilter(gamma, num_envs), momentum, scaled)
            return Stream(scaler, gamma, weight, episodic)

        if config.two_streams:
            game_gamma, momentum = config.gamma if config.ext_gamma is None else config.ext_gamma, config.scale_momentum
            self.streams = [
                stream(config.gamma, config.int_coeff, episodic=False, scaled=config.norm_rew, momentum=momentum),
                stream(game_gamma, config.ext_coeff, episodic=config.use_news, scaled=config.norm_ext_rew, momentum=1),
            ]
        else:
            momentum = 1.0 if config.ext_coeff else config.scale_momentum
            self.streams = [
                stream(config.gamma, 1.0, episodic=config.use_news, scaled=config.norm_rew, momentum=momentum)
            ]

    def estimate(self, trajectory: Trajectory, bonus: np.ndarray) -> Estimates:
        """Takes a rollout and its raw bonus [envs, steps]. It also updates the running statistics."""
        config = self._config
        rewards = self._rewards_by_stream(trajectory, bonus)
        by_head = np.stack([self._advantages(head, part, trajectory) for head, part in enumerate(rewards)], axis=-1)
        values = trajectory.values[:, :-1]
        returns = by_head + values
        advantages = by_head @ [stream.weight for stream in self.streams]

        mean, std = self._statistics(
            trajectory,
            rewards=rewards[0],
            advantages=advantages,
            returns=returns.sum(axis=-1),
            values=values.sum(axis=-1),
            errors=by_head.sum(axis=-1),
        )
        if config.norm_adv and config.adv_scope == "rollout":
            advantages = (advantages - mean["advantages"]) / (std["advantages"] + ADVANTAGE_EPSILON)
        columns = self.streams[0].scaler.columns(mean["rewards"]) | {
            "advmean": mean["advantages"],
            "advstd": std["advantages"],
            "retmean": mean["returns"],
            "retstd": std["returns"],
            "vpredmean": mean["values"],
            "vpredstd": std["values"],
            "ev": _explained_variance(std["errors"], std["returns"]),
        }
        if config.two_streams:
            columns |= self._head_columns("bonus", values[..., 0], by_head[..., 0])
            columns |= self._head_columns("game", values[..., 1], by_head[..., 1])
        if config.average_reward is not None:
            columns["average_reward"] = self._average_reward
        return Estimates(advantages, returns, self._game_returns(trajectory, returns), columns)

    def scaled_rewards(self, trajectory: Trajectory, bonus: np.ndarray) -> np.ndarray:
        """Only mixes and scales the rewards of a single stream, for a learner that computes its own advantages."""
        (rewards,) = self._rewards_by_stream(trajectory, bonus)
        return self._scale(self.streams[0], rewards, trajectory)

    def get_state(self) -> list[dict[str, Any]]:
        state = [stream.scaler.get_state() for stream in self.streams]
        state[0] |= self._mixer.get_state()
        if self._config.average_reward is not None:
            state[0]["average_reward"] = self._average_reward
        return state

    def set_state(self, state: list[dict[str, Any]]) -> None:
        for stream, saved in zip(self.streams, state, strict=True):
            stream.scaler.set_state(saved)
        self._mixer.set_state(state[0])
        if self._config.average_reward is not None:
            self._average_reward = state[0]["average_reward"]

    def _rewards_by_stream(self, trajectory: Trajectory, bonus: np.ndarray) -> list[np.ndarray]:
        self._mixer.observe(trajectory, bonus)
        if not self._config.two_streams:
            return [self._mixer.mixed(trajectory.game_rewards, bonus)]
        transform = GAME_REWARDS[self._config.game_reward if self._critic_sees_game else "zero"]
        return [self._mixer.bonus_reward(bonus), transform(trajectory.game_rewards)]

    def _scale(self, stream: Stream, rewards: np.ndarray, trajectory: Trajectory) -> np.ndarray:
        stream.scaler.observe(trajectory, rewards, stream.episodic)
        return stream.scaler.scaled(rewards)

    def _advantages(self, head: int, rewards: np.ndarray, trajectory: Trajectory) -> np.ndarray:
        """Scales the rewards of one stream, and returns their generalised advantage estimates."""
        config, stream = self._config, self.streams[head]
        rewards = self._scale(stream, rewards, trajectory)
        values, end_values = trajectory.values[..., head].astype(np.float64), trajectory.end_values[..., head]
        ends = trajectory.ends if stream.episodic else None
        if config.average_reward is not None:
            # Subtracting the average reward keeps returns finite without a discount. It is learned from TD errors.
            rewards = rewards - self._average_reward
            errors = generalized_advantages(rewards, values, stream.gamma, 0.0, ends, end_values)
            rate = 1 - (1 - config.average_reward) ** errors.shape[1]  # The setting is a rate per step.
            self._average_reward += rate * self._communicator.mean(np.array([errors.mean()])).item()
        return generalized_advantages(rewards, values, stream.gamma, config.gae_lambda, ends, end_values)

    def _game_returns(self, trajectory: Trajectory, returns: np.ndarray) -> np.ndarray:
        """If no value head learns the game reward alone, its returns stop at the rollout's end."""
        if self._config.two_streams and self._critic_sees_game:
            return returns[..., 1]
        rewards = GAME_REWARDS[self._config.game_reward](trajectory.game_rewards)
        no_values = np.zeros(trajectory.starts.shape)
        return generalized_advantages(rewards, no_values, self._config.gamma, 1.0, trajectory.ends)

    def _statistics(self, trajectory: Trajectory, **arrays: np.ndarray) -> tuple[dict[str, float], dict[str, float]]:
        """Returns the mean and the standard deviation of each [envs, steps] array, over all ranks."""
        pooled = self._communicator.pool(Moments.of(trajectory.valid_steps(np.stack(list(arrays.values()), axis=-1))))
        return dict(zip(arrays, pooled.mean.tolist(), strict=True)), dict(zip(arrays, pooled.std.tolist(), strict=True))

    def _head_columns(self, name: str, values: np.ndarray, advantages: np.ndarray) -> dict[str, float | None]:
        samples = np.stack([values, advantages, values + advantages], axis=-1).reshape(-1, 3)
        pooled = self._communicator.pool(Moments.of(samples))
        value_mean, advantage_mean, _ = pooled.mean.tolist()
        value_std, advantage_std, return_std = pooled.std.tolist()
        return {
            f"vpredmean_{name}": value_mean,
            f"vpredstd_{name}": value_std,
            f"advmean_{name}": advantage_mean,
            f"advstd_{name}": advantage_std,
            f"ev_{name}": _explained_variance(advantage_std, return_std),
        }


def _explained_variance(error_std: float, return_std: float) -> float | None:
    return 1 - (error_std / return_std) ** 2 if return_std else None
