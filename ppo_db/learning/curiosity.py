"""The bonus of fresh play: scoring it, and telling the bonus what it has seen."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppo_db.agent import Agent
from ppo_db.learning.gradient_step import require_finite
from ppo_db.models.batch import RolloutTensors
from ppo_db.runtime.communicator import Communicator
from ppo_db.runtime.seeds import draw_seed
from ppo_db_rollouts import Moments, Trajectory

BONUS_PERCENTILES = (1, 10, 50, 90, 99)


class Scored(NamedTuple):
    bonus: np.ndarray  # [N, T], before any weight or scale
    tensors: RolloutTensors  # The rollout on the device, with the embeddings that the bonus's loss reads
    columns: dict[str, float]


class Curiosity:
    """Scores each rollout of one rank."""

    def __init__(self, agent: Agent, communicator: Communicator, progress: Callable[[], None]) -> None:
        self._agent = agent
        self._communicator = communicator
        self._progress = progress

    def score(self, trajectory: Trajectory, rng: np.random.Generator) -> Scored:
        agent = self._agent
        tensors = agent.to_device(trajectory.store, trajectory.actions)
        if agent.bonus is None:
            return Scored(np.zeros(trajectory.game_rewards.shape), tensors, {})
        agent.embed(tensors, draw_seed(rng))
        self._progress()
        scores = agent.score_rollout(tensors, draw_seed(rng)).astype(np.float64)
        columns = self._statistics(scores)
        if agent.bonus.observes_frames:
            agent.bonus.observe(self._communicator.pool(Moments.of(trajectory.store.newest_frames())))
            agent.embed(tensors, draw_seed(rng))
        return Scored(scores, tensors, columns)

    def _statistics(self, scores: np.ndarray) -> dict[str, float]:
        pooled = np.stack(self._communicator.share(scores))
        require_finite({f"the bonus {self._agent.config.bonus}": pooled.sum()})
        columns = {"bonus_mean": float(pooled.mean()), "bonus_std": float(pooled.std())}
        for percent, value in zip(BONUS_PERCENTILES, np.percentile(pooled, BONUS_PERCENTILES).tolist(), strict=True):
            columns[f"bonus_p{percent:02d}"] = value
        return columns
