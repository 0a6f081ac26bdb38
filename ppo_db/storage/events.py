"""Writes the rows of progress.csv for TensorBoard. Each resume writes them anew, so that no step appears twice."""

import contextlib
import io
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from ppo_db.storage.atomic import replacing
from ppo_db.storage.tables import Row, append


def _record(event: Event) -> bytes:
    buffer = io.BytesIO()
    RecordWriter(buffer).write(event.SerializeToString())
    return buffer.getvalue()


def _scalars(row: Row, wall_time: float) -> bytes:
    event = Event(wall_time=wall_time, step=int(float(row["tcount"] or 0)))
    for name, value in row.items():
        with contextlib.suppress(TypeError, ValueError):  # An empty cell, or a user's remark.
            event.summary.value.add(tag=name, simple_value=float(value))  # type: ignore[arg-type]
    return _record(event)


def start_events(first_path: Path, rows: Callable[[], Iterable[Row]]) -> Path:
    """Replaces the event files of earlier jobs by one file that holds these rows, and returns its path.

    A running TensorBoard follows only a file with a later name, and drops its old steps only at a restart event.
    """
    first_path.parent.mkdir(exist_ok=True)
    earlier = sorted(first_path.parent.glob(f"{first_path.name}*"))
    numbers = [int(path.suffix[1:]) for path in earlier if path.suffix[1:].isdecimal()]
    path = first_path.with_name(f"{first_path.name}.{max(numbers, default=0) + 1:06d}") if earlier else first_path
    start = time.time() - max(map(_seconds, rows()), default=0)
    restart = _record(Event(wall_time=start, step=0, session_log=SessionLog(status=SessionLog.START)))
    with replacing(path, durable=False) as file:
        file.write(_record(Event(wall_time=start, file_version="brain.Event:2")))
        file.write(restart * 2)  # TensorBoard takes the first such event for the run's start, not a restart.
        file.writelines(_scalars(row, start + _seconds(row)) for row in rows())
    for old in earlier:
        old.unlink()
    return path


def _seconds(row: Row) -> float:
    return float(row.get("total_secs") or 0)


def add_event(path: Path, row: Row) -> None:
    append(path, _scalars(row, time.time()))
