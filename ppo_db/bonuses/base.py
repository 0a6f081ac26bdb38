"""The interface between a bonus and the learner."""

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
    total: tf.Tensor
    """The mean loss of the transitions: a float32 scalar."""
    terms: dict[str, tf.Tensor] = dataclasses.field(default_factory=dict)
    """More such means, each of which becomes a column of progress.csv."""
    features: tf.Tensor | None = None
    """[B, D]. Their variance is logged, which shows a collapse."""


class Bonus(Module, abc.ABC):
    """Scores transitions, and says how to train itself. Optimiser, ranks and saving are the learner's job.

    All state belongs in variables that public attributes hold, so that checkpoints find it.
    """

    Settings: ClassVar[type[fields.Settings]] = fields.Settings

    max_gradient_norm = 0.0
    """The limit on the rank-averaged gradients of this bonus; 0 is off."""
    embeds_every_epoch = False
    """Whether `end_epoch` changes what `embed` returns, and that must show at once."""
    observes_frames = False
    """Whether `observe` is called."""
    warmup_steps = 0
    """Random steps of every env that `observe` is told of before training."""

    def __init__(self, spec: EnvSpec, settings: Any, layers: Layers) -> None:
        """Makes the networks, with `layers`."""
        self.spec = spec
        self.settings = settings

    @abc.abstractmethod
    def score(self, batch: Transitions) -> tf.Tensor:
        """The bonus of each transition: float32 [B]. It changes nothing."""

    @abc.abstractmethod
    def loss(self, batch: Transitions) -> BonusLoss: ...

    def embed(self, observations: Observations) -> dict[str, tf.Tensor]:
        """What frozen networks make of each observation. It is computed once per rollout."""
        return {}

    def observe(self, frames: Moments) -> None:
        """Takes the moments of a rollout's newest frames over all ranks, between scoring and training."""

    def end_epoch(self) -> None:
        """Runs after each pass over a rollout."""
