"""Reads monitor files, as ppo-db and Stable-Baselines3 write them: a JSON comment, then a row per episode."""

import codecs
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
_NUMBER = rb"[-+]?\.?[0-9]"
_COMMENT = re.compile(rb"#(.*\}(?=r,l,t)|.*)")
_NO_ROW = re.compile(
    rb"# ?\{|,*$"
)  # A later job's comment, or a spreadsheet's empty row. A cell such as #N/A is neither.
_HEADER_WITHOUT_LINE_END = re.compile(rb"^r,l,t(?=%b)" % _NUMBER, re.MULTILINE)


class Monitor(NamedTuple):
    path: Path
    comment: bytes
    episodes: pd.DataFrame
    is_cut: bool  # Its last row was half-written.
    has_clock_reset: bool = False  # Its times fell somewhere, as they do when a second job appends to a file.

    def env_and_start(self) -> tuple[str, float | None]:
        """Returns the env's id and the wall-clock time from which the seconds count, if its comment gives them."""
        try:
            header = json.loads(self.comment.decode().removeprefix("#").rstrip(", "))
            env_id, start = str(header.get("env_id")), float(header.get("t_start", 0))
        except (ValueError, TypeError, AttributeError):
            return "", None
        return "" if env_id == "None" else env_id, start  # Stable-Baselines3 writes null or "None" for no id.


def monitor_paths(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"*{MONITOR_SUFFIX}"))


def read_episodes(folder: Path) -> pd.DataFrame:
    return joined_by_time([read_monitor(path).episodes for path in monitor_paths(folder)])


def joined_by_time(tables: list[pd.DataFrame]) -> pd.DataFrame:
    tables = [table for table in tables if len(table)] or [_no_episodes()]
    return pd.concat(tables).sort_values("seconds", kind="stable", ignore_index=True)


def read_monitor(path: Path) -> Monitor:
    data, is_cut = whole_lines(path)
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    comment = found[0] if (found := _COMMENT.match(data)) else b""
    rows = _with_one_header(data.removeprefix(comment))
    if not rows.strip():
        return Monitor(path, comment, _no_episodes(), is_cut)
    episodes, _ = parse_csv(path, rows, _FORMAT)
    if episodes["t"].isna().any() or (episodes["l"] < 0).any():
        raise UsageError(f"{path} has an episode with no time or a negative length. {_FIX}")
    # A file's rows are in the order of play. Where its clock falls, the time goes on from the row before.
    falls = (-episodes["t"].diff()).clip(lower=0).fillna(0)
    episodes["t"] = (episodes["t"] + falls.cumsum()).cummax()
    episodes = episodes.rename(columns={"r": "score", "l": "length", "t": "seconds"})
    return Monitor(path, comment, episodes, is_cut, bool(falls.any()))


def _with_one_header(rows: bytes) -> bytes:
    """A job that appends to a file may write no header, or a second one. The columns always begin with r, l and t."""
    lines = _HEADER_WITHOUT_LINE_END.sub(b"r,l,t\n", rows).split(b"\n")
    first = next((line for line in lines if line.strip()), lines[0])
    if re.match(_NUMBER, first):
        return _with_one_header(b"r,l,t" + b"," * (first.count(b",") - 2) + b"\n" + rows.removeprefix(b"\n"))
    body = lines.index(first) + 1
    # Blank lines take the place of later headers, so that messages give the file's own line numbers.
    return b"\n".join(lines[:body] + [b"" if line == first or _NO_ROW.match(line) else line for line in lines[body:]])


def _no_episodes() -> pd.DataFrame:
    return pd.DataFrame({"score": np.zeros(0), "length": np.zeros(0, int), "seconds": np.zeros(0)})
