"""Action masks, by which an env says which actions are legal.

Wherever the env gives its mask, the mask becomes a part of the observation's array. So rollouts, replays and
checkpoints store it without knowing of it, and `ActionSpec.mask` says where in the array it lies.
"""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from ppo_db_envs.errors import UnusableEnv
from ppo_db_envs.gymnasium.spaces import action_spec, observation_spec
from ppo_db_envs.spec import ActionSpec, ObservationSpec

MASK = "action_mask"
"""The mask's key, in a Dict observation or in `info`."""
MaskSource = Literal["none", "observation", "info"]
WITHOUT_MASK = "give --action_mask none to let the agent try illegal actions"


class JoinsMasks(gymnasium.Env, abc.ABC):
    """An env of several agents, which puts their masks into its flat observation itself."""

    mask_columns: tuple[int, ...]

    @abc.abstractmethod
    def take_masks_from(self, source: MaskSource) -> None: ...


def masked_specs(
    observation_space: spaces.Space, action_space: spaces.Space, source: MaskSource
) -> tuple[ObservationSpec, ActionSpec]:
    """Describes one agent's spaces. An observation with a mask from `info` is described as a Dict of the two."""
    action = action_spec(action_space)
    if source == "info":
        observation_space = space_with_mask(observation_space, action)
    observation = dataclasses.replace(observation_spec(observation_space), has_mask_of_info=source == "info")
    if source == "none":
        return observation, action
    return observation, with_mask_at(_mask_columns(observation), action)


def space_with_mask(observation_space: spaces.Space, action: ActionSpec) -> spaces.Dict:
    return spaces.Dict({"observation": observation_space, MASK: spaces.MultiBinary(action.size)})


def are_legal(spec: ActionSpec, observations: np.ndarray, actions: np.ndarray) -> bool:
    """Whether a masked policy could take all these `actions` [B, ...] at their encoded `observations`."""
    masks, options = observations[:, spec.mask], actions.reshape(len(actions), -1)
    has_no_option = np.add.reduceat(masks, spec.first_options, axis=1) == 0
    is_allowed = np.take_along_axis(masks, options + spec.first_options, axis=1) > 0
    return bool(np.where(has_no_option, options == 0, is_allowed).all())


def with_mask_at(columns: tuple[int, ...], action: ActionSpec) -> ActionSpec:
    if columns and not action.is_discrete:
        raise UnusableEnv(f"the env has an {MASK}, but continuous actions cannot be masked. To go on, {WITHOUT_MASK}.")
    if columns and len(columns) != action.size:
        raise UnusableEnv(
            f"the env's {MASK} has {len(columns)} entries, but its actions have {action.size} options. Give one for "
            f"each, and leave out any wrapper that stacks masks or changes actions. Or {WITHOUT_MASK}."
        )
    return dataclasses.replace(action, mask=columns)


def _mask_columns(observation: ObservationSpec) -> tuple[int, ...]:
    """A mask may lie at any depth of the observation. If there are several, the outermost count."""
    depth = min((part.path.index(MASK) for part in observation.parts if MASK in part.path), default=0)
    columns: list[int] = []
    start = 0
    for number, part in enumerate(observation.parts):
        if part.path[depth : depth + 1] == (MASK,):
            if observation.is_image or number < len(observation.embedded_images) or set(part.counts) - {2}:
                raise UnusableEnv(f"declare the env's {MASK} as MultiBinary, or {WITHOUT_MASK}.")
            # A MultiDiscrete mask is encoded one-hot, so every second column stands for a 1.
            columns += range(start + 1, start + part.width, 2) if part.counts else range(start, start + part.width)
        start += part.width
    return tuple(columns)


def with_mask(spec: ObservationSpec, observation: Any, info: Any, *, may_lack: bool = False) -> Any:
    """Returns the observation that `spec` describes, which may include the mask from `info`.

    With `may_lack`, an `info` without a mask makes every action legal. Many envs give none when an episode is over.
    """
    if not spec.has_mask_of_info:
        return observation
    (size,) = next(part.shape for part in spec.parts if part.path == (MASK,))
    mask = mask_in(info)
    if mask is None and not may_lack:
        raise ValueError(f"its info lacks {MASK!r}")
    if mask is not None and len(mask) != size:
        raise ValueError(f"its {MASK} has {len(mask)} entries, but its actions have {size} options")
    return {"observation": observation, MASK: np.ones(size) if mask is None else mask}


def mask_in(info: Any) -> np.ndarray | None:
    """Returns the mask of an `info` as one row. For several choices, Gymnasium has a tuple with a mask for each."""
    mask = info.get(MASK) if isinstance(info, Mapping) else None
    if mask is None:
        return None
    return np.concatenate([np.ravel(part) for part in mask]) if isinstance(mask, tuple | list) else np.ravel(mask)
