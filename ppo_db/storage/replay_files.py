"""Saves a rank's replay buffer piece by piece, so that each checkpoint only has to write the new steps."""

from collections.abc import Callable

from ppo_db.storage.archive import read_archive, write_archive
from ppo_db.storage.folder import RunFolder
from ppo_db_rollouts.replay import Replay

_FILE_BYTES = 32e6
"""Roughly the largest size of a file. It bounds the extra memory that writing or reading one takes."""


def _stop(name: str) -> int:
    return int(name.removesuffix(".npz").rpartition("-")[2])


class ReplayFiles:
    """The files of one rank. Each holds a range of time steps, which its name gives, and never changes."""

    def __init__(self, replay: Replay, rank: int) -> None:
        self._replay = replay
        self._rank = rank
        self._names: list[str] = []

    def write(self, folder: RunFolder, time: int, keep_up: Callable[[], None]) -> list[str]:
        """Writes the unsaved steps before `time`, and returns the names of all files that the buffer then needs."""
        needed = self._replay.first_needed(time)
        self._names = [name for name in self._names if _stop(name) > needed]
        first = _stop(self._names[-1]) if self._names else needed
        while first < time:
            keep_up()
            stop = min(time, first + max(1, int(_FILE_BYTES / self._replay.bytes_per_time())))
            name = f"rank{self._rank:03d}-{first:012d}-{stop:012d}.npz"
            folder.replay.mkdir(exist_ok=True)
            write_archive(folder.replay / name, self._replay.stretch(first, stop))
            self._names.append(name)
            first = stop
        return list(self._names)

    def read(self, folder: RunFolder, names: list[str], keep_up: Callable[[], None]) -> None:
        for name in names:
            keep_up()
            self._replay.append(read_archive(folder.replay / name))
        self._names = list(names)
