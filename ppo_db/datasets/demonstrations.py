"""Stored episodes as arrays, in the form that the networks take."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ppo_db_envs.spec import ObservationSpec
from ppo_db_rollouts import Moments
from ppo_db_rollouts.frame_store import FrameStore

_STACKS_AT_ONCE = 256


class StoredEpisode(NamedTuple):
    observations: np.ndarray  # [T + 1, ...]
    actions: np.ndarray  # [T, ...]
    rewards: np.ndarray  # [T]
    terminated: bool  # False if the episode timed out, or its recording was cut short


@dataclasses.dataclass(frozen=True)
class Demonstrations:
    """The S steps of some episodes, one episode after another."""

    store: FrameStore  # [S, 2]: each step's observation, and the one that it led to
    actions: np.ndarray  # [S, ...]
    rewards: np.ndarray  # [S]
    episodes: list[range]  # The rows of each episode
    terminated: list[bool]  # Whether each episode ended in a terminal state

    @classmethod
    def of(cls, spec: ObservationSpec, episodes: Iterable[StoredEpisode]) -> "Demonstrations":
        """Joins episodes. Each distinct frame is kept once, so a stack of four takes no more memory than one frame."""
        rows_of_frames: dict[bytes, int] = {}
        indices, kept = [], []
        for episode in episodes:
            own = FrameStore.of(spec, episode.observations[None])
            rows = np.array([rows_of_frames.setdefault(frame.tobytes(), len(rows_of_frames)) for frame in own.frames])
            stacks = rows[own.index[0]]
            indices.append(np.stack([stacks[:-1], stacks[1:]], axis=1))
            kept.append(episode._replace(observations=np.zeros(0)))
        frames = np.frombuffer(b"".join(rows_of_frames), spec.dtype).reshape(-1, *spec.frame.shape)
        stops = np.cumsum([len(index) for index in indices]).tolist()
        return cls(
            FrameStore(spec, frames, np.concatenate(indices).astype(np.int32)),
            np.concatenate([episode.actions for episode in kept]),
            np.concatenate([episode.rewards for episode in kept]),
            list(map(range, [0, *stops], stops)),
            [episode.terminated for episode in kept],
        )

    def __len__(self) -> int:
        return len(self.actions)

    def summary(self) -> str:
        """Gives the size and the scores, against which a reader of the log can judge an imitator."""
        scores = np.array([self.rewards[rows].sum() for rows in self.episodes])
        size = f"{len(self):,} steps in {len(scores):,} episodes"
        if not np.isfinite(scores).all():
            return f"{size}, whose scores are not stored"
        return f"{size}, with a mean score of {scores.mean():.2f} (from {scores.min():.2f} to {scores.max():.2f})"

    def pairs(self, rows: np.ndarray | range) -> np.ndarray:
        """Returns the observations before and after these steps: [B, 2, ...]."""
        return self.store.stacked(self.store.index[rows])

    def moments(self) -> Moments:
        """Returns the mean and variance of each element of the observations before the steps."""
        parts = np.array_split(self.store.index[:, 0], 1 + len(self) // _STACKS_AT_ONCE)
        return Moments.pool(Moments.of(self.store.stacked(index)) for index in parts)

    def split(self, rng: np.random.Generator, held_out: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns rows to train on and rows to hold out. The held-out share is rounded down to whole episodes."""
        is_held_out = rng.permutation(len(self.episodes)) < int(held_out * len(self.episodes))
        row_is_held_out = np.repeat(is_held_out, list(map(len, self.episodes)))
        return np.flatnonzero(~row_is_held_out), np.flatnonzero(row_is_held_out)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the content alone, so that it stays the same when a dataset is moved."""
        digest = hashlib.sha256(repr((self.episodes, self.terminated)).encode())
        for array in (self.store.frames, self.store.index, self.actions, self.rewards):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
