"""A rollout's observations, with each frame of a stack stored once."""

import math
from collections.abc import Sequence

import numpy as np

from ppo_db_envs.spec import ObservationSpec
from ppo_db_rollouts.moments import Moments

ALIGNMENT = 64
"""TensorFlow can use an array without copying it if its address is a multiple of this many bytes."""


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size].view(dtype).reshape(shape)


def padded(spec: ObservationSpec, newest: np.ndarray) -> np.ndarray:
    """Returns the stacks with which episodes usually start, given their newest frames."""
    padding = newest if spec.stack_padding == "repeat" else np.zeros_like(newest)
    return np.concatenate([padding] * (spec.frame_stack - 1) + [newest], axis=-1)


class FrameStore:
    """Observation (env, t), for t from 0 to `steps` inclusive, is the stack of `frames[index[env, t]]`.

    Where observations are not stacks, a frame is a whole observation. Frame 0 is blank.
    """

    def __init__(self, spec: ObservationSpec, frames: np.ndarray, index: np.ndarray) -> None:
        self.spec = spec
        self.frames = frames
        self.index = index
        self._next_spare = 0  # The first unused row of `frames`, while a rollout is being recorded

    @classmethod
    def empty(cls, spec: ObservationSpec, num_envs: int, steps: int) -> "FrameStore":
        frames = _aligned_zeros((1 + num_envs * (steps + spec.frame_stack), *spec.frame.shape), spec.dtype)
        return cls(spec, frames, np.zeros((num_envs, steps + 1, spec.frame_stack), np.int32))

    @classmethod
    def of(cls, spec: ObservationSpec, observations: np.ndarray) -> "FrameStore":
        """Stores [env, time, ...] observations that need not follow from one another."""
        frames = np.stack(np.split(observations, spec.frame_stack, axis=-1), axis=2)
        index = np.arange(np.prod(frames.shape[:3]), dtype=np.int32).reshape(frames.shape[:3])
        return cls(spec, frames.reshape(-1, *spec.frame.shape).astype(spec.dtype), index)

    @classmethod
    def of_steps(cls, spec: ObservationSpec, before: Sequence[np.ndarray], after: Sequence[np.ndarray]) -> "FrameStore":
        """Stores one step for each env. Of a stack after a step, only the newest frame is new."""
        stack = spec.frame_stack
        frames = _aligned_zeros((len(before), stack + 1, *spec.frame.shape), spec.dtype)
        for own, earlier, later in zip(frames, before, after, strict=True):
            own[:-1], own[-1] = np.split(earlier, stack, axis=-1), later[..., -spec.frame.shape[-1] :]
        index = (stack + 1) * np.arange(len(before))[:, None, None] + np.arange(2)[:, None] + np.arange(stack)
        return cls(spec, frames.reshape(-1, *spec.frame.shape), index.astype(np.int32))

    @classmethod
    def joined(cls, stores: Sequence["FrameStore"]) -> "FrameStore":
        """Concatenates the stores of consecutive rollouts."""
        offsets = np.cumsum([0, *(len(store.frames) for store in stores[:-1])], dtype=np.int32)
        indices = [store.index + offset for store, offset in zip(stores, offsets, strict=True)]
        index = np.concatenate([*(part[:, :-1] for part in indices), indices[-1][:, -1:]], axis=1)
        return cls(stores[0].spec, np.concatenate([store.frames for store in stores]), index)

    def copy(self) -> "FrameStore":
        return FrameStore(self.spec, self.frames.copy(), self.index.copy())

    def record(self, envs: slice, time: int, observations: np.ndarray, starts: np.ndarray) -> None:
        """Adds what `envs` see at `time`. `starts` marks the first observations of episodes."""
        stack = self.spec.frame_stack
        slots_per_env = self.index.shape[1] - 1 + stack
        regular = 1 + len(self.index) * slots_per_env
        if time == 0:
            self._next_spare = regular
        slots = self.frames[1:regular].reshape(-1, slots_per_env, *self.frames.shape[1:])[envs]
        oldest = 1 + np.arange(envs.start, envs.stop) * slots_per_env + time
        index = self.index[envs, time]
        if stack == 1:
            slots[:, time] = observations
            index[:, 0] = oldest
        elif time == 0:
            slots[:, :stack, ..., 0] = np.moveaxis(observations, -1, 1)
            index[:] = oldest[:, None] + np.arange(stack)
        else:
            slots[:, time + stack - 1] = observations[..., -1:]
            index[:, -1] = oldest + stack - 1
            padding = index[:, -1:] if self.spec.stack_padding == "repeat" else 0
            index[:, :-1] = np.where(starts[:, None], padding, self.index[envs, time - 1, 1:])
            for row in starts.nonzero()[0]:  # An episode that starts from a stored state has real frames, not padding.
                if not np.array_equal(observations[row], padded(self.spec, observations[row, ..., -1:])):
                    index[row, :-1] = self._add_spares(np.moveaxis(observations[row, ..., :-1], -1, 0)[..., None])

    def _add_spares(self, frames: np.ndarray) -> np.ndarray:
        """Stores frames behind the regular ones, and returns their rows."""
        rows = self._next_spare + np.arange(len(frames))
        if rows[-1] >= len(self.frames):  # It grows in large steps, since graphs are traced again for each new shape.
            grown = _aligned_zeros((rows[-1] + 1 + len(self.frames) // 4, *self.frames.shape[1:]), self.frames.dtype)
            grown[: len(self.frames)] = self.frames
            self.frames = grown
        self.frames[rows] = frames
        self._next_spare += len(frames)
        return rows

    def observations(self, time: int) -> np.ndarray:
        """Returns every env's observation at `time`."""
        return self.stacked(self.index[:, time])

    def stacked(self, index: np.ndarray) -> np.ndarray:
        """Builds observations from entries of `index`: [..., frames per stack] -> [..., *observation shape]."""
        return np.concatenate([self.frames[rows] for rows in np.moveaxis(index, -1, 0)], axis=-1)

    def newest_frames(self) -> np.ndarray:
        """The newest frame of every observation that was acted on: [env · time, ...]."""
        return self.frames[self.index[:, :-1, -1].ravel()]

    def moments(self) -> Moments:
        """Returns the mean and variance of each element, over the observations that were acted on."""
        if self.spec.frame_stack == 1:
            return Moments.of(self.newest_frames())
        return Moments.pool(Moments.of(self.observations(time)) for time in range(self.index.shape[1] - 1))
