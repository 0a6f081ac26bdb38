"""Never Give Up pays for observations that are new in the episode, and more if they are rare in the whole run.

This is the bonus of Badia et al. (2020), without their family of policies.
"""

from typing import ClassVar

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.base import BonusLoss
from ppo_db.bonuses.distillation import RandomNetworkDistillation
from ppo_db.bonuses.inverse_features import InverseFeatureBonus
from ppo_db.config.bonuses.memory import NguEpisodicSettings, NguSettings
from ppo_db.models.batch import Observations, Transitions
from ppo_db_rollouts.episodic import earlier_distances, recall
from ppo_db_rollouts.lifelong import running_moments
from ppo_db_rollouts.play import Play

KERNEL_EPSILON, CLUSTER_DISTANCE, PSEUDO_COUNT, LARGEST_SIMILARITY = 1e-4, 0.008, 0.001, 8.0
DISTANCE_MOMENTUM = 0.9


class NguEpisodic(InverseFeatureBonus):
    """Pays 1 / √(soft visit count), where a kernel counts the nearest of the episode's earlier keys."""

    Settings: ClassVar[type[NguEpisodicSettings]] = NguEpisodicSettings

    def score_play(self, play: Play) -> np.ndarray:
        distances = self._nearest_distances(play)
        found = distances[np.isfinite(distances)]
        mean = running_moments(play.lifelong, "distances", found, DISTANCE_MOMENTUM).mean
        kernel = KERNEL_EPSILON / (np.maximum(distances / (mean + 1e-12) - CLUSTER_DISTANCE, 0) + KERNEL_EPSILON)
        similarity = np.sqrt(kernel.sum(axis=-1)) + PSEUDO_COUNT
        return np.where(similarity > LARGEST_SIMILARITY, 0.0, 1 / similarity)

    def _nearest_distances(self, play: Play) -> np.ndarray:
        """Returns squared distances [envs, steps, neighbours], with infinity where an episode has too few steps yet."""
        (before, after), settings = play.codes["keys"], self.settings
        distances = np.full((*play.shape, settings.neighbours), np.inf)
        for stretch in play.stretches:
            reached = after[stretch.steps]
            recalled = recall(stretch.memory, "keys", before[stretch.steps][:1], reached, settings.episodic_memory)
            nearest = np.sort(earlier_distances(reached, recalled), axis=1)[:, : settings.neighbours]
            distances[stretch.env, stretch.times, : nearest.shape[1]] = nearest
        return distances


class Ngu(NguEpisodic, RandomNetworkDistillation):
    """Pays the episodic bonus, times a factor of 1 to `largest_multiplier` that grows with RND's standardised error."""

    Settings = NguSettings

    def encode(self, observations: Observations) -> dict[str, tf.Tensor]:
        return super().encode(observations) | {"errors": self.errors(observations)}

    def score_play(self, play: Play) -> np.ndarray:
        errors = play.codes["errors"].after
        moments = running_moments(play.lifelong, "errors", errors[play.valid])
        multiplier = np.clip(1 + (errors - moments.mean) / (moments.std + 1e-12), 1, self.settings.largest_multiplier)
        return super().score_play(play) * multiplier

    def loss(self, batch: Transitions) -> BonusLoss:
        episodic, lifelong = NguEpisodic.loss(self, batch), RandomNetworkDistillation.loss(self, batch)
        return BonusLoss(episodic.total + lifelong.total, episodic.terms | lifelong.terms, episodic.features)
