"""Keeps the two newest checkpoints. Each is one file for all ranks, so it is atomic across them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ppo_db.errors import UsageError
from ppo_db.runs.archive import DamagedArchive, read_archive, write_archive
from ppo_db.runs.atomic import UNFINISHED_SUFFIX
from ppo_db.runs.folder import RunFolder

KEPT = 2


def _newest_first(folder: RunFolder) -> list[Path]:
    return sorted(folder.checkpoints.glob(f"update-{'[0-9]' * 9}.npz"), reverse=True)


def save_checkpoint(folder: RunFolder, update: int, content: dict[str, Any]) -> None:
    folder.checkpoints.mkdir(exist_ok=True)
    write_archive(folder.checkpoints / f"update-{update:09d}.npz", content)
    for path in [*_newest_first(folder)[KEPT:], *folder.checkpoints.glob(f".*{UNFINISHED_SUFFIX}")]:
        path.unlink()


def load_checkpoint(folder: RunFolder, warn: Callable[[str], None]) -> dict[str, Any] | None:
    """The newest checkpoint that is whole, or None if the run has not yet logged anything."""
    damaged: dict[Path, DamagedArchive] = {}
    for path in _newest_first(folder):
        try:
            content = read_archive(path)
        except DamagedArchive as damage:
            damaged[path] = damage
            continue
        for skipped, damage_found in damaged.items():
            warn(f"{damage_found} Falling back to {path.name}.")
            skipped.replace(skipped.with_suffix(".damaged"))
        return content
    if damaged or (folder.progress.exists() and folder.progress.stat().st_size):
        cause = " ".join(map(str, damaged.values())) or f"{folder.checkpoints} holds no checkpoint."
        raise UsageError(f"cannot resume: {cause} Restore one from a copy, or start a new run with --init-from.")
    return None
