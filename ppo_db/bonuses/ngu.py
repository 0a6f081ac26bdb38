"""The bonus of Never Give Up (Badia et al., 2020), without that agent's family of policies."""

from typing import ClassVar

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.base import BonusLoss
from ppo_db.bonuses.distillation import RandomNetworkDistillation
from ppo_db.bonuses.inverse_features import InverseFeatures
from ppo_db.bonuses.memory import MemoryBonus
from ppo_db.config.bonuses.memory import NguEpisodicSettings, NguSettings
from ppo_db.models.batch import Observations, Transitions
from ppo_db.models.layers import Layers
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts.episodic import earlier_distances, recall
from ppo_db_rollouts.lifelong import running_moments
from ppo_db_rollouts.play import Play

KERNEL_EPSILON, CLUSTER_DISTANCE, PSEUDO_COUNT, LARGEST_SIMILARITY = 1e-4, 0.008, 0.001, 8.0
DISTANCE_MOMENTUM = 0.9


class NguEpisodic(MemoryBonus):
    """1 / √(a soft count of the episode's nearest earlier observations), in inverse-dynamics features."""

    Settings: ClassVar[type[NguEpisodicSettings]] = NguEpisodicSettings

    def __init__(self, spec: EnvSpec, settings: NguEpisodicSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self.features = InverseFeatures(layers, spec, settings.key_width)

    def encode(self, observations: Observations) -> dict[str, tf.Tensor]:
        return {"keys": self.features(observations)}

    def score_play(self, play: Play) -> np.ndarray:
        distances = self._nearest_distances(play)
        found = distances[np.isfinite(distances)]
        usual = running_moments(play.lifelong, "distances", found, DISTANCE_MOMENTUM).mean
        kernel = KERNEL_EPSILON / (np.maximum(distances / (usual + 1e-12) - CLUSTER_DISTANCE, 0) + KERNEL_EPSILON)
        similarity = np.sqrt(kernel.sum(axis=-1)) + PSEUDO_COUNT
        return np.where(similarity > LARGEST_SIMILARITY, 0.0, 1 / similarity)

    def loss(self, batch: Transitions) -> BonusLoss:
        before, after = self.features(batch.observations), self.features(batch.next_observations)
        inverse = self.features.loss(before, after, batch)
        return BonusLoss(inverse, {"inverse_loss": inverse}, before)

    def _nearest_distances(self, play: Play) -> np.ndarray:
        """Squared, [N, T, neighbours]. They are infinite where the episode has too few earlier steps."""
        (before, after), settings = play.codes["keys"], self.settings
        distances = np.full((*play.shape, settings.neighbours), np.inf)
        for stretch in play.stretches:
            reached = after[stretch.steps]
            recalled = recall(stretch.memory, "keys", before[stretch.steps][:1], reached, settings.episodic_memory)
            nearest = np.sort(earlier_distances(reached, recalled), axis=1)[:, : settings.neighbours]
            distances[stretch.env, stretch.times, : nearest.shape[1]] = nearest
        return distances


class Ngu(NguEpisodic, RandomNetworkDistillation):
    """The episodic bonus, times a factor of 1 to 5 that grows with RND's standardised error."""

    Settings = NguSettings

    def encode(self, observations: Observations) -> dict[str, tf.Tensor]:
        return super().encode(observations) | {"errors": self.errors(observations)}

    def score_play(self, play: Play) -> np.ndarray:
        errors = play.codes["errors"].after
        usual = running_moments(play.lifelong, "errors", errors)
        multiplier = np.clip(1 + (errors - usual.mean) / (usual.std + 1e-12), 1, self.settings.largest_multiplier)
        return super().score_play(play) * multiplier

    def loss(self, batch: Transitions) -> BonusLoss:
        episodic, lifelong = NguEpisodic.loss(self, batch), RandomNetworkDistillation.loss(self, batch)
        return BonusLoss(episodic.total + lifelong.total, episodic.terms | lifelong.terms, episodic.features)
