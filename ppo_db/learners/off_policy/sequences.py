"""A sample of the replay on the device, as the losses read it."""

import functools
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ppo_db.compute.devices import on_gpu
from ppo_db.models.batch import Observations, Source, Transitions
from ppo_db_rollouts.replay import Sample
from ppo_db_rollouts.windows import window_returns


class Outcomes(NamedTuple):
    """The outcome of each sampled step. A step's window runs from it to the end of its episode or its sequence."""

    rewards: tf.Tensor  # [B], game reward and bonus together, weighted and scaled
    discounts: tf.Tensor  # [B], γ, or 0 after a terminal
    starts: tf.Tensor  # [B], 1 at an episode's first step
    continues: tf.Tensor  # [B], 1 where the next row is the next step of the same episode and sequence
    window_returns: tf.Tensor  # [B]
    window_discounts: tf.Tensor  # [B], multiplies the value after the window
    window_ends: tf.Tensor  # [B], the row of the window's last step
    acting: tf.Tensor  # [B, parameters], the distribution from which the action was drawn, if the rule stores it

    @classmethod
    def of(cls, sample: Sample, rewards: np.ndarray, gamma: float) -> "Outcomes":
        """Makes a row for each step of the sample. `rewards` is [sequences, length]."""
        fields, (count, length) = sample.fields, rewards.shape

        def rows(array: np.ndarray, dtype: type = np.float32) -> np.ndarray:
            return array.reshape(count * length, *array.shape[2:]).astype(dtype)

        windows = window_returns(rewards, fields["terminated"], sample.continues, gamma)
        return cls(
            rewards=rows(rewards),
            discounts=rows(gamma * ~fields["terminated"]),
            starts=rows(fields["starts"]),
            continues=rows(sample.continues),
            window_returns=rows(windows.returns),
            window_discounts=rows(windows.discounts),
            window_ends=rows(windows.last + length * np.arange(count)[:, None], np.int64 if on_gpu() else np.int32),
            acting=rows(fields.get("acting", np.zeros((count, length, 0)))),
        )


class Sequences:
    """The batch of one gradient step: `count` sequences of `length` steps, from the row `first` on."""

    def __init__(self, source: Source, first: tf.Tensor, count: int, length: int, steps_before: tf.Tensor) -> None:
        self.steps_before = steps_before
        """The number of earlier gradient steps. It lies on the host, so a branch on it does not wait for a GPU."""
        self.count = count
        self.length = length
        self._source = source
        self._first = first

    @functools.cached_property
    def steps(self) -> Transitions[Outcomes]:
        """All the steps, sequence by sequence."""
        return Transitions(self._source, self._first + tf.range(self.count * self.length, dtype=self._first.dtype))

    @functools.cached_property
    def first_steps(self) -> Transitions[Outcomes]:
        return Transitions(self._source, self._first + tf.range(self.count, dtype=self._first.dtype) * self.length)

    def after_windows(self, steps: Transitions[Outcomes]) -> Observations:
        """Returns the observation at the end of each step's window."""
        if self.length == 1:
            return steps.next_observations
        return Transitions(self._source, steps.targets.window_ends).next_observations

    def by_sequence(self, per_step: tf.Tensor) -> tf.Tensor:
        """Reshapes [count · length, ...] to [count, length, ...]."""
        return tf.reshape(per_step, (self.count, self.length, *per_step.shape[1:]))
