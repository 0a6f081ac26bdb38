"""Turns the `info` values that a run asks for into numbers."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Info = dict[str, np.ndarray]


def as_numbers(value: Any) -> np.ndarray:
    """Converts a value to float64, keeping its shape. Text becomes a hash, so that different texts stay different."""
    if isinstance(value, (str, bytes)):
        data = value.encode() if isinstance(value, str) else value
        return np.array(int.from_bytes(hashlib.blake2b(data, digest_size=6).digest()), np.float64)
    return np.array(value, np.float64)


def chosen(info: Mapping[str, Any], keys: Sequence[str]) -> Info:
    """Picks `keys` from one step's info, as numbers. Keys that the info lacks are left out."""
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
