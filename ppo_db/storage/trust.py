"""A run's settings may name Python modules. This keeps someone else's run from importing their code unasked."""

import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import ppo_db
from ppo_db.errors import UsageError

_FREE_TEXT = ("comments", "exp_name", "init_from", "info_keys", "coverage_key", "count_key")
_INSTALLED = [
    Path(ppo_db.__file__).resolve().parent,
    *(Path(sysconfig.get_path(name)).resolve() for name in ("purelib", "platlib")),
]
"""Installed code counts as the user's own, even if it lies inside the folder that is being opened."""


def vet_modules(settings: dict[str, Any], source: str | os.PathLike[str], *, trust: bool, quiet: bool = False) -> None:
    """Refuses modules that lie in `source`'s folder, and announces the others. Nothing is imported."""
    folder = guarded_folder(Path(source).expanduser())
    for module in dict.fromkeys(_named_modules(settings)):
        if module in sys.modules:
            continue
        files = list(_files_run_by(module))
        inside = [file for file in files if folder and _lies_in(file, folder)]
        if inside and not trust:
            raise UsageError(
                f"{source} names the module {module!r}, whose code lies in that folder: {inside[-1]}. "
                "Read it, and then add --trust, or trust=True in Python, to run it."
            )
        if files and not (quiet or trust):  # Text such as a URL or a time names no module, and has no file.
            print(
                f"Note: {source} names the module {module!r}, to be imported from {str(files[-1])!r}.", file=sys.stderr
            )


def guarded_folder(source: Path) -> Path | None:
    """The folder whose code is not trusted. A model file that simply lies in the current folder has none."""
    if source.is_dir():
        return source
    is_lone = source.parent.resolve() == Path.cwd().resolve() and not (source.parent / "run.json").exists()
    return None if is_lone else source.parent


def _named_modules(value: Any) -> Iterator[str]:
    """The module of every text like `module:name`, at any depth, since an env's arguments may name another env."""
    if isinstance(value, dict):
        value = [child for name, child in value.items() if name not in _FREE_TEXT]
    if isinstance(value, list | tuple):
        for child in value:
            yield from _named_modules(child)
    elif isinstance(value, str) and ":" in value:
        yield value.partition(":")[0].strip()


def _files_run_by(module: str) -> Iterator[Path]:
    """The files that an import would run: for a.b.c, those of a, a.b and a.b.c."""
    places = [*sys.path, str(Path.cwd())]
    for depth, name in enumerate(module.split(".")):
        found = PathFinder.find_spec(name, places) if name and "\0" not in name else None
        if found is None and depth == 0 and name.isidentifier() and name not in sys.modules:
            found = importlib.util.find_spec(name)  # An editable install may have a finder of its own.
        if found is None:
            return
        if found.origin:
            yield Path(found.origin)
            places = list(found.submodule_search_locations or ())
        else:  # A namespace package has no file. Asking it for its folders would import its parent.
            places = [str(Path(place, name)) for place in places]


def _lies_in(file: Path, folder: Path) -> bool:
    if any(file.resolve().is_relative_to(place) for place in _INSTALLED):
        return False
    # The file or the folder may be reached through a symbolic link.
    return any(parent.resolve().is_relative_to(folder.resolve()) for parent in (file, *file.absolute().parents))
