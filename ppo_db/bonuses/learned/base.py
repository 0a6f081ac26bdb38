"""What all learned rewards share: they compare the policy's steps with an expert's."""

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
    """A bonus for being like the run's `demos`. A step is a flat vector [D] of what `reward_inputs` names.

    Only training needs the demonstrations, so they are no part of its weights.
    """

    Settings: ClassVar[type[fields.Settings]] = LearnedRewardSettings

    trains_image_features = True
    reference_steps = 0
    """Steps of each kind that `refer_to` is to be given."""

    def __init__(self, spec: EnvSpec, settings: Any, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        observations = 2 if settings.reward_inputs == "state-state" else 1
        numbers = spec.action.size if settings.reward_inputs == "state-action" else 0
        of_features = layers if self.trains_image_features else layers.frozen()
        self.features = StepFeatures(of_features, spec.observation, observations, numbers)
        self._demonstrations: RolloutTensors | None = None
        self.build(layers)

    @abc.abstractmethod
    def build(self, layers: Layers) -> None:
        """Makes the networks that read `features`."""

    @abc.abstractmethod
    def reward(self, steps: tf.Tensor) -> tf.Tensor:
        """[B, D] -> [B]."""

    @abc.abstractmethod
    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        """The loss, from [B, D] steps of each kind. `batch` can draw noise."""

    def refer_to(self, expert: tf.Tensor, policy: tf.Tensor) -> None:
        """May set weights from samples of all ranks' fresh play, and of the expert's, before that play is scored."""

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
        assert self._demonstrations is not None, "a learner gives them"
        return BonusLoss(self.contrast(self.steps(batch.drawn_from(self._demonstrations)), self.steps(batch), batch))


class NetworkReward(LearnedReward):
    """One with a plain network, from a step to `outputs` numbers."""

    outputs = 1
    is_spectral = False

    def build(self, layers: Layers) -> None:
        widths = self.features.width, *self.settings.reward_hidden, self.outputs
        self.network = Perceptron(layers, widths, spectral=self.is_spectral)

    def codes(self, steps: tf.Tensor) -> tf.Tensor:
        return self.network(self.features(steps))

    def likeness(self, steps: tf.Tensor) -> tf.Tensor:
        """The first output."""
        return self.codes(steps)[:, 0]

    def end_epoch(self) -> None:
        self.network.settle()
