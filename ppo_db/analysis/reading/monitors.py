"""Reads the monitor files of Stable-Baselines3 and baselines: a JSON comment, then a row per episode."""

import io
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppo_db.analysis.reading.progress import whole_lines
from ppo_db.errors import UsageError

MONITOR_SUFFIX = "monitor.csv"
_COLUMNS = {"r": "score", "l": "length", "t": "seconds"}
_FIX = 'Restore it: a monitor file starts with a line such as #{"t_start": 0}, then has the columns r, l and t.'


class Monitor(NamedTuple):
    path: Path
    comment: bytes
    episodes: pd.DataFrame
    is_cut: bool  # Its last row was half-written.

    @property
    def env_id(self) -> str:
        """Empty if the file does not say. Stable-Baselines3 writes null or "None" for an env with no id."""
        env_id = self._header()[0]
        return "" if env_id == "None" else env_id

    @property
    def start(self) -> float:
        """On the wall clock. The episodes' seconds count from here."""
        return self._header()[1]

    def _header(self) -> tuple[str, float]:
        try:
            header = json.loads(self.comment.decode("utf-8-sig").removeprefix("#").rstrip(", ") or "{}")
            return str(header.get("env_id")), float(header.get("t_start", 0))
        except (ValueError, TypeError, AttributeError) as error:
            raise UsageError(f"the first line of {self.path} is no JSON comment. {_FIX}") from error


def read_monitors(folder: Path) -> list[Monitor]:
    return [_read_monitor(path) for path in sorted(folder.glob(f"*{MONITOR_SUFFIX}"))]


def joined_episodes(monitors: list[Monitor], *, on_one_clock: bool = False) -> pd.DataFrame:
    """The rows of all files, by time. `on_one_clock` counts every file's seconds from the earliest start."""
    tables = [monitor.episodes for monitor in monitors]
    if on_one_clock:
        first = min((monitor.start for monitor in monitors if len(monitor.episodes)), default=0)
        tables = [one.episodes.assign(seconds=one.episodes["seconds"] + (one.start - first)) for one in monitors]
    tables = [table for table in tables if len(table)] or [_no_episodes()]
    return pd.concat(tables).sort_values("seconds", kind="stable", ignore_index=True)


def read_episodes(folder: Path) -> pd.DataFrame:
    return joined_episodes(read_monitors(folder))


def _read_monitor(path: Path) -> Monitor:
    data, rest = whole_lines(path)
    comment, _, rows = data.replace(b"\r", b"\n").partition(b"\n")
    if not rows.strip():
        return Monitor(path, comment, _no_episodes(), bool(rest.strip()))
    try:
        kinds = {"r": float, "l": int, "t": float, "rooms": str}
        episodes = pd.read_csv(io.BytesIO(rows), dtype=kinds, skipinitialspace=True)
        episodes = episodes.rename(columns=_COLUMNS, errors="raise")
    except (ValueError, KeyError, OverflowError) as error:
        raise UsageError(f"cannot read {path}: {str(error).strip()}. {_FIX}") from error
    if not isinstance(episodes.index, pd.RangeIndex) or episodes["seconds"].isna().any():
        raise UsageError(f"the rows of {path} do not match its header. {_FIX}")
    if (episodes["length"] < 0).any():
        raise UsageError(f"{path} has an episode of negative length. {_FIX}")
    return Monitor(path, comment, episodes, bool(rest.strip()))


def _no_episodes() -> pd.DataFrame:
    return pd.DataFrame({"score": np.zeros(0), "length": np.zeros(0, int), "seconds": np.zeros(0)})
