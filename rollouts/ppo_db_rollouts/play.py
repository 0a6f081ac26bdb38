"""A rollout in time order, as a bonus with memory sees it."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ppo_db_rollouts.frame_store import FrameStore

Memory = dict[Any, Any]
"""Whatever a bonus remembers: arrays, numbers, text and bytes, in dicts, lists, tuples and sets."""


class Steps(NamedTuple):
    """T steps of N envs, as the envs gave them."""

    store: FrameStore
    actions: np.ndarray  # [N, T, ...]
    starts: np.ndarray  # [N, T + 1], true where an observation is an episode's first
    final_observations: np.ndarray  # [K, ...], as in a Trajectory
    infos: dict[str, np.ndarray]  # [N, T, ...] each
    valid: np.ndarray | None = None  # [N, T], as in a Trajectory

    @property
    def ends(self) -> np.ndarray:
        return self.starts[:, 1:]

    def only_valid(self, per_step: np.ndarray) -> np.ndarray:
        """Picks the valid steps from an [N, T, ...] array, as [steps, ...]."""
        return per_step.reshape(-1, *per_step.shape[2:]) if self.valid is None else per_step[self.valid]


class Codes(NamedTuple):
    """A network's encoding of the observations before and after each step: [N, T, ...]."""

    before: np.ndarray
    after: np.ndarray


@dataclasses.dataclass(frozen=True)
class Stretch:
    """The steps of one episode that lie in one rollout. `array[stretch.steps]` picks them from an [N, T] array."""

    env: int
    times: slice
    memory: Memory
    """The bonus's memory of this episode. It is empty at the episode's start, and is kept for its next stretch."""

    @property
    def steps(self) -> tuple[int, slice]:
        return self.env, self.times


class Play:
    """T steps of N envs, with the memories of a bonus. Arrays are [N, T, ...]."""

    def __init__(
        self,
        steps: Steps,
        episodes: list[Memory],
        lifelong: Memory,
        find_codes: Callable[[], dict[str, Codes]],
        encode: Callable[[np.ndarray], dict[str, np.ndarray]],
        rng: np.random.Generator,
    ) -> None:
        self.actions = steps.actions
        self.starts = steps.starts[:, :-1]
        """True where a step is its episode's first."""
        self.ends = steps.ends
        """True where a step is its episode's last."""
        self.shape: tuple[int, int] = self.ends.shape
        self.valid = np.ones(self.shape, bool) if steps.valid is None else steps.valid
        """False at the steps during which a team's agent is absent. They are in no stretch, and earn no bonus."""
        self.infos = steps.infos
        """The `info` values that each step returned, as float64."""
        self.lifelong = lifelong
        """The memory that outlives episodes."""
        self.encode = encode
        """Runs the bonus's `encode` on any raw observations [B, ...], with its current weights."""
        self.rng = rng
        self.notes: dict[str, np.ndarray] = {}
        """[N, T, ...] arrays that the bonus leaves for its loss, which reads them with `batch.note(name)`."""
        self.cells: np.ndarray | None = None
        """A bonus may leave an [N, T] array of whole numbers here, which name the place that each step reached."""
        self._steps = steps
        self._find_codes = find_codes
        self._final_rows = np.cumsum(self.ends).reshape(self.shape) - 1
        self.stretches = list(self._cut(episodes))
        """The rollout, cut into pieces of one episode each. They come env by env, in time order."""

    @functools.cached_property
    def codes(self) -> dict[str, Codes]:
        """What the bonus's `encode` returns, by name. It runs when this is first read."""
        return self._find_codes()

    @functools.cached_property
    def observations(self) -> np.ndarray:
        return self.observations_at(*np.indices(self.shape))

    @functools.cached_property
    def next_observations(self) -> np.ndarray:
        """The observation after each step. At an episode's end, this is its true final observation."""
        return self.next_observations_at(*np.indices(self.shape))

    def observations_at(self, envs: Any, times: Any) -> np.ndarray:
        """`observations[envs, times]`, without unpacking all frame stacks."""
        store = self._steps.store
        return store.stacked(store.index[:, :-1][envs, times])

    def next_observations_at(self, envs: Any, times: Any) -> np.ndarray:
        """`next_observations[envs, times]`, without unpacking all frame stacks."""
        store = self._steps.store
        observations, ended = store.stacked(store.index[:, 1:][envs, times]), self.ends[envs, times]
        observations[ended] = self._steps.final_observations[self._final_rows[envs, times][ended]]
        return observations

    def _cut(self, episodes: list[Memory]) -> Iterator[Stretch]:
        """Yields the stretches, and leaves the memory of each env's latest episode in `episodes`."""
        for env, ends in enumerate(self.ends):
            cuts = [0, *(np.flatnonzero(ends[:-1]) + 1).tolist(), len(ends)]
            for first, stop in itertools.pairwise(cuts):
                if self.starts[env, first]:
                    episodes[env] = {}
                if self.valid[env, first]:
                    yield Stretch(env, slice(first, stop), episodes[env])
