"""From bonus and game reward to advantages and returns, with statistics pooled over ranks."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ppo_db.config.schema import Config
from ppo_db.runtime.communicator import Communicator
from ppo_db_rollouts import Moments, RewardForwardFilter, Trajectory, generalized_advantages

ADVANTAGE_EPSILON = 1e-7
GAME_REWARDS = {
    "clip": lambda r: np.clip(r, -1, 1),
    "sign": np.sign,
    "raw": np.asarray,
    "zero": np.zeros_like,
}


class Estimates(NamedTuple):
    advantages: np.ndarray  # [N, T], standardised if that is on
    returns: np.ndarray  # [N, T, value heads]
    game_returns: np.ndarray  # [N, T], of the game reward alone
    columns: dict[str, float | None]


@dataclasses.dataclass
class Stream:
    """The rewards that one value head learns."""

    filter: RewardForwardFilter
    weight: float
    episodic: bool
    scaled: bool
    moments: Moments = dataclasses.field(default_factory=Moments.prior)

    @property
    def scale(self) -> float:
        return float(self.moments.std) if self.scaled else 1.0


class RewardStreams:
    """One stream of mixed rewards or, with `two_streams`, the bonus's and then the game's."""

    def __init__(self, config: Config, num_envs: int, communicator: Communicator) -> None:
        self._config = config
        self._communicator = communicator
        first = RewardForwardFilter(config.gamma, num_envs)
        self.streams = [Stream(first, 1.0, config.use_news, config.norm_rew)]
        if config.two_streams:
            second = RewardForwardFilter(config.gamma if config.ext_gamma is None else config.ext_gamma, num_envs)
            self.streams = [
                Stream(first, config.int_coeff, False, config.norm_rew),
                Stream(second, config.ext_coeff, config.use_news, config.norm_ext_rew),
            ]

    def estimate(self, trajectory: Trajectory, bonus: np.ndarray) -> Estimates:
        config = self._config
        game = GAME_REWARDS[config.game_reward](trajectory.game_rewards)  # type: ignore[operator]
        rewards = [bonus, game] if config.two_streams else [config.int_coeff * bonus + config.ext_coeff * game]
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
        pooled = self._communicator.pool(Moments.of(np.stack([part.ravel() for part in samples.values()], axis=1)))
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
            "ev": 1 - (std["error"] / std["return"]) ** 2 if std["return"] else None,
        }
        return Estimates(advantages, returns, self._game_returns(game, returns, trajectory), columns)

    def get_state(self) -> list[dict[str, Any]]:
        return [{"sums": stream.filter.sums.copy(), "moments": list(stream.moments)} for stream in self.streams]

    def set_state(self, state: list[dict[str, Any]]) -> None:
        """The filter sums of another number of envs are repeated or cut to fit."""
        for stream, saved in zip(self.streams, state, strict=True):
            stream.filter.sums = np.resize(saved["sums"], stream.filter.sums.shape)
            stream.moments = Moments(*saved["moments"])

    def _advantages(self, head: int, rewards: np.ndarray, trajectory: Trajectory) -> np.ndarray:
        stream = self.streams[head]
        ends = trajectory.ends if stream.episodic else None
        if stream.scaled:
            filtered = stream.filter.update(rewards, ends if self._config.reset_filter else None)
            stream.moments = stream.moments.merge(self._communicator.pool(Moments.of(filtered.ravel())))
        return generalized_advantages(
            rewards / stream.scale,
            trajectory.values[..., head].astype(np.float64),
            stream.filter.gamma,
            self._config.gae_lambda,
            ends,
            trajectory.end_values[..., head],
        )

    def _game_returns(self, game: np.ndarray, returns: np.ndarray, trajectory: Trajectory) -> np.ndarray:
        """Without a value head of its own, the game's return reaches only to the rollout's end."""
        if self._config.two_streams:
            return returns[..., 1]
        return generalized_advantages(game, np.zeros(trajectory.starts.shape), self._config.gamma, 1.0, trajectory.ends)
