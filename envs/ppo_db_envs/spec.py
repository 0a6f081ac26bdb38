"""What a learner needs to know about an env, as plain data that can be stored with a model."""

import dataclasses
from typing import Any, Literal, Self

import numpy as np


@dataclasses.dataclass(frozen=True)
class ObservationSpec:
    """One array per observation: a uint8 image [H, W, C], or a float32 vector.

    A vector may begin with flattened images, whose shapes are in `embedded_images`.
    """

    shape: tuple[int, ...]
    embedded_images: tuple[tuple[int, ...], ...] = ()
    frame_stack: int = 1
    stack_padding: Literal["repeat", "zeros"] = "repeat"

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def has_images(self) -> bool:
        return self.is_image or bool(self.embedded_images)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.is_image else np.float32)

    @property
    def frame(self) -> "ObservationSpec":
        """The part of an observation that is new at each step."""
        return self if self.frame_stack == 1 else ObservationSpec((*self.shape[:-1], 1))


@dataclasses.dataclass(frozen=True)
class ActionSpec:
    """One of `size` choices or, when there are bounds, a vector of `size` numbers."""

    size: int
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    @property
    def is_discrete(self) -> bool:
        return not self.low

    @property
    def shape(self) -> tuple[int, ...]:
        return () if self.is_discrete else (self.size,)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int32 if self.is_discrete else np.float32)


@dataclasses.dataclass(frozen=True)
class EnvSpec:
    observation: ObservationSpec
    action: ActionSpec
    frames_per_step: int = 1

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Undoes `dataclasses.asdict` and a trip through JSON."""
        observation, action = (
            {name: _tuples(value) for name, value in fields[part].items()} for part in ("observation", "action")
        )
        return cls(ObservationSpec(**observation), ActionSpec(**action), fields["frames_per_step"])


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value
