"""Networks with a single head, for Q learning and for the actors and critics of continuous control."""

import itertools
import math

import tensorflow as tf

from ppo_db.config.run_config import Config
from ppo_db.models.encoders import CONVOLUTIONS, EncoderStyle, GridEncoder, make_encoder
from ppo_db.models.initializers import fan_in_uniform
from ppo_db.models.layers import Layers
from ppo_db.models.module import Module
from ppo_db.models.policies import ACTIVATIONS, POLICIES, plug_in_body
from ppo_db.models.recurrent import Gru
from ppo_db_envs.spec import EnvSpec

_USUAL_HIDDEN = {
    "mlp": (128, 128),
    "grid": (128,),
    "nature": (512,),
    "small": (256,),
    "tiny": (128,),
    "cnn": (512, 512, 512),
    "rnd": (256, 448),
}
"""The default layer widths for each `--network`. If it has an encoder, the first is the encoder's output."""
_WIDTH_FOR_ACTIONS = 256
"""A critic needs a hidden layer to combine the action with the features. It gets one this wide if it has none."""


class Tower(Module):
    """Scaled observations -> the body that `--network` names -> perhaps a GRU -> hidden layers -> `outputs` numbers.

    A critic also takes `actions` numbers, which join the features before the hidden layers.
    """

    def __init__(self, config: Config, spec: EnvSpec, layers: Layers, outputs: int, actions: int = 0) -> None:
        self._activation = ACTIVATIONS[config.activation] or tf.nn.relu
        self.takes_actions = actions > 0
        self._is_plug_in = config.network not in POLICIES
        hidden = list(config.hidden or _USUAL_HIDDEN.get(config.network, ()))
        convolutions = CONVOLUTIONS.get(config.network, CONVOLUTIONS["nature"])
        style = EncoderStyle(self._activation, fan_in_uniform, fan_in_uniform, convolutions)
        self.body: Module | None
        if self._is_plug_in:
            self.body, width = plug_in_body(config, spec, layers)
        elif config.network == "mlp":
            self.body, width = None, math.prod(spec.observation.shape)
        else:
            width = hidden.pop(0)
            make_body = GridEncoder if config.network == "grid" else make_encoder
            self.body = make_body(layers, spec.observation, width, style)

        self.memory_width = 0
        if config.recurrent:
            self.memory_width = hidden.pop(0) if hidden else width
            self.gru = Gru(layers, width + actions, self.memory_width)
            width = self.memory_width
        if actions and not hidden:
            hidden = [_WIDTH_FOR_ACTIONS]
        widths = [width + actions, *hidden]
        self.hidden = [layers.dense(*pair, fan_in_uniform) for pair in itertools.pairwise(widths)]
        self.output = layers.precise().dense(widths[-1], outputs, fan_in_uniform)

    def __call__(self, observations: tf.Tensor, *actions: tf.Tensor) -> tf.Tensor:
        """Computes the outputs of a tower that has no GRU."""
        return self.head(self.features(observations), *actions)

    def features(self, observations: tf.Tensor) -> tf.Tensor:
        if self.body is None:
            return tf.reshape(observations, (-1, math.prod(observations.shape[1:])))
        features = self.body(observations)  # type: ignore[operator]
        return features if self._is_plug_in else self._activation(features)

    def head(self, features: tf.Tensor, *actions: tf.Tensor) -> tf.Tensor:
        """Maps features, or the GRU's state, to [B, outputs]."""
        inputs = [features, *actions]
        for layer in self.hidden:
            inputs = [self._activation(layer(*inputs))]
        return self.output(*inputs)
