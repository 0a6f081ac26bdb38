"""Everything that rank 0 logs about updates and episodes."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ppo_db.storage.atomic import replacing
from ppo_db.storage.events import add_event, start_events
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.tables import Row, Table, monitor_table
from ppo_db_rollouts.episodes import FinishedEpisode


def cut_log(path: Path, update: int) -> None:
    """Drops the lines of later updates. Messages stay, since they tell why a job ended."""
    with path.open("rb") as lines, replacing(path) as file:
        file.writelines(
            line for line in lines if not (row := re.match(rb"update (\d+)", line)) or int(row[1]) <= update
        )


class Reached(NamedTuple):
    """How far a checkpoint had come."""

    updates: int
    steps: int
    episodes: int


class Records:
    """A run's tables. Making them checks the rows up to a checkpoint, and `cut` then drops all later ones."""

    def __init__(self, folder: RunFolder, env_id: str, reached: Reached, warn: Callable[[str], None]) -> None:
        self._folder = folder
        self._events = folder.events
        self._has_rooms = env_id.startswith("MontezumaRevenge")
        self._progress = Table(folder.progress, names=folder.column_names)
        self._monitor = monitor_table(folder.monitor, env_id, self._has_rooms)
        self._evaluations = Table(folder.evaluations)
        self._evaluations.count_until("n_updates", reached.updates)
        for table, counter, expected in (
            (self._progress, "tcount", reached.updates),
            (self._monitor, "step", reached.episodes),
        ):
            if (found := table.count_until(counter, reached.steps, expected)) < expected:
                warn(f"{table.path} has {found:,} of the {expected:,} rows so far. The others stay missing.")

    def cut(self) -> None:
        self._events = start_events(self._folder.events, self._progress.kept_rows)
        for table in (self._progress, self._monitor, self._evaluations):
            table.cut()

    def earlier_rows(self) -> Iterator[Row]:
        """Of progress.csv, up to the checkpoint."""
        return self._progress.kept_rows()

    def add_update(self, row: Row, episodes: Sequence[FinishedEpisode], seconds: float) -> None:
        self._monitor.add([self._episode_row(finished, seconds, index) for index, finished in enumerate(episodes)])
        self._progress.add([row])
        add_event(self._events, row)

    def add_evaluation(self, row: Row) -> None:
        self._evaluations.add([row])

    def sync(self) -> None:
        """Makes sure that the logs on disk reach as far as the checkpoint that comes next."""
        for table in (self._progress, self._monitor, self._evaluations):
            table.sync()

    def _episode_row(self, finished: FinishedEpisode, seconds: float, index: int) -> Row:
        step, episode, infos = finished
        # Monitor loaders sort by time, so a rollout's episodes get times a microsecond apart.
        row: Row = {"r": round(episode.score, 6), "l": episode.length, "t": round(seconds + index / 1e6, 6)}
        rooms: Row = {"rooms": " ".join(map(str, episode.rooms)), "positions": episode.positions}
        return {**row, "step": step, **(rooms if self._has_rooms else {}), **infos}
