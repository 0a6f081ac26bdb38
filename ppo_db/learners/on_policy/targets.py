"""The values that the losses of an on-policy update read, besides observations and actions."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ppo_db.config.run_config import Config
from ppo_db.learners.on_policy.rewards import ADVANTAGE_EPSILON, Estimates
from ppo_db.models.batch import Transitions
from ppo_db_rollouts import Trajectory


def as_rows(array: np.ndarray) -> tf.Tensor:
    """Turns an [envs, steps, ...] array into a float32 tensor with a row for each transition."""
    return tf.identity(array.reshape(array.shape[0] * array.shape[1], *array.shape[2:]).astype(np.float32))


class Targets(NamedTuple):
    """Float32 tensors with one row for each of the rollout's B transitions."""

    log_probs: tf.Tensor  # [B], of the actions when they were taken
    starts: tf.Tensor  # [B], 1 at an episode's first step
    memory: tf.Tensor  # [B, width], a recurrent policy's state before the step
    advantages: tf.Tensor  # [B]
    returns: tf.Tensor  # [B, value heads]
    game_returns: tf.Tensor  # [B]
    notes: Any = ()  # [B, width], the actor's extra outputs, if it has any

    @classmethod
    def of(cls, trajectory: Trajectory, estimates: Estimates) -> "Targets":
        return cls(
            log_probs=as_rows(trajectory.log_probs),
            starts=as_rows(trajectory.starts[:, :-1]),
            memory=as_rows(trajectory.memory),
            advantages=as_rows(estimates.advantages),
            returns=as_rows(estimates.returns),
            game_returns=as_rows(estimates.game_returns),
            notes=as_rows(trajectory.notes) if trajectory.notes.size else (),
        )


def advantages_of(batch: Transitions[Targets], config: Config) -> tf.Tensor:
    """Returns the batch's advantages, and first standardises them over the minibatch if `adv_scope` says so."""
    if not (config.norm_adv and config.adv_scope == "minibatch"):
        return batch.targets.advantages
    mean, variance = tf.nn.moments(batch.minibatch.targets.advantages, axes=0)
    return (batch.targets.advantages - mean) / (tf.sqrt(variance) + ADVANTAGE_EPSILON)
