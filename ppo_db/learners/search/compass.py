"""Lets any bonus steer a search, and trains that bonus on what the search shows it.

The bonus sees the last step of each move, as a rollout of one step in many envs. All the steps of one tier count as one
episode, so a bonus with an episodic memory starts afresh after each reward.
"""

from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.errors import TrainingFailure
from ppo_db.learners.common.bonus_training import explaining_missing_targets
from ppo_db.learners.common.curiosity import Curiosity
from ppo_db.learners.common.epochs import Epochs
from ppo_db_envs.infos import tabulated
from ppo_db_envs.vector.expeditions import Sight
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.play import Memory, Steps
from ppo_db_rollouts.search.compasses import by_rank, cell_of
from ppo_db_rollouts.search.search import Reading


class BonusCompass:
    """Only rank 0 uses it. The bonus gets batches of one size, so that its graphs are traced once."""

    def __init__(self, agent: Agent, batch_size: int, progress: Callable[[], Any]) -> None:
        self.memory: Memory = {}
        self.curiosity = Curiosity(agent, Communicator(), progress)
        self.epochs = Epochs(agent, Communicator(), progress)
        self._agent, self._batch_size = agent, batch_size
        self._scores: list[np.ndarray] = []
        self._gradient_steps: list[dict[str, float]] = []

    def read(self, sights: list[Sight], memories: list[Memory], rng: np.random.Generator) -> list[Reading]:
        batches = (slice(first, first + self._batch_size) for first in range(0, len(sights), self._batch_size))
        return [reading for rows in batches for reading in self._read_batch(sights[rows], memories[rows], rng)]

    def columns(self) -> dict[str, float]:
        """Describes the scores and the training since the last call."""
        scores, steps = self._scores, self._gradient_steps
        self._scores, self._gradient_steps = [], []
        columns = self.curiosity.statistics(np.concatenate(scores)) if scores else {}
        return columns | {name: fmean(step[name] for step in steps) for name in (steps[0] if steps else ())}

    def _read_batch(self, sights: list[Sight], memories: list[Memory], rng: np.random.Generator) -> list[Reading]:
        agent, count = self._agent, len(sights)
        for name, scorer in agent.scorers.items():
            unused: list[Memory] = [{} for _ in range(self._batch_size - count)]
            scorer.memories.episodes = [memory.setdefault(name, {}) for memory in memories] + unused
        scored = self.curiosity.score_steps(self._as_steps(sights), rng)
        for scorer in agent.scorers.values():
            scorer.memories.episodes = []  # The archive keeps them.
        if self.epochs.gradient_step.weights:
            with explaining_missing_targets(agent.config.bonus, "which a search does not have. Choose another bonus."):
                self._gradient_steps += self.epochs.run(scored.tensors, rng, remaining=1.0)[0]

        scores, cells = scored.bonus[:count, 0], agent.scorers["bonus"].cells
        self._scores.append(scores)
        if cells is None:
            novelty, places = by_rank(scores, self.memory), [cell_of(sight.after) for sight in sights]
        elif scores.min() < 0:
            raise TrainingFailure(f"a bonus that names cells must not be negative, but it scored {scores.min():g}")
        else:  # Each visit to a cell brings its novelty up to date, so the scores can be compared as they are.
            novelty, places = scores, cells[:count, 0].tolist()
        return list(map(Reading, novelty.tolist(), places, scores.tolist()))

    def _as_steps(self, sights: list[Sight]) -> Steps:
        """Fills the batch with repeats, which train the bonus but are not scored."""
        spec, size = self._agent.spec.observation, self._batch_size
        filled = [sights[row % len(sights)] for row in range(size)]
        return Steps(
            store=FrameStore.of_steps(spec, [one.before for one in filled], [one.after for one in filled]),
            actions=np.array([[sight.action] for sight in filled]),
            starts=np.zeros((size, 2), bool),
            final_observations=np.zeros((0, *spec.shape), spec.dtype),
            infos=tabulated([[sight.info] for sight in filled]),
            valid=np.arange(size)[:, None] < len(sights),
        )
