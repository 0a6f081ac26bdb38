"""The user's own classes and functions, which settings name as `module:name`."""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from ppo_db.errors import UsageError, described
from ppo_db.quiet import import_tensorflow

_GIVEN: dict[str, Any] = {}
"""The classes and functions that were passed in from Python. No import could find one from a notebook's cell."""


def is_plug_in(name: str) -> bool:
    return ":" in name


def reference(thing: Any) -> str:
    """Returns the name of a class or function, and remembers it so that `load` finds it again."""
    if "<lambda>" in getattr(thing, "__qualname__", "<lambda>"):
        raise UsageError(f"{thing!r} has no name that a run could store. Give a class, or a function made with def.")
    name = f"{thing.__module__}:{thing.__qualname__}"
    _GIVEN[name] = thing
    return name


def load(role: str, name: str, *, needs_tensorflow: bool = True) -> Any:
    """Imports `module:name`. Error messages call it by its `role`, such as "bonus"."""
    module, _, path = name.partition(":")
    has_no_file = module == "__main__" or "<locals>" in path
    search_current_folder_for(name)
    try:
        if needs_tensorflow and (has_no_file or importlib.util.find_spec(module)):
            import_tensorflow()  # Quietly, before the plug-in does.
        if name in _GIVEN:
            return _GIVEN[name]
        return functools.reduce(getattr, path.split("."), importlib.import_module(module))
    except Exception as error:
        if has_no_file:
            raise UsageError(
                f"the {role} {name} was defined in a notebook or script, and this process lacks it. "
                "Open the run from there, after running that definition."
            ) from error
        raise UsageError(
            f"cannot import the {role} {name!r}: {described(error)}. "
            "Write module:name, with the module in the current folder or on PYTHONPATH."
        ) from error


def search_current_folder_for(*settings: Any) -> None:
    """Lets Python import from the current folder, but only once a setting names a module that lies there.

    The folder may be a stranger's, in which a file could pose as a library's optional import.
    """
    if any(is_plug_in(text) and lies_only_in_current_folder(text) for text in texts_in(settings)):
        sys.path.append(str(Path.cwd()))


def lies_only_in_current_folder(name: str) -> bool:
    package = name.partition(":")[0].partition(".")[0]
    return not origin_of(package, in_current_folder=False) and bool(origin_of(package))


def origin_of(name: str, *, in_current_folder: bool = True) -> str:
    """The last file that importing `module:name` would run, or "" if there is no such module. Nothing is imported."""
    parts = name.partition(":")[0].strip().split(".")
    origin, places = "", [str(Path.cwd())] if in_current_folder else []
    for depth, part in enumerate(parts):
        module = ".".join(parts[: depth + 1])
        if imported := sys.modules.get(module):
            # The script that is running is the user's own, whichever it is.
            origin = (module != "__main__" and getattr(imported, "__file__", None)) or module
            places = list(getattr(imported, "__path__", ()))
        elif part and (found := (not depth and importlib.util.find_spec(part)) or PathFinder.find_spec(part, places)):
            origin, places = found.origin or module, list(found.submodule_search_locations or ())
        else:
            break
    return origin


def texts_in(value: Any) -> Iterator[str]:
    """Yields every text in a setting's value, at any depth."""
    if isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            yield from texts_in(child)
    elif isinstance(value, str):
        yield value
