"""Copies a bonus's memory to and from the plain data that a checkpoint can hold."""

import collections
from typing import Any

import numpy as np

_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS = {"dict": dict, "Counter": collections.Counter}


def pack(value: Any) -> Any:
    """Copies a value into plain data. It raises TypeError for a type that `unpack` could not restore."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    if isinstance(value, np.bool_ | np.integer | np.floating):
        return {"kind": "scalar", "type": value.dtype.name, "value": value.item()}
    if kind is bytes:
        return {"kind": "bytes", "value": value.hex()}
    if kind in _SEQUENCES.values():
        return {"kind": kind.__name__, "items": [pack(item) for item in value]}
    if kind in _MAPPINGS.values():
        return {"kind": kind.__name__, "items": [[pack(key), pack(item)] for key, item in value.items()]}
    raise TypeError(
        f"a memory cannot hold a {kind.__name__}, which no checkpoint could restore. "
        "Use arrays, numbers, text and bytes, in dicts, Counters, lists, tuples and sets"
    )


def unpack(packed: Any) -> Any:
    if isinstance(packed, np.ndarray):
        return packed.copy()
    if not isinstance(packed, dict):
        return packed
    kind = packed["kind"]
    if kind == "scalar":
        return np.dtype(packed["type"]).type(packed["value"])
    if kind == "bytes":
        return bytes.fromhex(packed["value"])
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](unpack(item) for item in packed["items"])
    return _MAPPINGS[kind]({unpack(key): unpack(item) for key, item in packed["items"]})
