"""The format of models and checkpoints: an npz file of arrays, with a JSON manifest that nests them.

The zip container holds a CRC-32 of every member. Nothing is pickled.
"""

import contextlib
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ppo_db.errors import UsageError
from ppo_db.migrations import FORMAT, migrate_archive
from ppo_db.storage.atomic import replacing

_MANIFEST, _REFERENCE, _BYTES = "manifest", "$array", "$bytes"


class DamagedArchive(UsageError):
    pass


def write_archive(path: Path, content: dict[str, Any], *, compress: bool = False) -> None:
    """Writes `content`, which may nest dicts, lists, arrays, bytes and JSON values, all at once or not at all."""
    arrays: dict[str, Any] = {}
    manifest = json.dumps({"format": FORMAT, "content": _outline("", content, arrays)})
    with replacing(path) as file:
        save = np.savez_compressed if compress else np.savez
        save(file, allow_pickle=False, **arrays, **{_MANIFEST: np.frombuffer(manifest.encode(), np.uint8)})


def _outline(key: str, value: Any, arrays: dict[str, Any]) -> Any:
    """Returns `value` with a reference in place of each array, and puts those arrays into `arrays`."""
    if isinstance(value, np.ndarray | np.generic):
        arrays[key] = value
        return {_REFERENCE: key}
    if isinstance(value, bytes):
        return {_BYTES: _outline(key, np.frombuffer(value, np.uint8), arrays)}
    if isinstance(value, dict):
        return {name: _outline(f"{key}/{name}".lstrip("/"), child, arrays) for name, child in value.items()}
    if isinstance(value, list | tuple):
        return [_outline(f"{key}/{index}", child, arrays) for index, child in enumerate(value)]
    return value


def read_archive(path: Path) -> dict[str, Any]:
    """The content that `write_archive` was given, after a check that no byte of it is damaged."""
    require_whole(path)
    return _read(path, with_arrays=True)


def read_outline(path: Path) -> dict[str, Any]:
    """The content with placeholders for its arrays, which is much quicker to read."""
    return _read(path, with_arrays=False)


def _read(path: Path, *, with_arrays: bool) -> dict[str, Any]:
    with _reading(path), np.load(path, allow_pickle=False) as arrays:

        def filled(node: dict[str, Any]) -> Any:
            if with_arrays and _REFERENCE in node:
                return arrays[node[_REFERENCE]]
            return node[_BYTES].tobytes() if with_arrays and _BYTES in node else node

        manifest = json.loads(arrays[_MANIFEST].tobytes(), object_hook=filled)
        return migrate_archive(manifest["content"], manifest["format"], path)


def require_whole(path: Path) -> None:
    with _reading(path), zipfile.ZipFile(path) as container:
        if member := container.testzip():
            raise ValueError(f"the checksum of {member} is wrong")


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except PermissionError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check its permissions.") from error
    except FileNotFoundError as error:
        raise DamagedArchive(f"{path} is missing.") from error
    except Exception as error:  # Damage surfaces as almost any kind of error, depending on where it hit.
        raise DamagedArchive(f"{path} is damaged ({error}).") from error
