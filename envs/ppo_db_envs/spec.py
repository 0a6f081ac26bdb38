"""What a learner needs to know about an env, as plain data that can be stored with a model."""

import dataclasses
import math
from typing import Any, Literal, NamedTuple, Self

import numpy as np

_NO_REAL_BOUND = 1e18
"""Envs often write "unbounded" as the largest float."""


class Part(NamedTuple):
    """One array or discrete value of a Gymnasium space, in the form that the env has for it."""

    path: tuple[Any, ...]  # The keys that lead to it through dicts and tuples
    shape: tuple[int, ...]
    dtype: str
    counts: tuple[int, ...] = ()  # If it is discrete: how many values each element can take
    starts: tuple[int, ...] = ()  # And the lowest of them

    @property
    def width(self) -> int:
        """Its share of a vector, in which discrete values are one-hot."""
        return sum(self.counts) or math.prod(self.shape)


class Picture(NamedTuple):
    """A stretch of a vector that is an image. The axes before and after its rows and columns are its channels."""

    start: int
    before: int
    height: int
    width: int
    after: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.before * self.after

    @property
    def size(self) -> int:
        return self.before * self.height * self.width * self.after


@dataclasses.dataclass(frozen=True)
class ObservationSpec:
    """One array per observation: a uint8 image [H, W, C], or a float32 vector.

    A vector may begin with flattened uint8 images, whose shapes are in `embedded_images`. Images of other
    kinds, such as floats or stacks of colour frames, are its `pictures`.
    """

    shape: tuple[int, ...]
    embedded_images: tuple[tuple[int, ...], ...] = ()
    frame_stack: int = 1
    stack_padding: Literal["repeat", "zeros"] = "repeat"
    pictures: tuple[Picture, ...] = ()
    parts: tuple[Part, ...] = dataclasses.field(default=(), compare=False, repr=False)
    """What the env's own observation is made of, in the array's order. A stored model may lack it."""

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def has_images(self) -> bool:
        return self.is_image or bool(self.embedded_images or self.pictures)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.is_image else np.float32)

    @property
    def frame(self) -> "ObservationSpec":
        """The part of an observation that is new at each step."""
        return self if self.frame_stack == 1 else ObservationSpec((*self.shape[:-1], 1))

    @property
    def grids(self) -> list[Picture]:
        """A vector's arrays that have rows and columns."""
        start, grids = 0, []
        for part in self.parts:
            shape = part.shape
            if len(shape) > 1 and not part.counts:
                first = _axis_of_rows(shape)
                before, sides, after = shape[:first], shape[first : first + 2], shape[first + 2 :]
                grids.append(Picture(start, math.prod(before), sides[0], sides[1], math.prod(after)))
            start += part.width
        return grids

    @property
    def images_in_vector(self) -> list[Picture]:
        """Its `embedded_images` and its `pictures`, in order."""
        start, images = 0, []
        for shape in self.embedded_images:
            images.append(Picture(start, 1, *shape))
            start += math.prod(shape)
        return [*images, *self.pictures]


@dataclasses.dataclass(frozen=True)
class ActionSpec:
    """One of `size` choices, several `choices` at once or, when there are bounds, a vector of `size` numbers."""

    size: int
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    choices: tuple[int, ...] = ()
    """How many options each of several choices has. They add up to `size`."""
    scaled: bool = dataclasses.field(default=False, compare=False)
    """Whether networks work on continuous actions as if their bounds were ±1."""
    part: Part | None = dataclasses.field(default=None, compare=False, repr=False)
    """The form in which the env takes an action. A stored model may lack it."""

    @property
    def is_discrete(self) -> bool:
        return not self.low

    @property
    def kind(self) -> Literal["choice", "choices", "bounded", "unbounded"]:
        if self.is_discrete:
            return "choices" if self.choices else "choice"
        return "bounded" if np.abs([*self.low, *self.high]).max() < _NO_REAL_BOUND else "unbounded"

    @property
    def shape(self) -> tuple[int, ...]:
        if self.choices:
            return (len(self.choices),)
        return () if self.is_discrete else (self.size,)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int32 if self.is_discrete else np.float32)

    def centre_and_reach(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the bounds: centre ± reach. An open side counts as 2 beyond the other side, or as ±1."""
        low, high = np.array(self.low), np.array(self.high)
        has_low, has_high = np.abs(low) < _NO_REAL_BOUND, np.abs(high) < _NO_REAL_BOUND
        low = np.where(has_low, low, np.where(has_high, high - 2, -1))
        high = np.where(has_high, high, low + 2)
        return np.float32((low + high) / 2), np.float32(np.where(high > low, (high - low) / 2, 1))  # type: ignore[return-value]

    @property
    def has_unit_bounds(self) -> bool:
        """Whether scaling would change nothing."""
        centre, reach = self.centre_and_reach()
        return not centre.any() and bool((reach == 1).all())


class Member(NamedTuple):
    """One agent of a team."""

    name: str
    observation: ObservationSpec
    action: ActionSpec


@dataclasses.dataclass(frozen=True)
class EnvSpec:
    observation: ObservationSpec
    action: ActionSpec
    frames_per_step: int = 1
    members: tuple[Member, ...] = ()
    """If the env is a team, whose observation and action are made of theirs."""

    def to_dict(self) -> dict[str, Any]:
        """For JSON, which cannot hold every key that a dict of observations may have."""
        fields = dataclasses.asdict(self)
        del fields["members"]
        if self.members:
            fields["members"] = [[name, EnvSpec(*spaces).to_dict()] for name, *spaces in self.members]  # type: ignore[arg-type]
        if not all(isinstance(key, str | int) for part in self.observation.parts for key in part.path):
            fields["observation"]["parts"] = ()
        return fields

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Undoes `to_dict` and a trip through JSON."""
        observation, action = (
            {name: _tuples(value) for name, value in fields[part].items()} for part in ("observation", "action")
        )
        observation["pictures"] = tuple(Picture(*picture) for picture in observation["pictures"])
        observation["parts"] = tuple(Part(*part) for part in observation["parts"])
        action["part"] = Part(*action["part"]) if action["part"] else None
        specs = [(name, cls.from_dict(own)) for name, own in fields.get("members", ())]
        members = tuple(Member(name, own.observation, own.action) for name, own in specs)
        return cls(ObservationSpec(**observation), ActionSpec(**action), fields["frames_per_step"], members)


def _axis_of_rows(shape: tuple[int, ...]) -> int:
    """Of the last three axes, the channels are the outer one that makes the others square, or else the shorter."""
    if len(shape) == 2:
        return 0
    first, middle, last = shape[-3:]
    channels_first = first != middle and (middle == last or first < last)
    return len(shape) - 3 + channels_first


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value
