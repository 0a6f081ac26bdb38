"""The replay: each env's latest steps, in a ring that stores every frame once.

A step holds the newest frame of the observation that it led to, which at an episode's end is the true final one.
The first frame of each episode is kept beside the ring, or its whole first stack if it starts from a stored state.
So a stored step never changes, and can be saved just once.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppo_db_envs.spec import ObservationSpec
from ppo_db_rollouts.frame_store import FrameStore, padded
from ppo_db_rollouts.trajectory import Trajectory

Stretch = dict[str, Any]
"""Some consecutive steps of every env, as plain data. See `Replay.stretch`."""


class Sample(NamedTuple):
    """B sequences of L consecutive steps. A sequence may run on into its env's next episode."""

    store: FrameStore
    """[B · L, 2]: each step's observation, and the one that it led to."""
    fields: dict[str, np.ndarray]
    """[B, L, ...]: `actions`, `game_rewards`, `terminated`, `starts`, and whatever else was added."""
    continues: np.ndarray
    """[B, L]: true where the sequence's next entry is the next step of the same episode."""


def _as_stacks(spec: ObservationSpec, first: np.ndarray) -> np.ndarray:
    """Returns episodes' first observations, given those or only their newest frames."""
    return first if first.shape[-1] == spec.shape[-1] else padded(spec, first)


def side_by_side(spec: ObservationSpec, stretches: Sequence[Stretch]) -> Stretch:
    """Joins stretches of the same times into one that has all their envs."""
    fields = [stretch["fields"] for stretch in stretches]
    frames = np.concatenate([_as_stacks(spec, stretch["first_frames"]) for stretch in stretches])
    frame_times = np.concatenate([np.nonzero(of_stretch["starts"])[0] for of_stretch in fields])
    return {
        "time": stretches[0]["time"],
        "fields": {name: np.concatenate([of_stretch[name] for of_stretch in fields], axis=1) for name in fields[0]},
        "first_frames": frames[np.argsort(frame_times, kind="stable")],
    }


class Replay:
    """Keeps the latest `capacity` steps of each env. Times count an env's steps from the start of the run.

    It holds `spare` older steps too, which are not sampled, so that it can still be saved as it was that long ago.
    """

    def __init__(self, spec: ObservationSpec, num_envs: int, capacity: int, spare: int = 0) -> None:
        self.capacity = capacity
        self.num_envs = num_envs
        self.time = 0
        """The time of the next step to be added."""
        self.spec = spec
        self._slots = capacity + spec.frame_stack + spare
        self._held_since = 0
        self._ring: dict[str, np.ndarray] = {}  # [slots, envs, ...] each
        self._first_frames: dict[int, dict[int, np.ndarray]] = {}  # By time, and then by env

    def __len__(self) -> int:
        """Returns the number of steps that can be sampled."""
        return (self.time - self._oldest) * self.num_envs

    def add(self, trajectory: Trajectory, extras: Mapping[str, np.ndarray] | None = None) -> None:
        """Appends a rollout. `extras` are more [N, T, ...] arrays to sample with it."""
        store, starts = trajectory.store, trajectory.starts[:, :-1]
        outcomes = store.frames[store.index[:, 1:, -1]]
        outcomes[trajectory.ends] = trajectory.final_observations[..., -outcomes.shape[-1] :]
        fields = {
            "outcomes": outcomes,
            "actions": trajectory.actions,
            "game_rewards": trajectory.game_rewards,
            "terminated": trajectory.terminated,
            "starts": starts,
            **(extras or {}),
        }
        self.append(
            {
                "time": self.time,
                "fields": {name: np.swapaxes(array, 0, 1) for name, array in fields.items()},
                "first_frames": store.stacked(np.swapaxes(store.index[:, :-1], 0, 1)[starts.T]),
            }
        )

    def sample(self, rng: np.random.Generator, count: int, length: int = 1, *, whole: bool = False) -> Sample:
        """Draws `count` sequences that start at uniformly random steps.

        A sequence that reaches the newest step is padded with copies of it, where `continues` is false. With `whole`,
        sequences start early enough to need no padding.
        """
        latest_start = max(self._oldest, self.time - (length if whole else 1))
        first_times = rng.integers(self._oldest, latest_start + 1, count)
        return self.sequences(rng.integers(self.num_envs, size=count), first_times, length)

    def newest(self, length: int) -> Sample:
        """Returns the last `length` steps of each env."""
        return self.sequences(np.arange(self.num_envs), np.full(self.num_envs, self.time - length), length)

    def sequences(self, envs: np.ndarray, first_times: np.ndarray, length: int) -> Sample:
        wanted = first_times[:, None] + np.arange(length)
        times, envs = np.minimum(wanted, self.time - 1), np.repeat(envs[:, None], length, axis=1)
        fields = {name: self._read(name, times, envs) for name in self._ring if name != "outcomes"}
        continues = np.zeros(times.shape, bool)
        continues[:, :-1] = (wanted[:, 1:] < self.time) & ~fields["starts"][:, 1:]
        return Sample(self._observations(times.ravel(), envs.ravel()), fields, continues)

    def first_needed(self, time: int) -> int:
        """Returns the earliest step that a sample could read when the replay was at `time`."""
        return max(self._held_since, time - self.capacity - self.spec.frame_stack)

    def stretch(self, first: int, stop: int) -> Stretch:
        """Copies the steps from `first` up to `stop`: `fields` [T, N, ...], and each new episode's first frames."""
        slots = np.arange(first, stop) % self._slots
        fields = {name: array[slots] for name, array in self._ring.items()}
        frames = [frame for time in range(first, stop) for frame in self._first_frames.get(time, {}).values()]
        is_whole = any(frame.shape != self.spec.frame.shape for frame in frames)
        shape = self.spec.shape if is_whole else self.spec.frame.shape
        first_frames = np.array([_as_stacks(self.spec, one) if is_whole else one for one in frames], self.spec.dtype)
        return {"time": first, "fields": fields, "first_frames": first_frames.reshape(-1, *shape)}

    def append(self, stretch: Stretch, first_env: int = 0) -> None:
        """Adds the steps that `stretch` copied, from its env `first_env` on. If it has too few envs, they repeat."""
        fields, first = stretch["fields"], stretch["time"]
        if first != self.time:
            self.clear(first)
        steps, their_envs = fields["starts"].shape
        envs = (first_env + np.arange(self.num_envs)) % their_envs
        slots = np.arange(first, first + steps) % self._slots
        for name, array in fields.items():
            if name not in self._ring:
                self._ring[name] = np.zeros((self._slots, self.num_envs, *array.shape[2:]), array.dtype)
            self._ring[name][slots[-self._slots :]] = array[-self._slots :, envs]

        frame_rows = np.cumsum(fields["starts"]).reshape(steps, their_envs) - 1
        for step, env in np.argwhere(fields["starts"][:, envs]).tolist():
            frame = stretch["first_frames"][frame_rows[step, envs[env]]]
            self._first_frames.setdefault(first + step, {})[env] = self._without_padding(frame).copy()
        for time in range(first, first + steps):
            self._first_frames.pop(time - self._slots, None)
        self.time = first + steps

    def clear(self, time: int = 0) -> None:
        """Forgets all steps, and goes on from `time`."""
        self.time = self._held_since = time
        self._first_frames.clear()

    def bytes_per_time(self) -> int:
        """Returns the bytes that one step of all envs takes."""
        return sum(array[0].nbytes for array in self._ring.values())

    @property
    def _oldest(self) -> int:
        """The earliest step whose observation is whole, and which is among the latest `capacity`."""
        first = self.first_needed(self.time)
        return max(first + self.spec.frame_stack if self._held_since else 0, self.time - self.capacity)

    def _without_padding(self, first: np.ndarray) -> np.ndarray:
        newest = first[..., -self.spec.frame.shape[-1] :]
        return newest if np.array_equal(_as_stacks(self.spec, first), _as_stacks(self.spec, newest)) else first

    def _read(self, name: str, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        ring = self._ring[name]
        return ring.reshape(-1, *ring.shape[2:]).take(times % self._slots * self.num_envs + envs, axis=0)

    def _observations(self, times: np.ndarray, envs: np.ndarray) -> FrameStore:
        """Rebuilds each step's observation and the next one. They overlap in all frames but one."""
        stack, count = self.spec.frame_stack, len(times)
        # Frame k of a step is the newest one of the observation at `frame_times[:, k]`.
        frame_times = times[:, None] + np.arange(1 - stack, 2)
        frames = self._read("outcomes", frame_times - 1, envs[:, None])
        is_start = self._read("starts", frame_times[:, :-1], envs[:, None]) & (frame_times[:, :-1] >= 0)
        # If two episodes start within one stack, the later one is written last, and so wins.
        for row, place in np.argwhere(is_start).tolist():
            first = _as_stacks(self.spec, self._first_frames[int(frame_times[row, place])][int(envs[row])])
            frames[row, : place + 1] = np.split(first, stack, axis=-1)[-1 - place :]
        index = (stack + 1) * np.arange(count)[:, None, None] + np.arange(2)[:, None] + np.arange(stack)
        return FrameStore(self.spec, frames.reshape(-1, *frames.shape[2:]), index.astype(np.int32))
