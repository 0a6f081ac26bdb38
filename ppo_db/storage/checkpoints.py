"""Keeps a run's two newest checkpoints. One file holds the state of all ranks, so no rank can be out of step."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ppo_db.errors import UsageError
from ppo_db.storage.archive import DamagedArchive, read_archive, read_outline, require_whole, write_archive
from ppo_db.storage.atomic import UNFINISHED_SUFFIX
from ppo_db.storage.folder import RunFolder

KEPT = 2


def _newest_first(folder: RunFolder) -> list[Path]:
    return sorted(folder.checkpoints.glob(f"update-{'[0-9]' * 9}.npz"), reverse=True)


def save_checkpoint(folder: RunFolder, update: int, content: dict[str, Any]) -> None:
    folder.checkpoints.mkdir(exist_ok=True)
    write_archive(folder.checkpoints / f"update-{update:09d}.npz", content)
    for path in [*_newest_first(folder)[KEPT:], *folder.checkpoints.glob(f".*{UNFINISHED_SUFFIX}")]:
        path.unlink()
    if folder.replay.exists():
        _remove_unlisted_files(folder)


def _listed_files(checkpoint: dict[str, Any]) -> set[str]:
    return {name for names in checkpoint["files"] for name in names}


def _remove_unlisted_files(folder: RunFolder) -> None:
    """Deletes the files in replay/ that no checkpoint needs any more."""
    listed: set[str] = set()
    for path in _newest_first(folder):
        with contextlib.suppress(DamagedArchive):
            listed |= _listed_files(read_outline(path))
    for path in [*folder.replay.glob("rank*.npz"), *folder.replay.glob(f".*{UNFINISHED_SUFFIX}")]:
        if path.name not in listed:
            path.unlink()


def load_checkpoint(folder: RunFolder, warn: Callable[[str], None]) -> dict[str, Any] | None:
    """The newest undamaged checkpoint, or None if the run has not yet logged anything."""
    damaged: dict[Path, DamagedArchive] = {}
    for path in _newest_first(folder):
        try:
            content = read_archive(path)
            for name in sorted(_listed_files(content)):
                require_whole(folder.replay / name)
        except DamagedArchive as damage:
            damaged[path] = damage
            continue
        for skipped, damage_found in damaged.items():
            warn(f"{damage_found} Falling back to {path.name}.")
            skipped.replace(skipped.with_suffix(".damaged"))
        return content
    if damaged or (folder.progress.exists() and folder.progress.stat().st_size):
        cause = " ".join(dict.fromkeys(map(str, damaged.values()))) or f"{folder.checkpoints} holds no checkpoint."
        raise UsageError(f"cannot resume: {cause} Restore it from a copy, or start a new run with --init-from.")
    return None
