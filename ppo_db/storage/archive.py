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
from ppo_db.storage.atomic import replacing

FORMAT = 1
"""The version of everything in a run folder."""

_MANIFEST, _REFERENCE = "manifest", "$array"


class DamagedArchive(UsageError):
    pass


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise UsageError(
            f"{path} has format {version}, from a newer ppo-db. This one reads up to format {FORMAT}: upgrade it."
        )


def write_archive(path: Path, content: dict[str, Any], *, compress: bool = False) -> None:
    """`content` is a nest of dicts, lists, arrays and JSON values."""
    arrays: dict[str, Any] = {}
    manifest = json.dumps({"format": FORMAT, "content": _outline("", content, arrays)})
    with replacing(path) as file:
        save = np.savez_compressed if compress else np.savez
        save(file, allow_pickle=False, **arrays, **{_MANIFEST: np.frombuffer(manifest.encode(), np.uint8)})


def _outline(key: str, value: Any, arrays: dict[str, Any]) -> Any:
    """Moves the arrays into `arrays`. As a closure it would be a cycle, and keep them until garbage is collected."""
    if isinstance(value, np.ndarray | np.generic):
        arrays[key] = value
        return {_REFERENCE: key}
    if isinstance(value, dict):
        return {name: _outline(f"{key}/{name}".lstrip("/"), child, arrays) for name, child in value.items()}
    if isinstance(value, list | tuple):
        return [_outline(f"{key}/{index}", child, arrays) for index, child in enumerate(value)]
    return value


def read_archive(path: Path) -> dict[str, Any]:
    require_whole(path)
    with _reading(path), np.load(path, allow_pickle=False) as arrays:
        text = arrays[_MANIFEST].tobytes()
        check_format(json.loads(text)["format"], path)
        return json.loads(text, object_hook=lambda o: arrays[o[_REFERENCE]] if _REFERENCE in o else o)["content"]


def read_outline(path: Path) -> dict[str, Any]:
    """The content without its arrays, which is quick."""
    with _reading(path), np.load(path, allow_pickle=False) as arrays:
        return json.loads(arrays[_MANIFEST].tobytes())["content"]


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
