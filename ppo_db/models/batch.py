"""A rollout as tensors on the device, and the batches of it that policies and bonuses receive.

`RolloutTensors` holds T steps of N envs. `Transitions` and `Observations` are batches of B rows of it. They hold only
row numbers, and gather a value when it is read. Each frame is stored once, as uint8, and stacked only then.
"""

import dataclasses
import functools
import math
import zlib
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from ppo_db.compute.devices import on_gpu
from ppo_db.compute.private_apis import may_be_tracing_for_xla
from ppo_db.models.actions import action_vectors
from ppo_db.models.encoders import ImageEncoder
from ppo_db.models.frame_words import as_words, gather_stacks
from ppo_db.models.patches import Patches
from ppo_db.models.scaling import Scaling
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts.frame_store import ALIGNMENT, FrameStore
from ppo_db_rollouts.play import Steps

TargetsType = TypeVar("TargetsType")


_STEPS_PER_FINAL = 8
"""A rollout has room for one final observation per 8 steps, or if that is too few, for one per step.

Every new shape makes TensorFlow trace its graphs again, so there are only these two.
"""


class Finals(NamedTuple):
    """The true final observations of episodes that ended in a rollout. Their rows follow the other observations'."""

    stacks: tf.Tensor  # [room, frames per stack], the rows of `frames` that make each final observation
    next_rows: tf.Tensor  # [N · T], the row of the observation that each transition led to


class RolloutTensors(NamedTuple):
    """T steps of N envs on the device. Each env has T transitions and T + 1 observations, numbered env by env."""

    frames: tf.Tensor  # Every frame once, as in a FrameStore. On a GPU, images are packed by `frame_words`
    stacks: tf.Tensor  # [N, T + 1, frames per stack], the rows of `frames` that make each observation
    actions: tf.Tensor  # [N · T, ...]
    embeddings: dict[str, tf.Tensor]  # What the bonus's `embed` returned, with a row per observation
    notes: dict[str, tf.Tensor]  # What a bonus with memory left for its loss, with a row per transition
    targets: Any = ()  # The learner's named tuple of advantages, returns and the like, with a row per transition
    # Below, () stands for None and False, which a `DirectCall` cannot take as arguments.
    finals: Finals | tuple[()] = ()  # Without them, an episode's last step leads to the next one's first observation
    repeats: Literal[True] | tuple[()] = ()  # True if its images repeat enough for encoders to take `Patches`
    successes: Any = ()  # For self-imitation, the `RolloutTensors` of a sample of earlier steps

    @property
    def observation_count(self) -> int:
        return self.stacks.shape[:2].num_elements() + (self.finals.stacks.shape[0] if self.finals else 0)

    def observation_rows(self, transitions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the rows of the observations before and after these transitions."""
        # Each env has one more observation than it has transitions.
        before = transitions + transitions // (self.stacks.shape[1] - 1)
        return before, tf.gather(self.finals.next_rows, transitions) if self.finals else before + 1

    def only_play(self) -> "RolloutTensors":
        """Drops the embeddings, notes and targets, so that a graph which ignores them is not traced again for them."""
        return self._replace(embeddings={}, notes={}, targets=(), successes=())


def to_device(spec: EnvSpec, store: FrameStore, actions: np.ndarray) -> RolloutTensors:
    """Copies a rollout's frames and actions to the device."""
    rows = actions.reshape(-1, *spec.action.shape).astype(spec.action.dtype)
    frames = as_words(store.frames) if store.frames.dtype == np.uint8 and on_gpu() else store.frames
    taken = rows_to_device(rows) if spec.action.is_discrete else tf.identity(rows)
    return RolloutTensors(tf.identity(frames), rows_to_device(store.index), taken, {}, {})


def lend_to_device(spec: EnvSpec, store: FrameStore, actions: np.ndarray) -> RolloutTensors:
    """Works like `to_device`, but on a CPU it shares the store's images, so it is valid only until they change."""
    frames = store.frames
    if on_gpu() or not (store.spec.is_image and frames.flags.carray) or frames.ctypes.data % ALIGNMENT:
        return to_device(spec, store, actions)
    without_frames = to_device(spec, FrameStore(store.spec, frames[:0], store.index), actions)
    return without_frames._replace(frames=tf.experimental.dlpack.from_dlpack(frames.__dlpack__()))


def rows_to_device(index: np.ndarray) -> tf.Tensor:
    """Copies row numbers or choices. For a GPU they become int64, since TensorFlow keeps int32 tensors on the host."""
    return tf.identity(index.astype(np.int64) if on_gpu() else index)


def to_device_with_finals(spec: EnvSpec, steps: Steps) -> RolloutTensors:
    """Works like `to_device`, but each episode's last step leads to its true final observation."""
    store, ends, count = steps.store, steps.ends, len(steps.final_observations)
    room = math.ceil(ends.size / _STEPS_PER_FINAL)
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
    return tensors._replace(finals=Finals(rows_to_device(stacks), rows_to_device(next_rows.ravel())))


@dataclasses.dataclass(frozen=True)
class Source:
    """The rollout that batches are drawn from, with the input scaling and the seed of their noise."""

    tensors: RolloutTensors
    spec: EnvSpec
    scaling: Scaling
    seed: tf.Tensor


def _noise_algorithm() -> str:
    # "auto_select" is Philox too, but under XLA it reads only the lower 32 bits of each seed.
    # It also reads the seed on the host, which would have to wait for the GPU.
    return "philox" if on_gpu() or may_be_tracing_for_xla() else "auto_select"


class Rows:
    """B rows of a rollout. Their noise depends only on the source's seed, the first row and the name given to it."""

    def __init__(self, source: Source, rows: tf.Tensor) -> None:
        self._source = source
        self._rows = rows
        self.size: int = rows.shape[0]

    def normal(self, name: str, *shape: int) -> tf.Tensor:
        """Returns standard normal noise [B, *shape]. Different names give independent noise."""
        return tf.random.stateless_normal((self.size, *shape), self._seed(name), alg=_noise_algorithm())

    def uniform(self, name: str, *shape: int) -> tf.Tensor:
        """Returns uniform noise on [0, 1), [B, *shape]. Different names give independent noise."""
        return tf.random.stateless_uniform((self.size, *shape), self._seed(name), alg=_noise_algorithm())

    def _seed(self, name: str) -> tf.Tensor:
        return tf.stack([self._source.seed, tf.cast(self._rows[0], tf.int64) * 2**32 + zlib.crc32(name.encode())])


class Observations(Rows):
    """A batch of B observations."""

    @functools.cached_property
    def raw(self) -> tf.Tensor:
        """The observations as the env gave them: uint8 images or float32 vectors."""
        return self._gather(self._stacks)

    @functools.cached_property
    def scaled(self) -> tf.Tensor:
        """The observations after input scaling, as the policy sees them."""
        return self._source.scaling(self.raw)

    def scaled_for(self, encoder: object) -> tf.Tensor | Patches:
        """Returns `scaled`, or the equivalent `Patches` if this encoder is faster on those. Pass it on unchanged."""
        takes_patches = type(encoder) is ImageEncoder and encoder.takes_patches
        return self._patches if self._source.tensors.repeats and takes_patches else self.scaled

    @functools.cached_property
    def _patches(self) -> Patches:
        return Patches(tf.gather(self._source.tensors.frames, self._stacks), self._source.scaling)

    @functools.cached_property
    def newest_frame(self) -> tf.Tensor:
        """The last frame of each stack, or the whole observation if frames are not stacked. It is not scaled."""
        return self._gather(self._stacks[:, -1:])

    @functools.cached_property
    def scaled_newest_frame(self) -> tf.Tensor:
        """The last frame of `scaled`, at a fraction of its cost."""
        return self._source.scaling.of_newest_frame(self.newest_frame)

    def embedding(self, name: str) -> tf.Tensor:
        """Returns these rows of what the bonus's `embed` returned under this name."""
        return tf.gather(self._source.tensors.embeddings[name], self._rows)

    def _gather(self, stacks: tf.Tensor) -> tf.Tensor:
        """Returns the frames that each row of `stacks` names, joined along their last axis."""
        stored = self._source.tensors.frames
        if stored.dtype == tf.int64:  # Packed for a GPU.
            return gather_stacks(stored, stacks, self._source.spec.observation.frame.shape)
        frames = [tf.gather(stored, stacks[:, depth]) for depth in range(stacks.shape[1])]
        if len(frames) != 4:
            return tf.concat(frames, axis=-1)
        # Packing the four frames' bytes into one integer interleaves them three times faster than tf.concat.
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
    """A batch of B transitions, each with an observation, an action and a next observation.

    Training may compute a minibatch in several slices, and a batch is then one slice. `minibatch` is the whole
    minibatch, and `positions` says where these rows lie in it.
    """

    def __init__(
        self,
        source: Source,
        rows: tf.Tensor,
        minibatch: "Transitions[TargetsType] | None" = None,
        first: tf.Tensor | int = 0,
    ) -> None:
        rows = tf.cast(rows, source.tensors.stacks.dtype)  # Arithmetic on int32 would leave a GPU.
        super().__init__(source, rows)
        self.minibatch: Transitions[TargetsType] = minibatch or self
        self.positions = first + tf.range(self.size)
        before, after = source.tensors.observation_rows(rows)
        self.observations, self.next_observations = Observations(source, before), Observations(source, after)

    def __getitem__(self, name: str) -> tf.Tensor:
        """Returns `actions` or, in training, a target: `advantages`, `returns`, `game_returns` or `log_probs`."""
        if name == "actions":
            return self.actions
        if not hasattr(self.targets, name):
            raise KeyError(name)
        return getattr(self.targets, name)

    def drawn_from(self, others: RolloutTensors, size: int | None = None) -> "Transitions":
        """Returns B, or `size`, random transitions of another rollout, such as demonstrations, scaled alike."""
        rows = tf.cast(self.uniform("other rows")[:size] * others.actions.shape[0], others.stacks.dtype)
        return Transitions(dataclasses.replace(self._source, tensors=others), rows)

    def successes(self, size: int) -> "Transitions":
        """Returns up to B random ones of the earlier steps that the rollout carries for self-imitation."""
        return self.drawn_from(self._source.tensors.successes, size)

    def note(self, name: str) -> tf.Tensor:
        """Returns these rows of what a bonus with memory put in `play.notes` under this name."""
        return tf.gather(self._source.tensors.notes[name], self._rows)

    @property
    def actions(self) -> tf.Tensor:
        return tf.cast(tf.gather(self._source.tensors.actions, self._rows), self._source.spec.action.dtype)

    @functools.cached_property
    def targets(self) -> TargetsType:
        """These rows of the learner's targets. TensorFlow prunes the gathers of those that are never read."""
        return tf.nest.map_structure(lambda tensor: tf.gather(tensor, self._rows), self._source.tensors.targets)

    @functools.cached_property
    def action_vectors(self) -> tf.Tensor:
        """The actions as a network's input, [B, action size]: one-hot choices, or clipped continuous actions."""
        return action_vectors(self._source.spec.action, self.actions)
