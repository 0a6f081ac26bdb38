"""The interface of a learned reward, which pays for steps that resemble an expert's demonstrations."""

import abc
from typing import Any, ClassVar

import tensorflow as tf

from ppo_db.bonuses.base import Bonus, BonusLoss
from ppo_db.config import fields
from ppo_db.config.bonuses.learned import LearnedRewardSettings
from ppo_db.models.batch import RolloutTensors, Transitions
from ppo_db.models.layers import Layers
from ppo_db.models.step_networks import Perceptron, StepFeatures
from ppo_db_envs.spec import EnvSpec


class LearnedReward(Bonus):
    """A bonus that is learned from the run's `demos`. Subclasses write `build`, `reward` and `contrast`.

    They see each step as a flat vector [D] of what the setting `reward_inputs` names, such as observation and action.
    Only training needs the demonstrations, so they are not saved with the weights.
    """

    Settings: ClassVar[type[fields.Settings]] = LearnedRewardSettings

    trains_image_features = True
    reference_steps = 0
    """How many of the expert's steps, and how many of the policy's, `refer_to` receives. With 0 it is not called."""

    def __init__(self, spec: EnvSpec, settings: Any, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        observations = 2 if settings.reward_inputs == "state-state" else 1
        numbers = spec.action.size if settings.reward_inputs == "state-action" else 0
        feature_layers = layers if self.trains_image_features else layers.frozen()
        self.features = StepFeatures(feature_layers, spec.observation, observations, numbers)
        self._demonstrations: RolloutTensors | None = None
        self.build(layers)

    @abc.abstractmethod
    def build(self, layers: Layers) -> None:
        """Builds the networks. Their input is `self.features(steps)`, which is `self.features.width` wide."""

    @abc.abstractmethod
    def reward(self, steps: tf.Tensor) -> tf.Tensor:
        """Returns the reward of each step: [B, D] -> [B]."""

    @abc.abstractmethod
    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        """Returns the scalar loss, from steps [B, D] of the expert and of the policy. `batch` gives random numbers."""

    def refer_to(self, expert: tf.Tensor, policy: tf.Tensor) -> None:
        """Receives samples of the expert's steps and of all ranks' new ones before scoring, and may set weights."""

    def learn_from(self, demonstrations: RolloutTensors) -> None:
        self._demonstrations = demonstrations

    def steps(self, batch: Transitions) -> tf.Tensor:
        parts = [batch.observations.scaled]
        if self.settings.reward_inputs == "state-state":
            parts.append(batch.next_observations.scaled)
        if self.settings.reward_inputs == "state-action":
            parts.append(batch.action_vectors)
        return tf.concat([tf.reshape(part, (batch.size, -1)) for part in parts], axis=1)

    def score(self, batch: Transitions) -> tf.Tensor:
        return self.reward(self.steps(batch))

    def loss(self, batch: Transitions) -> BonusLoss:
        assert self._demonstrations is not None, "the learner calls learn_from first"
        return BonusLoss(self.contrast(self.steps(batch.drawn_from(self._demonstrations)), self.steps(batch), batch))


class NetworkReward(LearnedReward):
    """The base of rewards that pass a step through one MLP with `outputs` outputs. By default it pays the first."""

    outputs = 1
    is_spectral = False

    def build(self, layers: Layers) -> None:
        widths = self.features.width, *self.settings.reward_hidden, self.outputs
        self.network = Perceptron(layers, widths, spectral=self.is_spectral)

    def codes(self, steps: tf.Tensor) -> tf.Tensor:
        return self.network(self.features(steps))

    def likeness(self, steps: tf.Tensor) -> tf.Tensor:
        """Returns the network's first output, which is trained to be higher for steps like the expert's."""
        return self.codes(steps)[:, 0]

    def reward(self, steps: tf.Tensor) -> tf.Tensor:
        return self.likeness(steps)

    def end_epoch(self) -> None:
        self.network.update_spectral_norms()
