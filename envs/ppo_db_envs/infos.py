"""Turns the `info` values that a run asks for into numbers."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Info = dict[str, np.ndarray]
_LARGEST_EXACT = 2**53


def is_label(value: Any) -> bool:
    """Whether a value holds text, or a whole number that float64 would confuse with its neighbours."""
    if isinstance(value, tuple | list):
        return any(map(is_label, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind not in "fb" and is_label(value.tolist())
    return isinstance(value, str | bytes) or (isinstance(value, int) and abs(value) > _LARGEST_EXACT)


def as_numbers(value: Any) -> np.ndarray:
    """Converts a value to float64, keeping its shape. A label becomes a hash, so that different ones stay different."""
    if not is_label(value):
        return np.array(value, np.float64)
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, tuple | list):
        return np.array([as_numbers(element) for element in value])
    data = value if isinstance(value, bytes) else str(value).encode()
    return np.array(int.from_bytes(hashlib.blake2b(data, digest_size=6).digest()), np.float64)


def chosen(info: Mapping[str, Any], keys: Sequence[str], averaged: Sequence[str] = ()) -> Info:
    """Picks those `keys` that one step's info has, as numbers. It refuses a label under an `averaged` key."""
    for key in averaged:
        if is_label(info.get(key)):
            raise ValueError(
                f"the info value {key!r} is {info[key]!r}, which has no mean. Let the env give a float there, with NaN "
                "for no value, or take the key out of --info-keys"
            )
    return {key: as_numbers(info[key]) for key in keys if key in info}


def tabulated(infos: Sequence[Sequence[Info]]) -> dict[str, np.ndarray]:
    """Stacks infos[env][time] into one [env, time, ...] array per key, with NaN where a step lacked the key."""
    examples = {key: value for row in infos for info in row for key, value in info.items()}
    tables = {}
    for key, example in examples.items():
        blank = np.full_like(example, np.nan)
        try:
            tables[key] = np.array([[info.get(key, blank) for info in row] for row in infos])
        except ValueError:
            raise ValueError(f"the info value {key!r} changes its shape. Give it the same one at every step") from None
    return tables
