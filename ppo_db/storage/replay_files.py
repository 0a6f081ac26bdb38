"""Saves a rank's replay buffer piece by piece, so that each checkpoint only has to write the new steps."""

import itertools
from collections.abc import Callable

from ppo_db.storage.archive import read_archive, write_archive
from ppo_db.storage.folder import RunFolder
from ppo_db_rollouts.replay import Replay, side_by_side


def file_bytes(replay_bytes: float) -> float:
    """Roughly the largest size of a file, for a replay of this size.

    It bounds the memory that writing or reading a file takes, and the outdated steps that the oldest file still holds.
    """
    return min(32e6, max(50e3, replay_bytes / 10))


def _stop(name: str) -> int:
    return int(name.removesuffix(".npz").rpartition("-")[2])


class ReplayFiles:
    """The files of one rank. Each holds a range of time steps, which its name gives, and never changes."""

    def __init__(self, replay: Replay, rank: int, ranks: int = 1) -> None:
        self._replay = replay
        self._rank, self._ranks = rank, ranks
        self._names: list[str] = []

    def write(self, folder: RunFolder, time: int, keep_up: Callable[[], None]) -> list[str]:
        """Writes the unsaved steps before `time`, and returns the names of all files that the buffer then needs."""
        needed, step_bytes = self._replay.first_needed(time), self._replay.bytes_per_time()
        self._names = [name for name in self._names if _stop(name) > needed]
        first = max(map(_stop, self._names), default=needed)
        while first < time:
            keep_up()
            stop = min(time, first + max(1, int(file_bytes(self._replay.capacity * step_bytes) / step_bytes)))
            name = f"rank{self._rank:03d}-{first:012d}-{stop:012d}.npz"
            folder.replay.mkdir(exist_ok=True)
            write_archive(folder.replay / name, self._replay.stretch(first, stop))
            self._names.append(name)
            first = stop
        return list(self._names)

    def read(self, folder: RunFolder, names: list[str], keep_up: Callable[[], None]) -> None:
        """Reads this rank's steps, given the files of all ranks. The envs of another number of ranks are dealt anew."""
        for _, group in itertools.groupby(sorted(names, key=_stop), key=_stop):
            keep_up()
            paths = sorted(folder.replay / name for name in group)
            if len(paths) == self._ranks:
                self._replay.append(read_archive(paths[self._rank]))
            else:
                of_all_ranks = side_by_side(self._replay.spec, [read_archive(path) for path in paths])
                self._replay.append(of_all_ranks, first_env=self._rank * self._replay.num_envs)
        self._names = list(names)
