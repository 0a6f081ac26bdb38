"""The interface of a policy network of the user's own."""

import abc
from typing import Any, ClassVar

import tensorflow as tf

from ppo_db.config import fields
from ppo_db.models.layers import Layers
from ppo_db.models.module import Module
from ppo_db_envs.spec import EnvSpec


class Network(Module, abc.ABC):
    """The body of a policy: from observations to features. The heads, and a GRU if asked for, are added to it."""

    Settings: ClassVar[type[fields.Settings]] = fields.Settings

    def __init__(self, spec: EnvSpec, settings: Any, layers: Layers) -> None:
        """Makes the layers, with `layers`, and keeps them in public attributes."""
        self.spec = spec
        self.settings = settings

    @abc.abstractmethod
    def __call__(self, observations: tf.Tensor) -> tf.Tensor:
        """Scaled float32 observations [B, *spec.observation.shape] -> features [B, width], each row by itself."""
