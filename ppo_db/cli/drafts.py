"""How `export`, `record` and `video` write: whole or not at all, and never over earlier work unless asked."""

import argparse
import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ppo_db.errors import UsageError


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
