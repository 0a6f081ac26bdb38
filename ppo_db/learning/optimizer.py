"""One iteration of training, top to bottom: collect, score, estimate advantages, optimise."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.learning.gradient_step import require_finite
from ppo_db.learning.rewards import Estimates, RewardStreams
from ppo_db.learning.update_rule import UpdateRule
from ppo_db.models.batch import RolloutTensors
from ppo_db.runtime.communicator import Communicator
from ppo_db.runtime.seeds import draw_seed, generator
from ppo_db_rollouts import Moments, Rollout, Trajectory
from ppo_db_rollouts.episodes import EpisodeStatistics, PlayReport

Columns = dict[str, float | None]

BONUS_PERCENTILES = (1, 10, 50, 90, 99)
STEPS_BETWEEN_REPORTS = 16


class PpoOptimizer:
    """Trains an agent on what a `Rollout` collects, by the update rule and settings of the agent's config.

    `progress` is told the phase every few seconds at most, at the same points on all ranks. It may
    raise, after which the optimiser's state is that of no whole update.
    """

    def __init__(
        self,
        agent: Agent,
        rollout: Rollout,
        communicator: Communicator | None = None,
        progress: Callable[[str], None] = lambda phase: None,
    ) -> None:
        self.agent = agent
        self.rollout = rollout
        self._config = config = agent.config
        self._communicator = communicator = communicator or Communicator()
        self._progress = progress
        self.rewards = RewardStreams(config, rollout.envs.num_envs, communicator)
        self.rule = UpdateRule(agent, communicator, lambda: progress("train"))
        self.episodes = EpisodeStatistics(config.max_episodes or None)
        self.updates = 0
        self.steps = 0
        """Agent steps of all ranks together."""

    def step(self) -> Columns:
        """One update. Returns its row of progress.csv, less the columns that time the whole run."""
        config, communicator = self._config, self._communicator
        columns: Columns = {}

        def stream(purpose: str) -> np.random.Generator:
            return generator(config.seed, purpose, communicator.rank, self.updates)

        with self._phase("collect", columns):
            trajectory = self.rollout.collect(stream("actions"), self._while_collecting)
            total_envs = len(trajectory.actions) * communicator.size
            self.episodes.add(communicator.share(PlayReport.of(trajectory)), self.steps, total_envs)

        with self._phase("score", columns):
            tensors = self.agent.to_device(trajectory.store, trajectory.actions)
            bonus = self._score(trajectory, tensors, stream("bonus"), columns)
            estimates = self.rewards.estimate(trajectory, bonus)
            require_finite({name: value for name, value in estimates.columns.items() if value is not None})

        with self._phase("train", columns):
            if config.algo != "random":
                remaining = max(0.0, 1 - self.steps / config.anneal_steps) if config.anneal_steps else 1.0
                columns |= self.rule(tensors | self._targets(trajectory, estimates), stream("training"), remaining)
            if config.input_scaling == "running":
                # Only now, so that training sees the observations as acting did.
                self.agent.scaling.update(communicator.pool(trajectory.store.moments()))

        self.updates += 1
        self.steps += total_envs * trajectory.actions.shape[1]
        frames = self.steps * self.agent.spec.frames_per_step
        counters = {"n_updates": self.updates, "tcount": self.steps, "frames": frames}
        return columns | estimates.columns | self.episodes.columns() | counters

    def get_state(self) -> dict[str, Any]:
        """What all ranks have in common."""
        return {
            "updates": self.updates,
            "steps": self.steps,
            "agent": self.agent.get_state(),
            "rule": self.rule.get_state(),
            "episodes": self.episodes.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.updates, self.steps = state["updates"], state["steps"]
        self.agent.set_state(state["agent"])
        self.rule.set_state(state["rule"])
        self.episodes.set_state(state["episodes"])

    def _score(
        self, trajectory: Trajectory, tensors: RolloutTensors, rng: np.random.Generator, columns: Columns
    ) -> np.ndarray:
        agent = self.agent
        if agent.bonus is None:
            return np.zeros(trajectory.game_rewards.shape)
        agent.embed(tensors, draw_seed(rng))
        self._progress("score")
        scores = agent.score_rollout(tensors, draw_seed(rng))
        pooled = np.stack(self._communicator.share(scores)).astype(np.float64)
        require_finite({f"the bonus {self._config.bonus}": pooled.sum()})
        columns |= {"bonus_mean": float(pooled.mean()), "bonus_std": float(pooled.std())}
        for percent, value in zip(BONUS_PERCENTILES, np.percentile(pooled, BONUS_PERCENTILES).tolist(), strict=True):
            columns[f"bonus_p{percent:02d}"] = value
        if agent.bonus.observes_frames:
            agent.bonus.observe(self._communicator.pool(Moments.of(trajectory.store.newest_frames())))
            agent.embed(tensors, draw_seed(rng))
        return scores.astype(np.float64)

    @staticmethod
    def _targets(trajectory: Trajectory, estimates: Estimates) -> RolloutTensors:
        arrays = {
            "log_probs": trajectory.log_probs,
            "starts": trajectory.starts[:, :-1],
            "memory": trajectory.memory,
            "advantages": estimates.advantages,
            "returns": estimates.returns,
            "game_returns": estimates.game_returns,
        }
        rows = trajectory.log_probs.size
        return {name: tf.identity(a.reshape(rows, *a.shape[2:]).astype(np.float32)) for name, a in arrays.items()}

    def _while_collecting(self, time_step: int) -> None:
        if time_step % STEPS_BETWEEN_REPORTS == STEPS_BETWEEN_REPORTS - 1:
            self._progress("collect")

    @contextlib.contextmanager
    def _phase(self, name: str, columns: Columns) -> Iterator[None]:
        self._progress(name)
        started = time.perf_counter()
        yield
        columns[f"secs_{name}"] = time.perf_counter() - started
