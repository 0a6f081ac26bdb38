"""Gives a learned reward, such as GAIL's, its demonstrations."""

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.bonuses.learned.base import LearnedReward
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import draw_seed
from ppo_db.datasets.demonstrations import Demonstrations
from ppo_db.datasets.reading import read_demonstrations
from ppo_db.models.batch import RolloutTensors, Transitions
from ppo_db_rollouts.frame_store import FrameStore

_STEPS_FOR_THE_LOG = 256


class Imitation:
    """Connects a learned reward to the expert's steps. It has no state: what the reward learns is in its weights."""

    def __init__(
        self, agent: Agent, reward: LearnedReward, communicator: Communicator, data: Demonstrations | None
    ) -> None:
        self._agent = agent
        self._reward = reward
        self._communicator = communicator
        data = data or communicator.agree(lambda: read_demonstrations(agent.config, agent.spec))
        self._expert = agent.to_device(data.store, data.actions)
        reward.learn_from(self._expert)
        self._sample = agent.engine.compile(self._sample_graph)
        self._refer = agent.engine.compile(self._refer_graph)
        self._expert_mean = agent.engine.compile(self._expert_mean_graph)

    def refer_to(self, fresh: RolloutTensors, rows: np.ndarray, rng: np.random.Generator) -> None:
        """Gives a reward that compares steps with a sample one drawn from `rows`. All ranks get the same sample."""
        if not (count := self._reward.reference_steps):
            return
        # Each rank gives its share, rounded up.
        rows = rows[rng.integers(len(rows), size=-(-count // self._communicator.size), dtype=np.int32)].astype(np.int32)
        own = [part.numpy() for part in self._sample(fresh.only_play(), rows)]
        *shared, seeds = zip(*self._communicator.share([*own, draw_seed(rng)]), strict=True)
        before, after, actions = (np.concatenate(part)[:count] for part in shared)
        pairs = np.stack([before, after], axis=1)
        self._refer(self._agent.to_device(FrameStore.of(self._agent.spec.observation, pairs), actions), seeds[0])

    def columns(self) -> dict[str, float]:
        return {"bonus_expert": float(self._expert_mean())}

    def _sample_graph(self, tensors: RolloutTensors, rows: tf.Tensor) -> tuple[tf.Tensor, ...]:
        batch: Transitions = Transitions(self._agent.source(tensors, 0), rows)
        return batch.observations.raw, batch.next_observations.raw, batch.actions

    def _refer_graph(self, tensors: RolloutTensors, seed: tf.Tensor) -> None:
        policy: Transitions = Transitions(self._agent.source(tensors, seed), tf.range(tensors.actions.shape[0]))
        self._reward.refer_to(self._reward.steps(policy.drawn_from(self._expert)), self._reward.steps(policy))

    def _expert_mean_graph(self) -> tf.Tensor:
        rows = np.random.default_rng(0).integers(self._expert.actions.shape[0], size=_STEPS_FOR_THE_LOG, dtype=np.int32)
        batch: Transitions = Transitions(self._agent.source(self._expert, np.int64(0)), tf.constant(rows))
        return tf.reduce_mean(self._reward.score(batch))
