"""`db-episodic` pays for observations that are new in the episode, as measured in the Dynamic Bottleneck's latent.

It is this project's own variant, and not the bonus of Bai et al. (2021).
"""

import functools

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.base import BonusLoss
from ppo_db.bonuses.dynamic_bottleneck import DynamicBottleneck
from ppo_db.bonuses.memory import MemoryBonus
from ppo_db.config.bonuses.memory import EpisodicBottleneckSettings
from ppo_db.models.actions import action_vectors
from ppo_db.models.batch import Observations, Transitions
from ppo_db.models.layers import Layers
from ppo_db_envs.spec import ActionSpec, EnvSpec
from ppo_db_envs.survey import random_actions
from ppo_db_rollouts.episodic import earlier_distances, recall
from ppo_db_rollouts.lifelong import distance_blocks, distinct_rows, uniform_sample
from ppo_db_rollouts.play import Play

MOST_PROBES = 8
_LEAST_EXPONENT = -80.0
"""Exponents are clipped here: exp(−80) is negligible already, and smaller results are slow in float32."""


def probe_actions(spec: ActionSpec) -> np.ndarray:
    """Returns the fixed action vectors over which a key is averaged: all actions, or a selection. [probes, size]."""
    if spec.shape:
        count = MOST_PROBES if spec.choices else MOST_PROBES // 2
        return action_vectors(spec, random_actions(spec, np.random.default_rng(0), (count,))).numpy()
    choices = np.linspace(0, spec.size - 1, min(spec.size, MOST_PROBES)).round()
    return (choices[:, None] == np.arange(spec.size)).astype(np.float32)


class EpisodicBottleneck(MemoryBonus, DynamicBottleneck):
    """Pays the distance to the episode's nearest earlier key, times a factor that falls with visits in the whole run.

    An observation's key is the mean of its latent z, averaged over a few fixed actions.
    """

    Settings = EpisodicBottleneckSettings

    def __init__(self, spec: EnvSpec, settings: EpisodicBottleneckSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self._probes = probe_actions(spec.action)

    def encode(self, observations: Observations) -> dict[str, tf.Tensor]:
        features = self._features(self.encoder, observations)
        means = [self.posterior(features, tf.tile(probe[None], (observations.size, 1)))[0] for probe in self._probes]
        return {"keys": functools.reduce(tf.add, means) / len(means)}

    def score_play(self, play: Play) -> np.ndarray:
        sample = self._sample_of_the_past(play)
        if self.spec.observation.has_images:
            # Images are too large to keep, so the keys of an episode's earlier ones stay as they were made.
            past, (before, after) = play.encode(sample)["keys"], play.codes["keys"]
            memories, refreshed = [], []
        else:
            # Vectors are kept, and encoded again here, so that all keys come from the current weights.
            memories = [stretch.memory for stretch in play.stretches if stretch.memory]
            earlier = [memory["observations"] for memory in memories]
            groups = [sample, play.observations, play.next_observations, *earlier]
            past, before, after, *refreshed = _keys_of(play, groups)
            self._keep_observations(play)
        centre, spread = past.mean(axis=0), np.sqrt(past.shape[1]) * past.std(axis=0).mean() + 1e-8

        def standardised(keys: np.ndarray) -> np.ndarray:
            return ((keys - centre) / spread).astype(np.float32)

        for memory, keys in zip(memories, refreshed, strict=True):
            memory["keys"] = standardised(keys)
        visits = self._soft_visits(standardised(after), standardised(past))
        novelty = self._episodic_novelty(play, standardised(before), standardised(after))
        return novelty * (1 + visits) ** -self.settings.lifelong_power

    def loss(self, batch: Transitions) -> BonusLoss:
        return DynamicBottleneck.loss(self, batch)

    def _sample_of_the_past(self, play: Play) -> np.ndarray:
        """Returns a uniform sample of the run's observations. They are kept raw, since training changes their keys."""
        envs, times = play.valid.nonzero()

        def observations_at(rows: np.ndarray) -> np.ndarray:
            return play.next_observations_at(envs[rows], times[rows])

        return uniform_sample(play.lifelong, len(envs), observations_at, self.settings.lifelong_memory, play.rng)

    def _soft_visits(self, keys: np.ndarray, past: np.ndarray) -> np.ndarray:
        """Counts, with a Gaussian kernel, the keys of `past` near each of `keys`: [envs, steps, D] -> [envs, steps]."""
        distinct, which = distinct_rows(keys.reshape(-1, keys.shape[-1]))
        exponents = (block * -(self.settings.lifelong_radius**-2) for block in distance_blocks(distinct, past))
        visits = [np.exp(block.clip(_LEAST_EXPONENT, 0, out=block)).sum(axis=1) for block in exponents]
        return np.concatenate(visits)[which].reshape(keys.shape[:2])

    def _episodic_novelty(self, play: Play, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        capacity, novelty = self.settings.episodic_memory, np.zeros(play.shape)
        for stretch in play.stretches:
            reached = after[stretch.steps]
            recalled = recall(stretch.memory, "keys", before[stretch.steps][:1], reached, capacity)
            novelty[stretch.steps] = np.sqrt(earlier_distances(reached, recalled).min(axis=1))
        return novelty

    def _keep_observations(self, play: Play) -> None:
        """Stores each episode's observations, so that the next rollout can encode them with the newer weights."""
        for stretch in play.stretches:
            first, reached = play.observations[stretch.steps][:1], play.next_observations[stretch.steps]
            recall(stretch.memory, "observations", first, reached, self.settings.episodic_memory)


def _keys_of(play: Play, groups: list[np.ndarray]) -> list[np.ndarray]:
    """Returns the keys of each group of vector observations [..., size]. Equal observations are encoded only once."""
    rows = [group.reshape(-1, group.shape[-1]) for group in groups]
    distinct, which = distinct_rows(np.concatenate(rows))
    keys = np.split(play.encode(distinct)["keys"][which], np.cumsum([len(part) for part in rows])[:-1])
    return [own.reshape(*group.shape[:-1], -1) for own, group in zip(keys, groups, strict=True)]
