"""Reads monitor files, as ppo-db and Stable-Baselines3 write them: a JSON comment, then a row per episode."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppo_db.analysis.reading.csv_files import CsvFormat, parse_csv, whole_lines
from ppo_db.errors import UsageError

MONITOR_SUFFIX = "monitor.csv"
_FIX = 'Restore it: a monitor file starts with a line such as #{"t_start": 0}, then has the columns r, l and t.'
_FORMAT = CsvFormat(("r", "l", "t"), {"r": float, "l": int, "t": float, "rooms": str}, _FIX)


class Monitor(NamedTuple):
    path: Path
    comment: bytes
    episodes: pd.DataFrame
    is_cut: bool  # Its last row was half-written.

    def env_and_start(self) -> tuple[str, float]:
        """Returns the env's id, which may be empty, and the wall-clock time from which the seconds count."""
        try:
            header = json.loads(self.comment.decode("utf-8-sig").removeprefix("#").rstrip(", ") or "{}")
            env_id, start = str(header.get("env_id")), float(header.get("t_start", 0))
        except (ValueError, TypeError, AttributeError) as error:
            raise UsageError(f"the first line of {self.path} is no JSON comment. {_FIX}") from error
        return "" if env_id == "None" else env_id, start  # Stable-Baselines3 writes null or "None" for no id.


def read_monitors(folder: Path) -> list[Monitor]:
    return [_read_monitor(path) for path in sorted(folder.glob(f"*{MONITOR_SUFFIX}"))]


def read_episodes(folder: Path) -> pd.DataFrame:
    return joined_by_time([monitor.episodes for monitor in read_monitors(folder)])


def joined_by_time(tables: list[pd.DataFrame]) -> pd.DataFrame:
    tables = [table for table in tables if len(table)] or [_no_episodes()]
    return pd.concat(tables).sort_values("seconds", kind="stable", ignore_index=True)


def _read_monitor(path: Path) -> Monitor:
    data, is_cut = whole_lines(path)
    comment = re.split(rb"[\r\n]", data, maxsplit=1)[0]
    rows = data.removeprefix(comment).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not rows.strip():
        return Monitor(path, comment, _no_episodes(), is_cut)
    episodes, _ = parse_csv(path, rows, _FORMAT)
    if episodes["t"].isna().any() or (episodes["l"] < 0).any():
        raise UsageError(f"{path} has an episode with no time or a negative length. {_FIX}")
    return Monitor(path, comment, episodes.rename(columns={"r": "score", "l": "length", "t": "seconds"}), is_cut)


def _no_episodes() -> pd.DataFrame:
    return pd.DataFrame({"score": np.zeros(0), "length": np.zeros(0, int), "seconds": np.zeros(0)})
