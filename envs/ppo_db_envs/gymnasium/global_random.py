"""Gives an env its own copies of the global generators, `np.random` and `random`, which many envs draw from."""

import random
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.random import mtrand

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
