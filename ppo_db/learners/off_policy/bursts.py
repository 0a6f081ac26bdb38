"""A burst is many gradient steps in one call of a graph. A call for each small step would double its time."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.loops import stack_steps
from ppo_db.compute.seeds import draw_seed
from ppo_db.config.algorithms.replay_sizes import batch_bytes, sequence_length
from ppo_db.learners.common.descent import raising_rank_failures
from ppo_db.learners.common.gradient_step import require_finite
from ppo_db.learners.off_policy.rewards import ReplayRewards
from ppo_db.learners.off_policy.rule import ReplayRule
from ppo_db.learners.off_policy.sequences import Outcomes, Sequences
from ppo_db.models.batch import RolloutTensors
from ppo_db_rollouts.replay import Replay, Sample

_MOST_STEPS, _MOST_BYTES = 256, 20e6
"""The limits of one burst. They bound its memory, and how long a request to stop must wait."""


class Bursts:
    """Samples the replay, and trains a rule on the samples."""

    def __init__(
        self,
        agent: Agent,
        rule: ReplayRule,
        rewards: ReplayRewards,
        communicator: Communicator,
        progress: Callable[[], None],
    ) -> None:
        self._agent = agent
        self._rule = rule
        self._rewards = rewards
        self._communicator = communicator
        self._progress = progress
        self._graphs: dict[tuple[int, int], Callable[..., tf.Tensor]] = {}  # By the shape of a batch
        self._names: list[str] = []
        self._metrics: list[np.ndarray] = []  # [steps, names] of each burst since `take_columns`

    def on_samples(self, replay: Replay, steps: int, rng: np.random.Generator, remaining: float) -> None:
        """Takes `steps` gradient steps on random samples. `remaining` is the annealing factor of the learning rate."""
        config, batch_size = self._agent.config, self._rule.settings.batch_size
        longest = max(1, min(_MOST_STEPS, int(_MOST_BYTES / batch_bytes(config, self._agent.spec))))
        for done in range(0, steps, longest):
            count = min(longest, steps - done) * batch_size
            sample = replay.sample(rng, count, sequence_length(config), whole=self._rule.needs_whole_sequences)
            self._train(sample, batch_size, rng, remaining)

    def on_newest(self, replay: Replay, rng: np.random.Generator, remaining: float) -> None:
        """Takes one gradient step on the round that has just been played."""
        self._train(replay.newest(self._agent.config.nsteps_per_seg), replay.num_envs, rng, remaining)

    def take_columns(self) -> dict[str, float]:
        """Returns the metrics' means over all ranks, and over the gradient steps since the last call."""
        bursts, self._metrics = self._metrics, []
        if not bursts:
            return {"gradient_steps": 0}
        metrics = np.concatenate(bursts)
        means = self._communicator.mean(metrics.mean(axis=0, dtype=np.float64))
        columns = self._rule.summarise(dict(zip(self._names, means.tolist(), strict=True)))
        require_finite(columns)
        return columns | {"gradient_steps": len(metrics)}

    def _train(self, sample: Sample, batch_size: int, rng: np.random.Generator, remaining: float) -> None:
        self._progress()
        agent, shape = self._agent, (batch_size, sample.continues.shape[1])
        tensors = agent.to_device(sample.store, sample.fields["actions"])
        outcomes = Outcomes.of(sample, self._rewards.of_sample(sample, tensors, rng), agent.config.gamma)
        if shape not in self._graphs:
            graph = functools.update_wrapper(functools.partial(self._burst_graph, *shape), self._burst_graph)
            # XLA cannot call MPI.
            self._graphs[shape] = agent.engine.compile(graph, xla=self._communicator.size == 1)
        inputs = tensors.only_play()._replace(targets=outcomes), draw_seed(rng), np.float32(agent.config.lr * remaining)
        with raising_rank_failures():
            self._metrics.append(self._graphs[shape](*inputs).numpy())

    def _burst_graph(
        self, count: int, length: int, tensors: RolloutTensors, seed: tf.Tensor, rate: tf.Tensor
    ) -> tf.Tensor:
        source, steps_before = self._agent.source(tensors, seed), self._rule.steps_taken()

        def gradient_step(index: tf.Tensor, first_row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            metrics = self._rule.gradient_step(Sequences(source, first_row, count, length, steps_before + index), rate)
            self._names = list(metrics)
            return tf.stack(list(metrics.values())), first_row + count * length

        steps, first_row = tensors.actions.shape[0] // (count * length), tf.constant(0, tensors.stacks.dtype)
        if steps == 1:
            return gradient_step(tf.constant(0), first_row)[0][None]
        return stack_steps(gradient_step, steps, first_row, tf.float32)
