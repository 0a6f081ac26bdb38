"""Copies a bonus's memory, or an env's state, to and from the plain data that a checkpoint can hold."""

import collections
import io
import json
import zlib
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
        f"no checkpoint could restore a {kind.__name__}. "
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


def compressed(value: Any) -> bytes:
    """Packs a value into a few bytes: a line of JSON, followed by the content of its arrays."""
    contents = []

    def outline(array: np.ndarray) -> dict[str, Any]:
        contents.append(array.tobytes())
        return {"dtype": np.lib.format.dtype_to_descr(array.dtype), "shape": array.shape}

    line = json.dumps(pack(value), default=outline).encode()
    return zlib.compress(b"".join([line, b"\n", *contents]), level=1)


def decompressed(data: bytes) -> Any:
    stream = io.BytesIO(zlib.decompress(data))

    def filled(node: dict[str, Any]) -> Any:
        if "dtype" not in node:
            return node
        array = np.empty(node["shape"], np.lib.format.descr_to_dtype(node["dtype"]))
        return np.frombuffer(stream.read(array.nbytes), array.dtype).reshape(array.shape)

    return unpack(json.loads(stream.readline(), object_hook=filled))
