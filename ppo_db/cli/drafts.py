"""How `export`, `record` and `video` write: whole or not at all, and never over earlier work unless asked."""

import argparse
import contextlib
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from ppo_db.errors import UsageError

_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)


def add_overwrite_flag(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--overwrite", action="store_true", help="Replace the file if it exists.")


def require_new_file(path: Path, overwrite: bool) -> None:
    if os.path.isfile(path) and not overwrite:  # noqa: PTH113  (Path.is_file raises on long names.)
        raise UsageError(f"{path} already exists. Choose another --out, or add --overwrite to replace it.")


@contextlib.contextmanager
def drafted(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yields a hidden path, whose file or folder moves to `path` once it is complete. A failure leaves nothing."""
    nearest = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    try:
        with tempfile.TemporaryDirectory(prefix=".ppo-db-", dir=nearest) as hidden:
            yield Path(hidden, path.name)
            require_new_file(path, overwrite)  # Another command may have written it in the meantime.
            path.parent.mkdir(parents=True, exist_ok=True)
            Path(hidden, path.name).replace(path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}. Free some space, or change --out.") from error


@contextlib.contextmanager
def cleaning_up_on_signals() -> Iterator[None]:
    """Makes a signal that would end the process at once unwind it instead, so that every draft is removed."""
    received: list[signal.Signals] = []

    def unwind(number: int, _frame: object) -> None:
        received.append(signal.Signals(number))
        if len(received) == 1:  # A second signal must not interrupt the cleaning.
            raise SystemExit(128 + number)

    may_handle = threading.current_thread() is threading.main_thread()
    handled = [number for number in _ENDING_SIGNALS if may_handle and signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            print(f"ppo-db: stopped by {received[0].name}. No unfinished file is left.", file=sys.stderr)
