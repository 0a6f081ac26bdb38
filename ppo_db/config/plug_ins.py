"""The user's own classes and functions, which settings name as `module:name`."""

import functools
import importlib
import importlib.util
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
