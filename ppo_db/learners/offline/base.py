"""The base of the offline learners. They count training samples as steps, and play only in evaluations."""

import abc
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.engine import rows_of
from ppo_db.compute.seeds import generator
from ppo_db.datasets.reading import read_demonstrations
from ppo_db.learners.base import Columns, Learner, State
from ppo_db.learners.common.descent import raising_rank_failures
from ppo_db.learners.common.gradient_step import Metrics, require_finite
from ppo_db.learners.common.preparation import fit_scaling
from ppo_db.learners.common.survey import InputSurvey
from ppo_db.models.batch import Transitions
from ppo_db.models.module import Module
from ppo_db_envs import VecEnv
from ppo_db_envs.vector.buffers import Episode

_MOST_HELD_OUT_STEPS = 4096


class OfflineLearner(Learner):
    """Learns from demonstrations. `trainers` holds the optimisers, and any networks that are not the agent's."""

    def __init__(self, agent: Agent, envs: VecEnv, communicator: Communicator, progress: Callable[[str], None]) -> None:
        super().__init__(agent, envs, communicator, progress)
        self.settings = cast(Any, agent.config.learner_settings)
        self.policy: Any = agent.policy
        self.trainers: Any = Module()
        self.data = communicator.agree(lambda: read_demonstrations(agent.config, agent.spec))
        self._tensors = agent.to_device(self.data.store, self.data.actions)
        rng = generator(agent.config.seed, "held-out episodes")
        self.rows, held_out = self.data.split(rng, self.settings.held_out)
        """The indices of the steps to train on."""
        self._held_out = rng.permutation(held_out)[:_MOST_HELD_OUT_STEPS].astype(np.int32)
        self._validate = agent.engine.compile(self._validation_graph)

    @abc.abstractmethod
    def train_round(self, rng: np.random.Generator, rate: np.float32) -> Metrics:
        """Trains on the next samples of the dataset, and returns this rank's means to log."""

    @abc.abstractmethod
    def validation(self, batch: Transitions) -> Metrics:
        """Returns the means to log for a batch of held-out steps. It runs inside a graph."""

    @property
    def steps_per_update(self) -> int:
        return self.communicator.size * self.settings.batch_size * self.settings.rounds_per_update

    def describe_batch(self) -> str:
        return f"{self.steps_per_update:,} samples per update; {len(self.data) - len(self.rows):,} steps are held out"

    def start(self, survey: InputSurvey | None = None) -> None:
        config = self.agent.config
        if config.input_scaling in ("fixed", "running") and not config.init_from:
            fit_scaling(self.agent, self.data.moments())
        super().start(survey)

    def step(self) -> Columns:
        if self.agent.is_new:
            self.start()
        columns: Columns = {}
        rng, rate = self._generator("training"), np.float32(self.agent.config.lr * self._annealed())
        with self._phase("train", columns), raising_rank_failures():
            rounds = [self._train_round(rng, rate) for _ in range(self.settings.rounds_per_update)]
            means = self._means_over_ranks({name: [each[name] for each in rounds] for name in rounds[0]})
            if self._held_out.size:
                means |= {name: float(value) for name, value in self._validate(self._held_out).items()}
        require_finite(means)
        self.episodes.latest = []
        return columns | means | {"lr": float(rate)} | self._finish_update(self.steps_per_update)

    def note_evaluation(self, played: list[Episode]) -> Columns:
        self.episodes.replace_recent(played, self.steps)
        return self.episodes.columns()

    def sample(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return rng.choice(self.rows, shape).astype(np.int32)

    def transitions(self, rows: tf.Tensor) -> Transitions:
        return Transitions(self.agent.source(self._tensors, np.int64(0)), rows)

    def common_state(self) -> State:
        return super().common_state() | {"trainers": self.trainers.get_state(), "rows": self.rows}

    def set_common_state(self, state: State) -> None:
        super().set_common_state(state)
        self.trainers.set_state(state["trainers"])
        self.rows = state["rows"]

    def own_state(self) -> State:
        return {}

    def set_own_state(self, state: State) -> int:
        return 0

    def _train_round(self, rng: np.random.Generator, rate: np.float32) -> Metrics:
        self.progress("train")
        return self.train_round(rng, rate)

    def _means_over_ranks(self, by_round: dict[str, list[tf.Tensor]]) -> dict[str, float]:
        means = self.communicator.mean(np.array([np.mean(values, dtype=np.float64) for values in by_round.values()]))
        return dict(zip(by_round, means.tolist(), strict=True))

    def _validation_graph(self, rows: tf.Tensor) -> Metrics:
        def of_slice(first: tf.Tensor, size: int) -> Metrics:
            return self.validation(self.transitions(rows_of(rows, first, size)))

        return self.agent.engine.mean(of_slice, rows.shape[0])
