"""Views of a rollout on the device. They gather only what is read, and frames stay uint8 until then."""

import dataclasses
import functools
import math
import zlib
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from ppo_db.compute.devices import on_gpu
from ppo_db.models.actions import action_vectors
from ppo_db.models.encoders import ImageEncoder
from ppo_db.models.frame_words import as_words, gather_stacks
from ppo_db.models.patches import Patches
from ppo_db.models.scaling import Scaling
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts.frame_store import ALIGNMENT, FrameStore
from ppo_db_rollouts.play import Steps

TargetsType = TypeVar("TargetsType")


_ROOM_FOR_FINALS = 8
"""A rollout has room for a final observation in every 8th step, or else in all: two shapes need only two graphs."""


class Finals(NamedTuple):
    """The true final observations of episodes. Their rows follow those of the rollout's other observations."""

    stacks: tf.Tensor  # [room, frames per stack]
    next_rows: tf.Tensor  # [N · T], the observation that each transition led to


class RolloutTensors(NamedTuple):
    """T steps of N envs on the device."""

    frames: tf.Tensor  # As in a FrameStore, except that a GPU holds images as `frame_words`
    stacks: tf.Tensor  # [N, T + 1, frames per stack], the rows of `frames` that make each observation
    actions: tf.Tensor  # [N · T, ...]
    embeddings: dict[str, tf.Tensor]  # What the bonus's `embed` returned, with a row per observation
    notes: dict[str, tf.Tensor]  # What a bonus with memory left for its loss, with a row per transition
    targets: Any = ()  # The learner's named tuple of tensors, with a row per transition
    finals: Finals | tuple[()] = ()  # Without them, an episode's last step leads to the next one's first observation
    repeats: Literal[True] | tuple[()] = ()  # Whether encoders take its images as `Patches`

    @property
    def observation_count(self) -> int:
        return self.stacks.shape[:2].num_elements() + (self.finals.stacks.shape[0] if self.finals else 0)

    def observation_rows(self, transitions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The rows of the observations before and after these transitions."""
        # Each env has one more observation than it has transitions.
        before = transitions + transitions // (self.stacks.shape[1] - 1)
        return before, tf.gather(self.finals.next_rows, transitions) if self.finals else before + 1

    def only_play(self) -> "RolloutTensors":
        """Without what was computed from it, so that a graph is traced once whatever has been added."""
        return self._replace(embeddings={}, notes={}, targets=())


def to_device(spec: EnvSpec, store: FrameStore, actions: np.ndarray) -> RolloutTensors:
    rows = actions.reshape(-1, *spec.action.shape).astype(spec.action.dtype)
    frames = as_words(store.frames) if store.frames.dtype == np.uint8 and on_gpu() else store.frames
    return RolloutTensors(tf.identity(frames), _index_to_device(store.index), tf.identity(rows), {}, {})


def lend_to_device(spec: EnvSpec, store: FrameStore, actions: np.ndarray) -> RolloutTensors:
    """The same, but valid only until the store is next written. A CPU then needs no second copy of the images."""
    frames = store.frames
    if on_gpu() or not (store.spec.is_image and frames.flags.carray) or frames.ctypes.data % ALIGNMENT:
        return to_device(spec, store, actions)
    without_frames = to_device(spec, FrameStore(store.spec, frames[:0], store.index), actions)
    return without_frames._replace(frames=tf.experimental.dlpack.from_dlpack(frames.__dlpack__()))


def _index_to_device(index: np.ndarray) -> tf.Tensor:
    # TensorFlow keeps an int32 tensor on the host, and would copy it to the GPU for every gather.
    return tf.identity(index.astype(np.int64) if on_gpu() else index)


def to_device_with_finals(spec: EnvSpec, steps: Steps) -> RolloutTensors:
    store, ends, count = steps.store, steps.ends, len(steps.final_observations)
    room = math.ceil(ends.size / _ROOM_FOR_FINALS)
    if count > room:
        room = ends.size
    # Only a final observation's newest frame is new. The others are those of the observation before it.
    newest = np.zeros((room, *store.frames.shape[1:]), store.frames.dtype)
    newest[:count] = steps.final_observations[..., -newest.shape[-1] :]
    stacks = np.zeros((room, store.index.shape[2]), np.int32)
    stacks[:count, :-1] = store.index[:, :-1][ends][:, 1:]
    stacks[:, -1] = len(store.frames) + np.arange(room)

    rows = np.arange(steps.starts.size, dtype=np.int32).reshape(steps.starts.shape)
    next_rows = rows[:, 1:].copy()
    next_rows[ends] = rows.size + np.arange(count)
    tensors = to_device(
        spec, FrameStore(store.spec, np.concatenate([store.frames, newest]), store.index), steps.actions
    )
    return tensors._replace(finals=Finals(_index_to_device(stacks), tf.identity(next_rows.ravel())))


@dataclasses.dataclass(frozen=True)
class Source:
    """What the views of one graph share."""

    tensors: RolloutTensors
    spec: EnvSpec
    scaling: Scaling
    seed: tf.Tensor


def _noise_algorithm() -> str:
    # The automatic choice is Philox too, but XLA's version of it reads only the lower 32 bits of each seed.
    return "auto_select" if tf.__internal__.get_enclosing_xla_context() is None else "philox"


class Rows:
    """Some rows of a rollout. Noise depends on the gradient step, the rows and its name, and on nothing else."""

    def __init__(self, source: Source, rows: tf.Tensor) -> None:
        self._source = source
        self._rows = rows
        self.size: int = rows.shape[0]

    def normal(self, name: str, *shape: int) -> tf.Tensor:
        """Standard normal noise, [B, *shape]."""
        return tf.random.stateless_normal((self.size, *shape), self._seed(name), alg=_noise_algorithm())

    def uniform(self, name: str, *shape: int) -> tf.Tensor:
        """Noise on [0, 1), [B, *shape]."""
        return tf.random.stateless_uniform((self.size, *shape), self._seed(name), alg=_noise_algorithm())

    def _seed(self, name: str) -> tf.Tensor:
        return tf.stack([self._source.seed, tf.cast(self._rows[0], tf.int64) * 2**32 + zlib.crc32(name.encode())])


class Observations(Rows):
    """B observations."""

    @functools.cached_property
    def raw(self) -> tf.Tensor:
        """As the env gave them: uint8 images or float32 vectors."""
        return self._gather(self._stacks)

    @functools.cached_property
    def scaled(self) -> tf.Tensor:
        """As the policy sees them."""
        return self._source.scaling(self.raw)

    def scaled_for(self, encoder: object) -> tf.Tensor | Patches:
        """`scaled`, in the form that this encoder reads most quickly. No gradient reaches it."""
        return self._patches if self._source.tensors.repeats and type(encoder) is ImageEncoder else self.scaled

    @functools.cached_property
    def _patches(self) -> Patches:
        return Patches(tf.gather(self._source.tensors.frames, self._stacks), self._source.scaling)

    @functools.cached_property
    def newest_frame(self) -> tf.Tensor:
        """The last frame of each stack, or the whole observation where there is no stack. Not scaled."""
        return self._gather(self._stacks[:, -1:])

    def embedding(self, name: str) -> tf.Tensor:
        """What the bonus's `embed` returned under this name."""
        return tf.gather(self._source.tensors.embeddings[name], self._rows)

    def _gather(self, stacks: tf.Tensor) -> tf.Tensor:
        """The frames that each row of `stacks` names, joined along their last axis."""
        stored = self._source.tensors.frames
        if stored.dtype == tf.int64:
            return gather_stacks(stored, stacks, self._source.spec.observation.frame.shape)
        frames = [tf.gather(stored, index) for index in tf.unstack(stacks, axis=1)]
        if len(frames) != 4:
            return tf.concat(frames, axis=-1)
        # Four bytes make one integer, which interleaves them three times faster than a concatenation.
        packed = functools.reduce(lambda high, low: high * 256 + low, (tf.cast(f, tf.uint32) for f in frames[::-1]))
        return tf.bitcast(tf.squeeze(packed, -1), tf.uint8)

    @functools.cached_property
    def _stacks(self) -> tf.Tensor:
        tensors = self._source.tensors
        stacks = tf.reshape(tensors.stacks, (-1, tensors.stacks.shape[2]))
        if tensors.finals:
            stacks = tf.concat([stacks, tensors.finals.stacks], axis=0)
        return tf.gather(stacks, self._rows)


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
        before, after = source.tensors.observation_rows(rows)
        self.observations, self.next_observations = Observations(source, before), Observations(source, after)

    def __getitem__(self, name: str) -> tf.Tensor:
        """`actions` and, in training, `advantages`, `returns`, `game_returns` or `log_probs`."""
        if name == "actions":
            return self.actions
        if not hasattr(self.targets, name):
            raise KeyError(name)
        return getattr(self.targets, name)

    def drawn_from(self, others: RolloutTensors) -> "Transitions":
        """As many random transitions of other play, which are scaled as these are."""
        rows = tf.cast(self.uniform("other rows") * others.actions.shape[0], tf.int32)
        return Transitions(dataclasses.replace(self._source, tensors=others), rows)

    def note(self, name: str) -> tf.Tensor:
        """What a bonus with memory put in `play.notes` under this name."""
        return tf.gather(self._source.tensors.notes[name], self._rows)

    @property
    def actions(self) -> tf.Tensor:
        return tf.gather(self._source.tensors.actions, self._rows)

    @functools.cached_property
    def targets(self) -> TargetsType:
        """These rows of the learner's targets. A graph drops those that it does not read."""
        return tf.nest.map_structure(lambda tensor: tf.gather(tensor, self._rows), self._source.tensors.targets)

    @functools.cached_property
    def action_vectors(self) -> tf.Tensor:
        """[B, action size]: one-hot choices, or continuous actions within their bounds. See `action_vectors`."""
        return action_vectors(self._source.spec.action, self.actions)
