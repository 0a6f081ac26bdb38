"""Initial kernels. The last axis of a shape is the outputs."""

import math
from collections.abc import Callable

import numpy as np

Initializer = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def glorot(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    limit = math.sqrt(6 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return rng.uniform(-limit, limit, shape)


def fan_in_uniform(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Within ±1/√inputs, as in DDPG's paper and in PyTorch."""
    return rng.uniform(-1, 1, shape) / math.sqrt(math.prod(shape[:-1]))


def unit_columns(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """baselines' normc(1)."""
    kernel = rng.standard_normal(shape)
    return kernel / np.linalg.norm(kernel, axis=0)


def orthogonal(gain: float = math.sqrt(2)) -> Initializer:
    def initialize(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        inputs, outputs = math.prod(shape[:-1]), shape[-1]
        basis, triangle = np.linalg.qr(rng.standard_normal((max(inputs, outputs), min(inputs, outputs))))
        basis *= np.sign(np.diag(triangle))
        return gain * (basis if inputs >= outputs else basis.T).reshape(shape)

    return initialize
