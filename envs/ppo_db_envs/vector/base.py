"""The vector env interface, and its in-process implementation."""

import abc
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from ppo_db_envs.adapter import EnvFactory, describe
from ppo_db_envs.atari.screenshots import Screenshot
from ppo_db_envs.atari.tapes import Tape
from ppo_db_envs.spec import EnvSpec
from ppo_db_envs.vector.batch import EnvBatch
from ppo_db_envs.vector.buffers import Step, StepBuffers, StepReport
from ppo_db_envs.vector.drills import Drill, DrillResult
from ppo_db_envs.vector.expeditions import Expedition, Journey


class VecEnv(abc.ABC):
    """`num_envs` copies of an env. An env whose episode ends is reset within the same step.

    The envs form `lumps` equal groups of neighbours. `send` starts a step in one group and `wait`
    finishes it, so that a policy can serve one group while another is stepping. Wait for the groups
    in the order in which they were sent.
    """

    timeout: float
    """Seconds to wait for an env in another process."""
    _buffers: StepBuffers

    def __init__(self, factory: EnvFactory, num_envs: int, lumps: int, spec: EnvSpec | None = None) -> None:
        if num_envs < 1 or lumps < 1 or num_envs % lumps:
            raise ValueError(f"{num_envs} envs cannot form {lumps} equal lumps")
        self.factory = factory
        self.spec = spec or describe(factory)
        self.num_envs = num_envs
        self.seeds: list[int] | None = None
        """The seeds of the last `reset`."""
        size = num_envs // lumps
        self.lumps = [slice(first, first + size) for first in range(0, num_envs, size)]

    @property
    def observations(self) -> np.ndarray:
        """What every env sees now. The next step overwrites it."""
        return self._buffers.observations

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        if len(seeds) != self.num_envs:
            raise ValueError(f"{self.num_envs} envs need {self.num_envs} seeds, not {len(seeds)}")
        self.seeds = [int(seed) for seed in seeds]
        self._call("reset", self.seeds)
        return self.observations

    def watch(self, keys: Iterable[str], averaged: Iterable[str] = ()) -> None:
        """Makes every later `Step` include these keys of the envs' `info`. The `averaged` ones must hold numbers."""
        self._call("watch", sorted(set(keys)), list(averaged))

    def limit_episodes(self, steps: int) -> None:
        """Ends every later episode after at most `steps` steps. Such an episode is marked as `cut`."""
        self._call("limit_episodes", steps)

    def send(self, actions: np.ndarray, lump: int = 0) -> None:
        self._buffers.actions[self.lumps[lump]] = actions
        self._start_step(self.lumps[lump])

    def wait(self, lump: int = 0) -> Step:
        return self._buffers.step(self.lumps[lump], self._finish_step(self.lumps[lump]))

    def step(self, actions: np.ndarray) -> Step:
        """Steps all envs at once."""
        everyone = slice(0, self.num_envs)
        self._buffers.actions[:] = actions
        self._start_step(everyone)
        return self._buffers.step(everyone, self._finish_step(everyone))

    def snapshots(self, indices: Iterable[int]) -> dict[int, dict[str, Any]]:
        """Returns the present moment of these envs, from which any env of their kind can go on."""
        return {index: one for batch in self._call("snapshots", sorted(indices)) for index, one in batch.items()}

    def set_out(self, expeditions: Sequence[Expedition]) -> list[Journey]:
        """Plays up to `num_envs` expeditions of a search. It abandons the episodes that those envs were playing."""
        journeys = {index: one for batch in self._call("set_out", expeditions) for index, one in batch.items()}
        return [journeys[index] for index in range(len(expeditions))]

    def assign_drills(self, drills: dict[int, tuple[list[Drill], int]]) -> None:
        """Gives these envs their next drills, and a seed. They play drills until the next `reset`."""
        self._call("assign_drills", drills)

    def drill_results(self) -> list[DrillResult]:
        """Returns the results of the drills that have ended since the last call, env by env."""
        by_env = {index: results for batch in self._call("drill_results") for index, results in batch.items()}
        return [result for index in sorted(by_env) for result in by_env[index]]

    def games_in_progress(self, indices: Iterable[int]) -> dict[int, tuple[int, Tape | None]]:
        """Returns the length so far and the tape of the Atari games in these envs."""
        return {
            index: game for batch in self._call("games_in_progress", sorted(indices)) for index, game in batch.items()
        }

    def new_screenshots(self) -> list[Screenshot]:
        """Returns the screenshots of rooms that have been taken since the last call."""
        return [screenshot for batch in self._call("new_screenshots") for screenshot in batch]

    def get_state(self) -> list[dict[str, Any]]:
        """Returns one state per env. Any vector env with the same envs can restore them, whatever its workers."""
        states = {index: state for batch in self._call("get_state") for index, state in batch.items()}
        return [states[index] for index in range(self.num_envs)]

    def set_state(self, states: list[dict[str, Any]]) -> list[int]:
        """Restores the envs. Returns the indices of those that could not be restored, and began a new episode."""
        return sorted(index for batch in self._call("set_state", states) for index in batch)

    @abc.abstractmethod
    def close(self) -> None: ...

    @abc.abstractmethod
    def _call(self, method: str, *arguments: Any) -> list[Any]:
        """Calls a method of every `EnvBatch`, and returns their results."""

    @abc.abstractmethod
    def _start_step(self, rows: slice) -> None: ...

    @abc.abstractmethod
    def _finish_step(self, rows: slice) -> list[StepReport]: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class InProcessVecEnv(VecEnv):
    """Steps its envs in the calling process: for cheap envs, and for debugging."""

    def __init__(self, factory: EnvFactory, num_envs: int, *, lumps: int = 1, spec: EnvSpec | None = None) -> None:
        super().__init__(factory, num_envs, lumps, spec)
        self._buffers = StepBuffers(self.spec, num_envs, bytearray(StepBuffers.size(self.spec, num_envs)))
        self._batch = EnvBatch(factory, range(num_envs), self._buffers)

    def render(self, index: int) -> Any:
        return self._batch.render(index)

    def close(self) -> None:
        self._batch.close()

    def _call(self, method: str, *arguments: Any) -> list[Any]:
        return [getattr(self._batch, method)(*arguments)]

    def _start_step(self, rows: slice) -> None:
        """Does nothing. In one process no work can overlap, so `_finish_step` does the whole step."""

    def _finish_step(self, rows: slice) -> list[StepReport]:
        return [self._batch.step(rows.start, rows.stop)]
