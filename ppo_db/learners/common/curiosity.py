"""Scores each new rollout with the agent's bonus, and updates the bonus's memories and statistics."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ppo_db.agent import Agent
from ppo_db.bonuses.learned.base import LearnedReward
from ppo_db.bonuses.scorer import Memories
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import draw_seed
from ppo_db.datasets.demonstrations import Demonstrations
from ppo_db.learners.common.gradient_step import require_finite
from ppo_db.learners.common.imitation import Imitation
from ppo_db.models.batch import RolloutTensors
from ppo_db_rollouts import Moments, Trajectory
from ppo_db_rollouts.play import Steps

BONUS_PERCENTILES = (1, 10, 50, 90, 99)


class Scored(NamedTuple):
    bonus: np.ndarray  # [envs, steps], before it is weighted or scaled
    tensors: RolloutTensors  # The rollout on the device, with the embeddings and notes that the bonus's loss reads
    columns: dict[str, float]
    remembered: np.ndarray | None = None  # [envs, steps], the factor of `bonus` that memories gave, if there are any


class Curiosity:
    """Scores the rollouts of one rank. Its state is the memories of the bonus and of its episodic factor."""

    def __init__(
        self,
        agent: Agent,
        communicator: Communicator,
        progress: Callable[[], None],
        demonstrations: Demonstrations | None = None,
    ) -> None:
        """A learned reward, such as GAIL's, imitates `demonstrations`, or else those that `--demos` names."""
        self._agent = agent
        self._communicator = communicator
        self._progress = progress
        self._remembering = {name: scorer for name, scorer in agent.scorers.items() if scorer.remembers}
        self._imitation = (
            Imitation(agent, agent.bonus, communicator, demonstrations)
            if isinstance(agent.bonus, LearnedReward)
            else None
        )

    def score(self, trajectory: Trajectory, rng: np.random.Generator) -> Scored:
        return self.score_steps(trajectory.steps(), rng)

    def score_steps(self, steps: Steps, rng: np.random.Generator) -> Scored:
        agent = self._agent
        tensors = agent.steps_to_device(steps)
        if agent.bonus is None:
            return Scored(np.zeros(steps.ends.shape), tensors, {})
        agent.embed(tensors, draw_seed(rng))
        if self._imitation:
            rows = np.arange(steps.ends.size).reshape(steps.ends.shape)
            self._imitation.refer_to(tensors, steps.only_valid(rows), rng)
        factors = {}
        for name, scorer in agent.scorers.items():
            self._progress()
            factors[name] = scorer.score(steps, tensors, scorer.memories, draw_seed(rng))
        scores = np.prod(list(factors.values()), axis=0, dtype=np.float64)
        remembered = np.prod([factors[name] for name in self._remembering], axis=0) if self._remembering else None
        columns = self.statistics(steps.only_valid(scores))
        if agent.bonus.observes_frames:
            frames = steps.store.frames[steps.only_valid(steps.store.index[:, :-1, -1])]
            agent.bonus.observe(self._communicator.pool(Moments.of(frames)))
            agent.embed(tensors, draw_seed(rng))
        return Scored(scores, tensors, columns, remembered)

    def get_state(self) -> dict[str, Any]:
        return {name: scorer.memories.get_state() for name, scorer in self._remembering.items()}

    def set_state(self, state: dict[str, Any], *, episodes_restart: bool = False) -> None:
        for name, scorer in self._remembering.items():
            scorer.memories = Memories.from_state(state[name])
            if episodes_restart:
                scorer.memories.episodes = []

    def statistics(self, scores: np.ndarray) -> dict[str, float]:
        """Returns the columns that describe the scores of all ranks."""
        pooled = np.concatenate(self._communicator.share(scores))
        require_finite({f"the bonus {self._agent.config.bonus}": pooled.sum()})
        columns = {"bonus_mean": float(pooled.mean()), "bonus_std": float(pooled.std())}
        for percent, value in zip(BONUS_PERCENTILES, np.percentile(pooled, BONUS_PERCENTILES).tolist(), strict=True):
            columns[f"bonus_p{percent:02d}"] = value
        return columns | (self._imitation.columns() if self._imitation else {})
