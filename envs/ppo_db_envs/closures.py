"""Finds the values that a function holds. Its repr does not show them, though they decide what it does."""

import contextlib
import functools
import inspect
import re
import types
from typing import Any

import gymnasium
import numpy as np

_DEEPEST = 6
"""Functions and objects may refer to each other."""


def held_by(value: Any) -> list[Any]:
    """Describes the values held by each function in `value`. The result's repr is alike in every process."""
    if isinstance(value, dict | list | tuple):
        return [held for child in (value.values() if isinstance(value, dict) else value) for held in held_by(child)]
    return [_plain(held, _DEEPEST)] if callable(value) and (held := _variables(value)) else []


def _variables(holder: Any) -> dict[str, Any]:
    if isinstance(holder, functools.partial):
        return {"function": holder.func, "arguments": holder.args, "keywords": holder.keywords}
    if inspect.ismethod(holder):
        return {"function": holder.__func__, "self": holder.__self__}
    if inspect.isfunction(holder):
        return _variables_of_function(holder)
    has_no_repr = type(holder).__repr__ is object.__repr__
    return getattr(holder, "__dict__", {}) if has_no_repr else {}


def _variables_of_function(function: types.FunctionType) -> dict[str, Any]:
    code, parameters = function.__code__, inspect.signature(function, follow_wrapped=False).parameters.values()
    found = {parameter.name: parameter.default for parameter in parameters if parameter.default is not parameter.empty}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The cell is empty.
            found[name] = cell.cell_contents
    # In a script's loop, the variables are global. A named function's other globals are mostly its module's helpers.
    used = {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    found |= {name: value for name, value in used.items() if isinstance(value, int | float)}
    if code.co_name == "<lambda>":  # Lambdas all have one name, so the words in them must tell them apart.
        found["<words>"] = code.co_names, [constant for constant in code.co_consts if constant is not None]
        found |= used
    words = {*code.co_names, *(constant for constant in code.co_consts if isinstance(constant, str))}
    return {name: _parts_named(value, words) for name, value in found.items()}


def _parts_named(value: Any, words: set[str]) -> Any:
    """Of `args` in `r * args.scale`, only the scale counts. The rest may differ by seed, as the run's folder does."""
    if callable(value) or inspect.ismodule(value) or isinstance(value, gymnasium.Env):
        return value
    parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return {name: part for name, part in parts.items() if name in words} or value


def _plain(value: Any, depth: int) -> Any:
    if not depth or isinstance(value, gymnasium.Env):
        return None
    if isinstance(value, dict):
        kept = (key for key in sorted(value, key=repr) if not re.search(r"(?i)(^|_)seed(_|$)", str(key)))
        return [(key, _plain(value[key], depth - 1)) for key in kept]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, list | tuple):
        return [_plain(child, depth - 1) for child in value]
    if isinstance(value, np.ndarray):
        return value.tolist()
    if held := _variables(value):
        return getattr(value, "__qualname__", type(value).__qualname__), _plain(held, depth - 1)
    # The repr of a module or of code holds a path.
    return value.__name__ if inspect.ismodule(value) else value.co_name if inspect.iscode(value) else value
