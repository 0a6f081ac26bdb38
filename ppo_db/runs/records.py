"""Everything that rank 0 logs about updates and episodes."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ppo_db.runs.atomic import write_text
from ppo_db.runs.events import add_event, rewrite_events
from ppo_db.runs.folder import RunFolder
from ppo_db.runs.tables import Row, Table, monitor_table
from ppo_db_rollouts.episodes import FinishedEpisode


def cut_log(path: Path, update: int) -> None:
    """Drops the lines of later updates. Messages stay, since they tell why a job ended."""
    lines = path.read_text("utf-8", errors="replace").splitlines()
    kept = [line for line in lines if not (row := re.match(r"update (\d+)", line)) or int(row[1]) <= update]
    if len(kept) < len(lines):
        write_text(path, "".join(f"{line}\n" for line in kept))


class Reached(NamedTuple):
    """How far a checkpoint had come."""

    updates: int
    steps: int
    episodes: int


class Records:
    """A run's tables. Making them reads the rows up to a checkpoint, and `cut` then drops all later ones."""

    def __init__(self, folder: RunFolder, env_id: str, reached: Reached, warn: Callable[[str], None]) -> None:
        self._folder = folder
        self._has_rooms = env_id.startswith("MontezumaRevenge")
        self._progress = Table(folder.progress)
        self._monitor = monitor_table(folder.monitor, env_id, self._has_rooms)
        self._evaluations = Table(folder.evaluations)
        self._kept = {
            self._progress: self._progress.rows_until("tcount", reached.steps, reached.updates),
            self._monitor: self._monitor.rows_until("step", reached.steps, reached.episodes),
            self._evaluations: self._evaluations.rows_until("n_updates", reached.updates),
        }
        for table, expected in ((self._progress, reached.updates), (self._monitor, reached.episodes)):
            if (found := len(self._kept[table])) < expected:
                warn(f"{table.path} has {found:,} of the {expected:,} rows so far. The others stay missing.")

    def cut(self) -> None:
        rewrite_events(self._folder.events, self._kept[self._progress])
        for table in list(self._kept):
            table.rewrite(self._kept.pop(table))

    def add_update(self, row: Row, episodes: Sequence[FinishedEpisode], seconds: float) -> None:
        self._monitor.add([self._episode_row(finished, seconds, index) for index, finished in enumerate(episodes)])
        self._progress.add([row])
        add_event(self._folder.events, row)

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
