"""Translates Gymnasium spaces to and from the arrays of an `EnvSpec`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ppo_db_envs.errors import UnusableEnv
from ppo_db_envs.spec import ActionSpec, ObservationSpec

SMALLEST_IMAGE = 36
"""The convolutions need this many pixels a side. Smaller grids, such as MiniGrid's, count as vectors."""

_NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_Path = tuple[str | int, ...]


def _leaves(space: spaces.Space, path: _Path = ()) -> Iterator[tuple[_Path, spaces.Space]]:
    if isinstance(space, spaces.Dict):
        for key, child in space.items():
            # MiniGrid's mission is a sentence, which no network here reads.
            if type(child).__name__ != "MissionSpace":
                yield from _leaves(child, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space):
            yield from _leaves(child, (*path, index))
    elif isinstance(space, _NUMERIC):
        yield path, space
    else:
        raise UnusableEnv(
            f"the observation space {space} is not supported. "
            "Wrap the env so that it gives images, vectors, discrete values or a dict of those."
        )


def _image_shape(space: spaces.Space) -> tuple[int, ...] | None:
    """[H, W, C] if the space holds uint8 images, whether grey, channels last or channels first."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) not in (2, 3):
        return None
    shape = (*space.shape, 1)[:3]
    for candidate in (shape, (*shape[1:], shape[0])):
        if min(candidate[:2]) >= SMALLEST_IMAGE:
            return candidate
    return None


class ObservationCodec:
    """Turns an env's observation into one array: images first, discrete values one-hot."""

    def __init__(self, space: spaces.Space) -> None:
        leaves = [(path, leaf, _image_shape(leaf)) for path, leaf in _leaves(space)]
        if not leaves:
            raise UnusableEnv(f"the observation space {space} is empty. Give the agent something to see.")
        self._leaves = sorted(leaves, key=lambda leaf: leaf[2] is None)
        images = tuple(shape for _, _, shape in self._leaves if shape)
        if len(images) == len(leaves) == 1:
            self.spec = ObservationSpec(images[0])
        else:
            self.spec = ObservationSpec((sum(spaces.flatdim(leaf) for _, leaf, _ in leaves),), images)
        self._is_plain_vector = isinstance(space, spaces.Box) and space.shape == self.spec.shape and not images

    def encode(self, observation: Any) -> np.ndarray:
        if self._is_plain_vector and np.shape(observation) == self.spec.shape:
            encoded = np.array(observation, np.float32)
        else:
            encoded = self._join(observation)
        if encoded.ndim == 1 and np.count_nonzero(np.isfinite(encoded)) < encoded.size:  # Quicker than `all`.
            raise ValueError("its observation holds NaN or infinity")
        return encoded

    def _join(self, observation: Any) -> np.ndarray:
        parts: list[Any] = []
        for path, space, image_shape in self._leaves:
            value = observation
            for key in path:
                value = value[key]
            value = np.asarray(value)
            if value.shape != space.shape:
                raise ValueError(f"its observation has shape {value.shape}, but its space says {space.shape}")
            if image_shape and value.shape[:2] != image_shape[:2]:
                value = np.moveaxis(value, 0, -1)
            parts.append(value.ravel() if isinstance(space, spaces.Box) else spaces.flatten(space, value))
        return np.concatenate(parts, dtype=self.spec.dtype, casting="unsafe").reshape(self.spec.shape)


class ActionCodec:
    """Turns the policy's action into the env's. Continuous actions are clipped here, and only here."""

    def __init__(self, space: spaces.Space) -> None:
        self._space: Any = space
        if isinstance(space, spaces.Discrete):
            self.spec = ActionSpec(int(space.n))
        elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
            low, high = (tuple(bound.ravel().tolist()) for bound in (space.low, space.high))
            self.spec = ActionSpec(math.prod(space.shape), low, high)
        else:
            raise UnusableEnv(
                f"the action space {space} is not supported. Wrap the env so that it takes a Discrete "
                "or a floating-point Box action."
            )

    def decode(self, action: np.ndarray) -> Any:
        space = self._space
        if self.spec.is_discrete:
            return int(action) + int(space.start)
        return np.clip(np.reshape(action, space.shape), space.low, space.high).astype(space.dtype)
