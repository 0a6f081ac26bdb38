"""What a learner needs to know about an env, as plain data that can be stored with a model."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np

UNBOUNDED = 1e18
"""A bound beyond this counts as no bound, since envs often write the largest float in place of infinity."""


def padding_for(shape: Sequence[int]) -> list[int]:
    """The rows and columns that an image [H, W, C] lacks to have sides of 8k + 4, which the CNN's strides cover."""
    return [(4 - side) % 8 for side in shape[:2]]


class Part(NamedTuple):
    """One array or discrete value of a Gymnasium space, in the form that the env has for it."""

    path: tuple[Any, ...]  # The keys that lead to it through dicts and tuples
    shape: tuple[int, ...]
    dtype: str
    counts: tuple[int, ...] = ()  # For a discrete part, how many values each element can take
    starts: tuple[int, ...] = ()  # For a discrete part, the lowest value of each element

    @property
    def width(self) -> int:
        """How many numbers the part takes up in a vector, where discrete values are one-hot."""
        return sum(self.counts) or math.prod(self.shape)


class Picture(NamedTuple):
    """An image inside a flat vector, from index `start`. Its axes `before` and `after` together are its channels."""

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
    """Describes the one array that an observation becomes: a uint8 image [H, W, C], or a float32 vector.

    A vector may begin with flattened uint8 images, whose shapes are in `embedded_images`. Images of other
    kinds, such as floats or stacks of colour frames, are its `pictures`.
    """

    shape: tuple[int, ...]
    embedded_images: tuple[tuple[int, ...], ...] = ()
    frame_stack: int = 1
    stack_padding: Literal["repeat", "zeros"] = "repeat"
    pictures: tuple[Picture, ...] = ()
    parts: tuple[Part, ...] = dataclasses.field(default=(), compare=False, repr=False)
    """The parts of the env's own observation, in the array's order. A stored model may lack them."""
    padded: bool = dataclasses.field(default=False, compare=False)
    """Whether CNNs pad its images, so that their strides leave out no pixels."""
    has_mask_of_info: bool = False
    """Whether the parts are those of a dict that holds the env's `observation`, and the `action_mask` of its info."""

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def has_images(self) -> bool:
        return self.is_image or bool(self.embedded_images or self.pictures)

    @property
    def needs_padding(self) -> bool:
        shapes = [self.shape] if self.is_image else [picture.shape for picture in self.images_in_vector]
        return any(any(padding_for(shape)) for shape in shapes)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.is_image else np.float32)

    @property
    def frame(self) -> "ObservationSpec":
        """The spec of what is new at each step: one frame of a stack, or else the whole observation."""
        return self if self.frame_stack == 1 else ObservationSpec((*self.shape[:-1], 1), padded=self.padded)

    @property
    def grids(self) -> list[Picture]:
        """The parts of a vector that have rows and columns, however small they are."""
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
        """All images inside the vector: first `embedded_images`, then `pictures`."""
        start, images = 0, []
        for shape in self.embedded_images:
            images.append(Picture(start, 1, *shape))
            start += math.prod(shape)
        return [*images, *self.pictures]


@dataclasses.dataclass(frozen=True)
class ActionSpec:
    """Describes an action: one of `size` options, several `choices` at once, or `size` numbers within bounds."""

    size: int
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    choices: tuple[int, ...] = ()
    """How many options each of several choices has. They add up to `size`."""
    scaled: bool = dataclasses.field(default=False, compare=False)
    """Whether networks work on continuous actions as if their bounds were ±1."""
    part: Part | None = dataclasses.field(default=None, compare=False, repr=False)
    """The form in which the env takes an action. A stored model may lack it."""
    mask: tuple[int, ...] = dataclasses.field(default=(), repr=False)
    """For each option, the column of the observation's array that is 1 while it is legal. Empty without a mask."""

    @property
    def is_discrete(self) -> bool:
        return not self.low

    @property
    def kind(self) -> Literal["choice", "choices", "bounded", "unbounded"]:
        if self.is_discrete:
            return "choices" if self.choices else "choice"
        return "bounded" if np.abs([*self.low, *self.high]).max() < UNBOUNDED else "unbounded"

    @property
    def shape(self) -> tuple[int, ...]:
        if self.choices:
            return (len(self.choices),)
        return () if self.is_discrete else (self.size,)

    @property
    def first_options(self) -> list[int]:
        """Where the options of each discrete choice begin. A choice without a legal option takes its first."""
        return np.cumsum([0, *self.choices[:-1]]).tolist()

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int32 if self.is_discrete else np.float32)

    def usual_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives the bounds that a new policy and random play both work with.

        A missing bound lies 2 from the other, or at ±1 if both are missing.
        """
        low, high = np.array(self.low), np.array(self.high)
        has_low, has_high = np.abs(low) < UNBOUNDED, np.abs(high) < UNBOUNDED
        low = np.where(has_low, low, np.where(has_high, high - 2, -1))
        return low, np.where(has_high, high, low + 2)

    def centre_and_reach(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives the usual range as centre ± reach."""
        low, high = self.usual_range()
        return np.float32((low + high) / 2), np.float32(np.where(high > low, (high - low) / 2, 1))  # type: ignore[return-value]

    @property
    def has_unit_bounds(self) -> bool:
        """Whether the bounds are ±1 already, so that scaling actions would change nothing."""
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
    """The agents of a team, or empty for any other env. A team's observation and action join those of its agents."""

    @property
    def is_atari(self) -> bool:
        """Whether the env is an `AtariEnv`, with or without the run's wrappers. No other env counts frames."""
        return self.frames_per_step > 1

    def to_dict(self) -> dict[str, Any]:
        """Converts the spec for JSON. The observation's parts are left out if they have keys that JSON cannot hold."""
        fields = dataclasses.asdict(self)
        del fields["members"]
        if self.members:
            fields["members"] = [[name, EnvSpec(*spaces).to_dict()] for name, *spaces in self.members]  # type: ignore[arg-type]
        if not all(isinstance(key, str | int) for part in self.observation.parts for key in part.path):
            fields["observation"]["parts"] = ()
        return fields

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Rebuilds a spec from the output of `to_dict`, in which JSON may have turned tuples into lists."""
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
    """Guesses which axis holds a grid's rows. The channels are the axis that leaves a square, or else the shorter."""
    if len(shape) == 2:
        return 0
    first, middle, last = shape[-3:]
    channels_first = first != middle and (middle == last or first < last)
    return len(shape) - 3 + channels_first


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value
