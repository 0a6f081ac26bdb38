"""A learned env: the distribution of the next observation, given an observation and an action."""

import numpy as np
import tensorflow as tf

from ppo_db.config.run_config import Config
from ppo_db.models.distributions import Categorical, DiagonalGaussian
from ppo_db.models.layers import Layers
from ppo_db.models.module import Module
from ppo_db.models.policies import ActorCritic, make_actor_critic
from ppo_db.models.step_networks import Perceptron
from ppo_db_envs.spec import EnvSpec, ObservationSpec

_HIDDEN, _STARTS = (128, 128), 256
_LEAST_SPREAD, _LEAST_LOG_STD = 1e-6, -3.0
"""A deterministic env would drive a standard deviation to 0, and the probability ratios to infinity."""

ColumnGroup = tuple[slice, bool]
"""A slice of an observation's columns, and whether they are a one-hot choice rather than continuous numbers."""


def _column_groups(spec: ObservationSpec) -> list[ColumnGroup]:
    start, groups = 0, []
    for part in spec.parts:
        for width in part.counts or (part.width,):
            groups.append((slice(start, start + width), bool(part.counts)))
            start += width
    return groups


class Outcomes:
    """A batch of distributions over observations: Gaussian for numbers, and categorical for each choice."""

    def __init__(self, groups: list[ColumnGroup], logits: tf.Tensor, means: tf.Tensor, log_std: tf.Tensor) -> None:
        self._groups = groups
        self._parts = [
            Categorical(logits[:, columns])
            if is_choice
            else DiagonalGaussian(tf.concat([means[:, columns], log_std[:, columns]], axis=1))
            for columns, is_choice in groups
        ]

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        """Draws observations. Zero noise gives the most likely one."""
        drawn = []
        for (columns, is_choice), part in zip(self._groups, self._parts, strict=True):
            sample = part.sample(noise[:, columns])
            drawn.append(tf.one_hot(sample, columns.stop - columns.start) if is_choice else sample)
        return tf.concat(drawn, axis=1)

    def log_prob(self, observations: tf.Tensor) -> tf.Tensor:
        return sum(
            part.log_prob(tf.argmax(observations[:, columns], axis=1) if is_choice else observations[:, columns])
            for (columns, is_choice), part in zip(self._groups, self._parts, strict=True)
        )


class Simulator(Module):
    """Predicts the change in each number of the observation, in units of that change's spread in the dataset."""

    def __init__(self, spec: EnvSpec, layers: Layers) -> None:
        (width,), fixed = spec.observation.shape, layers.frozen().variable
        self._groups = _column_groups(spec.observation)
        self.network = Perceptron(layers, (width + spec.action.size, *_HIDDEN, width))
        self.log_std = layers.variable(np.zeros(width))
        self.lowest, self.highest, self.mean_change = (fixed(np.zeros(width)) for _ in range(3))
        self.change_spread = fixed(np.ones(width))
        self.starts = fixed(np.zeros((_STARTS, width)))
        """The first observations of episodes in the dataset."""
        self.longest_episode = fixed(0)

    def __call__(self, observations: tf.Tensor, scaled: tf.Tensor, action_vectors: tf.Tensor) -> Outcomes:
        outputs = self.network(tf.concat([scaled, action_vectors], axis=1))
        means = observations + self.mean_change + self.change_spread * outputs
        log_std = tf.maximum(self.log_std, _LEAST_LOG_STD) + tf.math.log(self.change_spread)
        return Outcomes(self._groups, outputs, means, tf.zeros_like(means) + log_std)

    def fit(self, pairs: np.ndarray, starts: np.ndarray, longest_episode: int) -> None:
        """Sets the range and units from the dataset's observations [B, 2, D], before and after each step."""
        changes = pairs[:, 1] - pairs[:, 0]
        seen = np.vstack([pairs[:, 0], pairs[:, 1], starts])
        lowest, highest = seen.min(axis=0), seen.max(axis=0)
        for columns, is_choice in self._groups:
            if is_choice:
                lowest[columns], highest[columns] = 0, 1
        self.lowest.assign(lowest)
        self.highest.assign(highest)
        if self.longest_episode == 0:  # A network from `--init-from` keeps the units that it was trained in.
            self.mean_change.assign(changes.mean(axis=0))
            self.change_spread.assign(np.maximum(changes.std(axis=0), _LEAST_SPREAD))
        self.starts.assign(np.resize(starts, self.starts.shape))
        self.longest_episode.assign(longest_episode)

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        parts = [
            (Categorical if is_choice else DiagonalGaussian).draw_noise(rng, (*shape, columns.stop - columns.start))
            for columns, is_choice in self._groups
        ]
        return np.concatenate(parts, axis=-1)

    def within_range(self, observations: tf.Tensor) -> tf.Tensor:
        """Clips observations to the dataset's range, outside which the network has learned nothing."""
        return tf.minimum(tf.maximum(observations, self.lowest), self.highest)

    def standardised_change(self, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value((after - before - self.mean_change) / self.change_spread, -10.0, 10.0)


def make_policy_with_simulator(config: Config, spec: EnvSpec, layers: Layers) -> ActorCritic:
    """Builds PPO's policy, so that PPO can fine-tune it, and attaches the simulator so that both are saved."""
    policy = make_actor_critic(config, spec, layers)
    policy.simulator = Simulator(spec, layers)  # type: ignore[attr-defined]
    return policy
