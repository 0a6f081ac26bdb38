"""Seeds the generators that an env's `reset` does not: `np.random`, `random`, and those of the env's spaces."""

import copy
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import gymnasium
import numpy as np
from numpy.random import mtrand

from ppo_db_envs.atari.env import AtariEnv

Result = TypeVar("Result")

_CALLS_ON_TRIAL = 256
"""Swapping `random`'s state costs more than a small env's step, so it stops after this many calls without a draw."""


class OwnGenerators:
    """Inside `run`, global draws depend only on `seed`, and do not disturb other envs or the caller's program."""

    def __init__(self, seed: int) -> None:
        self._numpy = np.random.MT19937(0)
        self._python: Any = None
        self._trial_calls_left = _CALLS_ON_TRIAL
        self._uses_python = False
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self._with_numpy(np.random.seed, seed)
        if self._swaps_python:
            self._python = random.Random(seed).getstate()

    def adopt(self, env: gymnasium.Env) -> None:
        """Makes the spaces of an env and of its wrappers draw from this NumPy generator, so that `seed` seeds them too.

        So does the env's `np_random`, until its `reset` seeds that. Some envs never do.
        """
        generator, core = np.random.Generator(self._numpy), env.unwrapped
        for layer in _layers(env):
            for name in dir(type(layer)):
                if name not in vars(layer) and isinstance(shared := getattr(type(layer), name, None), gymnasium.Space):
                    setattr(layer, name, copy.deepcopy(shared))  # Other envs of the class must not draw from it.
            by_agent = [
                space_of(agent)
                for agent in getattr(layer, "possible_agents", ())
                for space_of in (layer.observation_space, layer.action_space)
                if callable(space_of)
            ]
            for space in _spaces_in([*vars(layer).values(), *by_agent]):
                space._np_random = generator  # Spaces have no public setter.
        if core._np_random is None and not isinstance(core, AtariEnv):
            core.np_random = generator

    def run(self, function: Callable[[Any], Result], argument: Any) -> Result:
        if not self._swaps_python:
            return self._with_numpy(function, argument)
        callers, before = random.getstate(), self._python
        random.setstate(before)
        try:
            return self._with_numpy(function, argument)
        finally:
            self._python = random.getstate()
            random.setstate(callers)
            self._uses_python |= self._python != before
            self._trial_calls_left -= 1

    @property
    def _swaps_python(self) -> bool:
        return self._uses_python or self._trial_calls_left > 0

    def _with_numpy(self, function: Callable[[Any], Result], argument: Any) -> Result:
        callers = mtrand.get_bit_generator()
        mtrand.set_bit_generator(self._numpy)
        try:
            return function(argument)
        finally:
            mtrand.set_bit_generator(callers)


def _layers(env: Any) -> Iterator[Any]:
    """Yields an env and all that it wraps, also within a team."""
    yield env
    for name in ("env", "aec_env"):
        if hasattr(inner := vars(env).get(name), "unwrapped"):
            yield from _layers(inner)


def _spaces_in(values: Any) -> Iterator[gymnasium.Space]:
    """Yields the spaces among `values`, and those within them."""
    for value in values:
        if isinstance(value, gymnasium.Space):
            yield value
            parts = getattr(value, "spaces", ())
            yield from _spaces_in(parts.values() if isinstance(parts, Mapping) else parts)
