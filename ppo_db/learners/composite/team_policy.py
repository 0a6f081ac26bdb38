"""The policy of a team: each agent acts on its own observation alone."""

import dataclasses
import math
from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.config.run_config import Config
from ppo_db.learners.composite.parts import part_agent
from ppo_db.models.distributions import sampling_noise
from ppo_db.models.layers import Layers, float32
from ppo_db.models.policies import MlpPolicy, PolicyOutput
from ppo_db.models.policy import Policy
from ppo_db_envs.spec import EnvSpec, ObservationSpec
from ppo_db_envs.teams.layout import TeamLayout


class TeamPolicy(Policy):
    """`parts` are whole agents, and part i plays the members that `groups[i]` lists.

    The policy's values have a column for each member. So do its notes, which are the members' log-probabilities.
    """

    is_central = False

    def __init__(self, config: Config, spec: EnvSpec, layers: Layers) -> None:
        self.layout, count = TeamLayout(spec.members), len(spec.members)
        self.value_heads = self.note_width = count
        self.groups = [list(range(count))] if config.algo_settings["share_weights"] else [[n] for n in range(count)]
        self._dtype = tf.as_dtype(spec.action.dtype)
        self._sizes = [member.action.size for member in spec.members]
        self.parts = [part_agent(config, self._spec_of(group), number) for number, group in enumerate(self.groups)]
        for part, group in zip(self.parts, self.groups, strict=True):
            if self.is_central:
                seen = ObservationSpec((spec.observation.shape[0] + self.tags(group).shape[1],))
                critic_spec = EnvSpec(seen, part.spec.action)
                part.policy.central_critic = MlpPolicy(critic_spec, part.layers("central critic"), hidden=config.hidden)

    @staticmethod
    def tags(group: list[int]) -> np.ndarray:
        """Returns one-hot tags [members, width], which tell apart the members that share their weights."""
        return np.eye(len(group), len(group) if len(group) > 1 else 0, dtype=np.float32)

    def inputs(self, raw: tf.Tensor, scaled: tf.Tensor) -> tf.Tensor:
        """Each part scales its own observations. The team's scaling serves central critics."""
        return tf.stack([raw, scaled], axis=1)

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return np.concatenate([sampling_noise(member.action, rng, shape) for member in self.layout.members], axis=-1)

    def __call__(self, inputs: tf.Tensor, memory: tf.Tensor | None = None) -> PolicyOutput:
        distributions, values = [], []
        for part, group in zip(self.parts, self.groups, strict=True):
            for index, tag in zip(group, self.tags(group), strict=True):
                tags = tf.zeros_like(inputs[:, 0, :1]) + tag
                seen = tf.concat([inputs[:, 0, self.layout.observations[index]], tags], axis=1)
                distribution, value, _ = part.policy(part.scaling(tf.reshape(seen, (-1, *part.spec.observation.shape))))
                if self.is_central:
                    value = part.policy.central_critic(tf.concat([inputs[:, 1], tags], axis=1)).values
                distributions.append(distribution)
                values.append(value)
        return PolicyOutput(_Joint(distributions, self._sizes, self._dtype), tf.concat(values, axis=1), memory)

    def decide(self, observations: tf.Tensor, memory: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        joint, values, _ = self(observations)
        log_probs = tf.stack([part.log_prob(own) for part, own in zip(joint.parts, joint.each(noise), strict=True)], 1)
        return joint.sample(noise), tf.reduce_sum(log_probs, axis=1), values, memory, log_probs

    def _spec_of(self, group: list[int]) -> EnvSpec:
        _, observation, action = self.layout.members[group[0]]
        if tags := self.tags(group).shape[1]:
            observation = dataclasses.replace(observation, shape=(math.prod(observation.shape) + tags,))
        return EnvSpec(observation, action)


class CentralCriticPolicy(TeamPolicy):
    """MAPPO's policy. Each part also has a `central_critic`, which sees the whole team's observation."""

    is_central = True


class _Joint:
    """The members' distributions, as one over the team's action."""

    def __init__(self, parts: list[Any], sizes: list[int], dtype: tf.DType) -> None:
        self.parts = parts
        self.parameters = tf.concat([part.parameters for part in parts], axis=1)
        self._sizes = sizes
        self._dtype = dtype

    def each(self, noise: tf.Tensor) -> list[tf.Tensor]:
        return [part.sample(own) for part, own in zip(self.parts, tf.split(noise, self._sizes, axis=-1), strict=True)]

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        columns = [own[:, None] if own.shape.rank == 1 else own for own in self.each(noise)]
        return tf.cast(tf.concat(list(map(float32, columns)), axis=1), self._dtype)
