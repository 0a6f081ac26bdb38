"""Keeps a run's two newest checkpoints. One file holds the state of all ranks, so no rank can be out of step."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ppo_db.errors import UsageError
from ppo_db.storage.archive import DamagedArchive, read_archive, read_outline, require_whole, write_archive
from ppo_db.storage.atomic import UNFINISHED_SUFFIX, replacing
from ppo_db.storage.folder import RunFolder

KEPT = 2


def _path(folder: RunFolder, update: int) -> Path:
    return folder.checkpoints / f"update-{update:09d}.npz"


def _newest_first(folder: RunFolder) -> list[Path]:
    return sorted(folder.checkpoints.glob(f"update-{'[0-9]' * 9}.npz"), reverse=True)


def save_checkpoint(folder: RunFolder, update: int, content: dict[str, Any]) -> None:
    folder.checkpoints.mkdir(exist_ok=True)
    write_archive(_path(folder, update), content)
    for path in [*_newest_first(folder)[KEPT:], *folder.checkpoints.glob(f".*{UNFINISHED_SUFFIX}")]:
        path.unlink()
    _remove_unlisted_files(folder)


def keep_checkpoint(folder: RunFolder, update: int) -> Path:
    """Copies a checkpoint to a name under which it stays for good, together with its files in replay/."""
    path = _path(folder, update)
    copy = path.with_name(f"kept-{path.name}")
    with replacing(copy) as file:
        file.write(path.read_bytes())
    return copy


def cut_checkpoints(folder: RunFolder, update: int) -> None:
    """Sets aside the checkpoints after `update`, which were unusable, and frees the room of a save that failed."""
    for path in _newest_first(folder):
        if path > _path(folder, update):
            path.replace(folder.aside(path))
    _remove_unlisted_files(folder)


def reusable_bytes(folder: RunFolder) -> int:
    """The size of the files that later checkpoints will replace."""
    kept = _files_listed_by(folder, "kept-*.npz")
    paths = [*_newest_first(folder), *(path for path in folder.replay.glob("*.npz") if path.name not in kept)]
    return sum(path.stat().st_size for path in paths)


def _files_listed_by(folder: RunFolder, pattern: str) -> set[str]:
    listed: set[str] = set()
    for path in folder.checkpoints.glob(pattern):
        with contextlib.suppress(DamagedArchive):
            listed.update(read_outline(path).get("files", ()))
    return listed


def _remove_unlisted_files(folder: RunFolder) -> None:
    """Deletes the files in replay/ that no checkpoint needs any more."""
    if folder.replay.exists():
        listed = _files_listed_by(folder, "*.npz")
        for path in [*folder.replay.glob("rank*.npz"), *folder.replay.glob(f".*{UNFINISHED_SUFFIX}")]:
            if path.name not in listed:
                path.unlink()


def load_checkpoint(folder: RunFolder, warn: Callable[[str], None]) -> dict[str, Any] | None:
    """The newest undamaged checkpoint, or None if the run has not yet logged anything. No file is changed."""
    faults: list[str] = []
    lacks_replay = False
    for path in _newest_first(folder):
        if lacks_replay and path == _path(folder, 0):
            break  # This one needs no replay, but training would start all over although the weights are sound.
        content = None
        try:
            content = read_archive(path)
            for name in content["files"]:
                require_whole(folder.replay / name)
        except DamagedArchive as damage:
            faults.append(str(damage))
            lacks_replay |= content is not None
            continue
        for fault in faults:
            warn(f"{fault} Falling back to {path.name}.")
        return content
    if faults or (folder.progress.exists() and folder.progress.stat().st_size):
        cause = " ".join(dict.fromkeys(faults)) or f"{folder.checkpoints} holds no checkpoint."
        raise UsageError(f"cannot resume: {cause} Restore it from a copy, or start a new run with --init-from.")
    return None
