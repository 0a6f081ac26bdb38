"""TensorBoard's view of progress.csv. It is written anew on every resume, so that no step appears twice."""

import io
import time
from collections.abc import Sequence
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from ppo_db.runs.atomic import replacing
from ppo_db.runs.tables import Row, append


def _record(event: Event) -> bytes:
    buffer = io.BytesIO()
    RecordWriter(buffer).write(event.SerializeToString())
    return buffer.getvalue()


def _scalars(row: Row, wall_time: float) -> bytes:
    event = Event(wall_time=wall_time, step=int(float(row["tcount"] or 0)))
    for name, value in row.items():
        if value is not None and value != "":
            event.summary.value.add(tag=name, simple_value=float(value))
    return _record(event)


def rewrite_events(path: Path, rows: Sequence[Row]) -> None:
    path.parent.mkdir(exist_ok=True)
    start = time.time() - (float(rows[-1]["total_secs"] or 0) if rows else 0)
    with replacing(path, durable=False) as file:
        file.write(_record(Event(wall_time=start, file_version="brain.Event:2")))
        file.writelines(_scalars(row, start + float(row["total_secs"] or 0)) for row in rows)


def add_event(path: Path, row: Row) -> None:
    append(path, _scalars(row, time.time()))
