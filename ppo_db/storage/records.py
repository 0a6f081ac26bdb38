"""Everything that rank 0 logs about updates and episodes."""

import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ppo_db.storage.atomic import replacing
from ppo_db.storage.events import add_event, start_events
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.tables import Row, Table
from ppo_db_envs.atari.rooms import has_rooms
from ppo_db_rollouts.episodes import FinishedEpisode


def cut_log(path: Path, update: int) -> None:
    """Drops the log's lines for updates after `update`. Other messages stay, since they tell why a job ended."""
    with path.open("rb") as lines, replacing(path) as file:
        for line in lines:
            match = re.match(rb"update (\d+)", line)
            if not match or int(match[1]) <= update:
                file.write(line)


class Reached(NamedTuple):
    """How far the run had come at a checkpoint."""

    updates: int
    steps: int
    episodes: int


class Records:
    """A run's CSV tables. The constructor checks the rows up to a checkpoint, and `cut` sets later rows aside."""

    def __init__(self, folder: RunFolder, env_id: str, reached: Reached, warn: Callable[[str], None]) -> None:
        self._folder = folder
        self._events = folder.events
        self._has_rooms = has_rooms(env_id)
        self._progress = Table(folder.progress, names=folder.column_names)
        room_columns = ("rooms", "positions") if self._has_rooms else ()
        header = json.dumps({"t_start": time.time(), "env_id": env_id})
        self._monitor = Table(folder.monitor, ("r", "l", "t", "step", *room_columns), f"# {header} \n")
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
            table.cut(self._folder.aside)

    def earlier_rows(self) -> Iterator[Row]:
        """Yields the rows of progress.csv up to the checkpoint."""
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
        end_time = round(seconds + index / 1e6, 6)
        row: Row = {"r": round(episode.score, 6), "l": episode.length, "t": end_time, "step": step, **infos}
        if self._has_rooms:
            return {**row, "rooms": " ".join(map(str, episode.rooms)), "positions": episode.positions}
        return row
