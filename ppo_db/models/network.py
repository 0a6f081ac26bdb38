"""The interface of a policy network that a user supplies as a plug-in."""

import abc
from typing import Any, ClassVar

import tensorflow as tf

from ppo_db.config import fields
from ppo_db.models.layers import Layers
from ppo_db.models.module import Module
from ppo_db_envs.spec import EnvSpec


class Network(Module, abc.ABC):
    """The body of a policy, from observations to features. ppo-db adds the heads and, with `--recurrent`, a GRU."""

    Settings: ClassVar[type[fields.Settings]] = fields.Settings

    def __init__(self, spec: EnvSpec, settings: Any, layers: Layers) -> None:
        """A subclass builds its layers here, with the factory `layers`, and keeps them in public attributes."""
        self.spec = spec
        self.settings = settings

    @abc.abstractmethod
    def __call__(self, observations: tf.Tensor) -> tf.Tensor:
        """Maps scaled float32 observations [B, ...] to features [B, width]. No row may depend on another."""
