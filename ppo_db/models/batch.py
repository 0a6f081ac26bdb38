"""Views of a rollout on the device. They gather only what is read, and frames stay uint8 until then."""

import dataclasses
import functools
import zlib
from typing import Any, Generic, NamedTuple, TypeVar

import tensorflow as tf

from ppo_db.models.scaling import Scaling
from ppo_db_envs.spec import EnvSpec

TargetsType = TypeVar("TargetsType")


class RolloutTensors(NamedTuple):
    """T steps of N envs on the device."""

    frames: tf.Tensor  # As in a FrameStore
    stacks: tf.Tensor  # [N, T + 1, frames per stack], the rows of `frames` that make each observation
    actions: tf.Tensor  # [N · T, ...]
    embeddings: dict[str, tf.Tensor]  # What the bonus's `embed` returned, with a row per observation
    targets: Any = ()  # The learner's named tuple of tensors, with a row per transition


@dataclasses.dataclass(frozen=True)
class Source:
    """What the views of one graph share."""

    tensors: RolloutTensors
    spec: EnvSpec
    scaling: Scaling
    seed: tf.Tensor


class Rows:
    """Some rows of a rollout. Noise depends on the gradient step, the rows and its name, and on nothing else."""

    def __init__(self, source: Source, rows: tf.Tensor) -> None:
        self._source = source
        self._rows = rows
        self.size: int = rows.shape[0]

    def normal(self, name: str, *shape: int) -> tf.Tensor:
        """Standard normal noise, [B, *shape]."""
        return tf.random.stateless_normal((self.size, *shape), self._seed(name))

    def uniform(self, name: str, *shape: int) -> tf.Tensor:
        """Noise on [0, 1), [B, *shape]."""
        return tf.random.stateless_uniform((self.size, *shape), self._seed(name))

    def _seed(self, name: str) -> tf.Tensor:
        return tf.stack([self._source.seed, tf.cast(self._rows[0], tf.int64) * 2**32 + zlib.crc32(name.encode())])


class Observations(Rows):
    """B observations."""

    @functools.cached_property
    def raw(self) -> tf.Tensor:
        """As the env gave them: uint8 images or float32 vectors."""
        frames = [tf.gather(self._source.tensors.frames, index) for index in tf.unstack(self._stacks, axis=1)]
        if len(frames) != 4:
            return tf.concat(frames, axis=-1)
        # Four bytes make one integer, which interleaves them three times faster than a concatenation.
        packed = functools.reduce(lambda high, low: high * 256 + low, (tf.cast(f, tf.uint32) for f in frames[::-1]))
        return tf.bitcast(tf.squeeze(packed, -1), tf.uint8)

    @functools.cached_property
    def scaled(self) -> tf.Tensor:
        """As the policy sees them."""
        return self._source.scaling(self.raw)

    @functools.cached_property
    def newest_frame(self) -> tf.Tensor:
        """The last frame of each stack, or the whole observation where there is no stack. Not scaled."""
        return tf.gather(self._source.tensors.frames, self._stacks[:, -1])

    def embedding(self, name: str) -> tf.Tensor:
        """What the bonus's `embed` returned under this name."""
        return tf.gather(self._source.tensors.embeddings[name], self._rows)

    @functools.cached_property
    def _stacks(self) -> tf.Tensor:
        stacks = self._source.tensors.stacks
        return tf.gather(tf.reshape(stacks, (-1, stacks.shape[2])), self._rows)


class Transitions(Rows, Generic[TargetsType]):
    """B transitions. In training they are a slice of `minibatch`, in which they lie at `positions`."""

    def __init__(
        self,
        source: Source,
        rows: tf.Tensor,
        minibatch: "Transitions[TargetsType] | None" = None,
        first: tf.Tensor | int = 0,
    ) -> None:
        super().__init__(source, rows)
        self.minibatch: Transitions[TargetsType] = minibatch or self
        self.positions = first + tf.range(self.size)
        steps = source.tensors.stacks.shape[1] - 1
        # Each env has one more observation than it has transitions.
        self.observations = Observations(source, rows + rows // steps)
        self.next_observations = Observations(source, rows + rows // steps + 1)

    def __getitem__(self, name: str) -> tf.Tensor:
        """`actions` and, in training, `advantages`, `returns`, `game_returns` or `log_probs`."""
        if name == "actions":
            return self.actions
        if not hasattr(self.targets, name):
            raise KeyError(name)
        return getattr(self.targets, name)

    @property
    def actions(self) -> tf.Tensor:
        return tf.gather(self._source.tensors.actions, self._rows)

    @functools.cached_property
    def targets(self) -> TargetsType:
        """These rows of the learner's targets. A graph drops those that it does not read."""
        return tf.nest.map_structure(lambda tensor: tf.gather(tensor, self._rows), self._source.tensors.targets)

    @functools.cached_property
    def action_vectors(self) -> tf.Tensor:
        """[B, action size]: one-hot choices, or continuous actions as the env received them."""
        action = self._source.spec.action
        if action.is_discrete:
            return tf.one_hot(self.actions, action.size)
        return tf.clip_by_value(self.actions, action.low, action.high)
