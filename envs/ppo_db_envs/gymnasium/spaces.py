"""Translates Gymnasium spaces to and from the arrays of an `EnvSpec`."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ppo_db_envs.errors import UnusableEnv
from ppo_db_envs.spec import ActionSpec, ObservationSpec, Part, Picture

SMALLEST_IMAGE = 36
"""The convolutions need this many pixels a side. Smaller grids, such as MiniGrid's, count as vectors."""

_CACHED_ONE_HOTS = 64
_NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
Path = tuple[Any, ...]


def leaves(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, spaces.Space]]:
    """Yields the spaces within dicts and tuples, and the keys that lead to each."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(child, (*path, key))
    else:
        yield path, space


def is_mission(space: spaces.Space) -> bool:
    """Whether the space holds the mission text of a MiniGrid or BabyAI level, which no network here reads."""
    return any(kind.__name__ == "MissionSpace" for kind in type(space).__mro__)


def value_at(observation: Any, path: Path) -> Any:
    for key in path:
        observation = observation[key]
    return observation


def _part(path: Path, space: Any) -> Part:
    part = Part(path, tuple(map(int, space.shape)), np.dtype(space.dtype).name)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return part
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return part._replace(counts=tuple(np.ravel(counts).tolist()), starts=tuple(np.ravel(space.start).tolist()))


def _picture(part: Part, start: int = 0) -> Picture | None:
    """Describes the part as an image, if two neighbouring axes are long enough to be its rows and columns."""
    for axis, sides in enumerate(zip(part.shape, part.shape[1:], strict=False)):
        if min(sides) >= SMALLEST_IMAGE and not part.counts:
            return Picture(start, math.prod(part.shape[:axis]), *sides, math.prod(part.shape[axis + 2 :]))
    return None


def _byte_image_shape(part: Part) -> tuple[int, ...] | None:
    """Returns (H, W, C) if the part is one uint8 image, whether grey, channels last or channels first."""
    picture = _picture(part) if part.dtype == "uint8" and len(part.shape) <= 3 else None
    return picture and (picture.height, picture.width, picture.before * picture.after)


def observation_spec(space: spaces.Space) -> ObservationSpec:
    parts = []
    for path, leaf in leaves(space):
        if isinstance(leaf, _NUMERIC):
            parts.append(_part(path, leaf))
        elif not is_mission(leaf):
            raise UnusableEnv(
                f"the observation space {leaf} is not supported. "
                "Wrap the env so that it gives images, vectors, discrete values or a dict of those."
            )
    if not sum(part.width for part in parts):
        raise UnusableEnv(f"the observation space {space} is empty. Give the agent something to see.")
    parts.sort(key=lambda part: _byte_image_shape(part) is None)
    images = tuple(filter(None, map(_byte_image_shape, parts)))
    if len(images) == len(parts) == 1:
        return ObservationSpec(images[0], parts=tuple(parts))
    size, pictures = 0, []
    for part in parts:
        if not _byte_image_shape(part) and (picture := _picture(part, size)):
            pictures.append(picture)
        size += part.width
    return ObservationSpec((size,), images, pictures=tuple(pictures), parts=tuple(parts))


def action_spec(space: spaces.Space) -> ActionSpec:
    if isinstance(space, _NUMERIC) and (part := _part((), space)).width:
        if isinstance(space, spaces.Discrete):
            return ActionSpec(part.width, part=part)
        if isinstance(space, spaces.MultiBinary):
            part = part._replace(counts=(2,) * part.width, starts=(0,) * part.width)
        if not isinstance(space, spaces.Box):
            return ActionSpec(part.width, choices=part.counts, part=part)
        if np.issubdtype(space.dtype, np.floating):
            low, high = (tuple(bound.ravel().tolist()) for bound in (space.low, space.high))
            return ActionSpec(part.width, low, high, part=part)
    raise UnusableEnv(
        f"the action space {space} is not supported. Wrap the env so that it takes a Discrete, MultiDiscrete, "
        "MultiBinary or floating-point Box action."
    )


def require_bytes(image: np.ndarray) -> None:
    """Raises ValueError if turning these pixels into uint8 would do more than round them."""
    if image.dtype == np.uint8 or not image.size:
        return
    lowest, highest = image.min(), image.max()
    if not -1 < lowest <= highest < 256 or (highest < 2 and (image.astype(float) % 1).any()):
        raise ValueError(
            f"its observation is {image.dtype.name} from {lowest:.3g} to {highest:.3g}, but its space says uint8. "
            f"Give pixels from 0 to 255, or declare the space as {image.dtype.name}"
        )


class ObservationCodec:
    """Turns an env's observation into one array: uint8 images first, discrete values one-hot."""

    def __init__(self, space: spaces.Space | ObservationSpec) -> None:
        self.spec = spec = space if isinstance(space, ObservationSpec) else observation_spec(space)
        self._parts = [(part, _byte_image_shape(part)) for part in spec.parts]
        self._dtype = spec.dtype
        first = spec.parts[0]
        self._is_plain_vector = not (first.path or first.counts or spec.is_image) and first.shape == spec.shape

    def encode(self, observation: Any) -> np.ndarray:
        if self._is_plain_vector and np.shape(observation) == self.spec.shape:
            encoded = np.array(observation, np.float32)
        else:
            rows = [self._row(observation, part, image_shape) for part, image_shape in self._parts]
            encoded = np.concatenate(rows, dtype=self._dtype, casting="unsafe").reshape(self.spec.shape)
        if encoded.ndim == 1 and np.count_nonzero(np.isfinite(encoded)) < encoded.size:  # Quicker than `all`.
            raise ValueError("its observation holds NaN or infinity")
        return encoded

    def _row(self, observation: Any, part: Part, image_shape: tuple[int, ...] | None) -> np.ndarray:
        try:
            value = np.asarray(value_at(observation, part.path))
        except (KeyError, IndexError, TypeError):
            raise ValueError(f"its observation lacks {_keys(part)}, which its space has") from None
        if value.shape != part.shape and not value.size == math.prod(part.shape) == 1:
            raise ValueError(f"its observation{_keys(part)} has shape {value.shape}, but its space says {part.shape}")
        if part.counts:
            return _one_hot(tuple(value.ravel().tolist()), part)
        if self.spec.is_image:
            require_bytes(value)
        if image_shape and value.shape[:2] != image_shape[:2]:
            value = np.moveaxis(value, 0, -1)
        return value.ravel()


def _keys(part: Part) -> str:
    return "".join(f"[{key!r}]" for key in part.path)


@functools.lru_cache(_CACHED_ONE_HOTS)
def _one_hot(values: tuple[int, ...], part: Part) -> np.ndarray:
    row, offset = np.zeros(part.width, np.float32), 0
    for value, start, count in zip(values, part.starts, part.counts, strict=True):
        if value not in range(start, start + count):
            raise ValueError(
                f"its observation{_keys(part)} has {value}, but its space is {start} to {start + count - 1}"
            )
        row[offset + int(value) - start] = 1
        offset += count
    return row


class ActionCodec:
    """Turns the policy's action into the env's. Continuous actions are clipped here, and only here."""

    def __init__(self, space: spaces.Space | ActionSpec) -> None:
        self.spec = spec = space if isinstance(space, ActionSpec) else action_spec(space)
        assert spec.part
        self._part = spec.part
        self._is_one_choice = not spec.shape
        self._low, self._high = (np.array(bound, spec.part.dtype) for bound in (spec.low, spec.high))

    def space(self) -> spaces.Space:
        """Builds a Gymnasium space that takes the same actions as the env."""
        part = self._part
        if not self.spec.is_discrete:
            return spaces.Box(self._low.reshape(part.shape), self._high.reshape(part.shape), dtype=self._low.dtype.type)
        if not self.spec.shape:
            return spaces.Discrete(self.spec.size, start=part.starts[0])
        return spaces.MultiDiscrete(np.reshape(part.counts, part.shape), start=np.reshape(part.starts, part.shape))

    def encode(self, actions: Any) -> np.ndarray:
        """Turns a batch of the env's actions into the policy's, of shape [batch, *spec.shape]."""
        flat, part = np.reshape(actions, (len(actions), -1)), self._part
        if self.spec.is_discrete:
            flat = flat - np.array(part.starts)
            if ((flat < 0) | (flat >= part.counts) | (flat % 1 != 0)).any():
                raise ValueError("an action lies outside its space")
        return flat.astype(self.spec.dtype).reshape(len(actions), *self.spec.shape)

    def decode(self, action: np.ndarray) -> Any:
        part = self._part
        if self._is_one_choice:
            return int(action) + part.starts[0]
        flat = np.ravel(action)
        flat = flat + part.starts if self.spec.choices else np.clip(flat, self._low, self._high)
        return flat.astype(part.dtype).reshape(part.shape)
