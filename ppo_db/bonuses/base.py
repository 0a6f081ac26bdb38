"""The interface that every exploration bonus implements. docs/plugins.md shows how to write one."""

import abc
import dataclasses
from typing import Any, ClassVar

import tensorflow as tf

from ppo_db.config import fields
from ppo_db.models.batch import Observations, Transitions
from ppo_db.models.layers import Layers
from ppo_db.models.module import Module
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts.moments import Moments


@dataclasses.dataclass(frozen=True)
class BonusLoss:
    """What `Bonus.loss` returns for a batch of B transitions."""

    total: tf.Tensor
    """The float32 scalar to minimise: a mean over the batch."""
    terms: dict[str, tf.Tensor] = dataclasses.field(default_factory=dict)
    """Scalars to log, by name. Each becomes a column of progress.csv."""
    features: tf.Tensor | None = None
    """Learned features [B, D], if any. Their variance is logged, and falls to 0 if they collapse to a constant."""


class Bonus(Module, abc.ABC):
    """An intrinsic reward: `score` computes it, and `loss` trains the networks behind it.

    The learner owns the optimiser, averages gradients over MPI ranks and saves checkpoints. It looks for weights only
    in public attributes, so keep all state in TensorFlow variables there.
    """

    Settings: ClassVar[type[fields.Settings]] = fields.Settings

    max_gradient_norm = 0.0
    """The bonus's gradients are clipped to this norm, after they are averaged over ranks. 0 means no clipping."""
    embeds_every_epoch = False
    """Set this if `end_epoch` changes what `embed` returns. The learner then calls `embed` again for each epoch."""
    observes_frames = False
    """Set this to have `observe` called."""
    warmup_steps = 0
    """Before training, each env takes this many random steps, and `observe` receives their statistics."""

    def __init__(self, spec: EnvSpec, settings: Any, layers: Layers) -> None:
        """A subclass builds all its networks here. `layers` makes layers that follow the run's seed and precision."""
        self.spec = spec
        self.settings = settings

    @abc.abstractmethod
    def score(self, batch: Transitions) -> tf.Tensor:
        """Returns the bonus of each of the B transitions, as float32 [B]. It must not change any state."""

    @abc.abstractmethod
    def loss(self, batch: Transitions) -> BonusLoss:
        """Returns the loss that trains the bonus's networks. `batch` is a minibatch, or one slice of its rows."""

    def embed(self, observations: Observations) -> dict[str, tf.Tensor]:
        """Returns named outputs [B, ...] of networks that do not train, such as a target network.

        The learner calls it before it scores a rollout. `batch.observations.embedding(name)` reads the stored result.
        """
        return {}

    def latent(self, batch: Transitions) -> dict[str, tf.Tensor]:
        """Returns the code that the bonus makes of each observation and action, for `agent.latent` and the audit.

        It has a float32 `mean` [B, D] and, if it is a Gaussian, a `std` [B, D].
        """
        raise NotImplementedError

    def observe(self, frames: Moments) -> None:
        """Receives the mean and variance of a rollout's frames over all ranks, after scoring and before training."""

    def end_epoch(self) -> None:
        """Runs after each training pass over a rollout, for example to update a target network."""
