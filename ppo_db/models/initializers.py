"""Functions that draw a layer's initial kernel. The last axis of a kernel's shape is its outputs."""

import math
from collections.abc import Callable

import numpy as np

Initializer = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def glorot(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    limit = math.sqrt(6 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return rng.uniform(-limit, limit, shape)


def fan_in_uniform(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Draws uniformly within ±1/√inputs, as DDPG's paper and PyTorch do."""
    return rng.uniform(-1, 1, shape) / math.sqrt(math.prod(shape[:-1]))


def unit_columns(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Draws a random column of length 1 for each output, like `normc` in OpenAI Baselines."""
    kernel = rng.standard_normal(shape)
    return kernel / np.linalg.norm(kernel, axis=0)


def orthogonal(gain: float = math.sqrt(2)) -> Initializer:
    def initialize(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        inputs, outputs = math.prod(shape[:-1]), shape[-1]
        basis, triangle = np.linalg.qr(rng.standard_normal((max(inputs, outputs), min(inputs, outputs))))
        basis *= np.sign(np.diag(triangle))
        return gain * (basis if inputs >= outputs else basis.T).reshape(shape)

    return initialize
