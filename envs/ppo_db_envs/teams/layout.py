"""Where each agent of a team lies in the team's one observation and one action."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ppo_db_envs.gymnasium.masks import MASK, mask_in, with_mask
from ppo_db_envs.gymnasium.spaces import ActionCodec, ObservationCodec
from ppo_db_envs.spec import ActionSpec, Member


def _slices(widths: list[int]) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(widths)])))


def _counts(action: ActionSpec) -> tuple[int, ...]:
    return action.choices or (action.size,)


def has_masks(infos: Any) -> bool:
    return isinstance(infos, Mapping) and any(mask_in(info) is not None for info in infos.values())


class TeamLayout:
    """Joins the agents' flattened observations, followed by a flag for each that is present, and splits actions."""

    def __init__(self, members: tuple[Member, ...]) -> None:
        self.members = members
        self.names = [member.name for member in members]
        self.observations = _slices([math.prod(member.observation.shape) for member in members])
        self.presence = slice(self.observations[-1].stop, self.observations[-1].stop + len(members))
        self.actions = _slices([math.prod(member.action.shape) for member in members])
        self._codecs = [(ObservationCodec(member.observation), ActionCodec(member.action)) for member in members]

    def observation_space(self) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, (self.presence.stop,), np.float32)

    def action_space(self) -> spaces.Space:
        """The joint action space. If any agent acts continuously, the others' choices are numbers that get rounded."""
        actions = [member.action for member in self.members]
        if all(action.is_discrete for action in actions):
            return spaces.MultiDiscrete([count for action in actions for count in _counts(action)])
        low = [bound for action in actions for bound in action.low or [-0.49] * len(_counts(action))]
        high = [bound for action in actions for bound in action.high or [n - 0.51 for n in _counts(action)]]
        return spaces.Box(np.array(low, np.float32), np.array(high, np.float32))

    def mask_columns(self) -> tuple[int, ...]:
        """The joint action's `mask`. An agent without a mask may do anything while present, so its flag stands in."""
        columns: list[int] = []
        for index, (_, _, action) in enumerate(self.members):
            own = [self.observations[index].start + column for column in action.mask]
            columns += own or [self.presence.start + index] * action.size
        return tuple(columns) if any(member.action.mask for member in self.members) else ()

    def is_shown(self, joint: np.ndarray) -> np.ndarray:
        """Returns 0 for the columns of joint observations that belong to an absent agent, and 1 for all others."""
        flags, widths = joint[..., self.presence], [columns.stop - columns.start for columns in self.observations]
        return np.concatenate([np.repeat(flags, widths, axis=-1), np.ones_like(flags)], axis=-1)

    def encode(self, observations: Mapping[Any, Any], infos: Any = None, *, is_final: bool = False) -> np.ndarray:
        """Joins observations that are given by agent. An agent without one is marked absent, and shows zeros.

        If masks come from `infos`, one agent must have one, unless the episode is over. The others may be waiting.
        """
        if not isinstance(observations, Mapping) or not {str(name) for name in observations} & set(self.names):
            raise ValueError(f"a team's is a dict by agent, with some of {', '.join(self.names)}")
        if self.members[0].observation.has_mask_of_info and not (is_final or has_masks(infos)):
            raise ValueError(f"its info lacks {MASK!r}, for every agent")
        joint = np.zeros(self.presence.stop, np.float32)
        by_name = {str(name): observation for name, observation in observations.items()}
        infos = {str(name): info for name, info in infos.items()} if has_masks(infos) else {}
        for name, columns, (codec, _) in zip(self.names, self.observations, self._codecs, strict=True):
            if name in by_name:
                joint[columns] = codec.encode(
                    with_mask(codec.spec, by_name[name], infos.get(name), may_lack=True)
                ).ravel()
        joint[self.presence] = [name in by_name for name in self.names]
        return joint

    def decode(self, action: np.ndarray, agents: Any) -> dict[Any, Any]:
        """Splits a joint action into a dict with the action of each of `agents`."""
        indices = {agent: self.names.index(str(agent)) for agent in agents if str(agent) in self.names}
        return {agent: self._codecs[index][1].decode(self.action_of(index, action)) for agent, index in indices.items()}

    def action_of(self, index: int, joint: np.ndarray) -> np.ndarray:
        """Takes one agent's actions out of joint actions, which may have leading batch axes."""
        spec, own = self.members[index].action, joint[..., self.actions[index]]
        return (np.rint(own) if spec.is_discrete else own).reshape((*joint.shape[:-1], *spec.shape)).astype(spec.dtype)
