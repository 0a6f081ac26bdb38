"""The conjugate gradient method (Hestenes and Stiefel, 1952)."""

from collections.abc import Callable

import numpy as np


def conjugate_gradients(product: Callable[[np.ndarray], np.ndarray], target: np.ndarray, steps: int) -> np.ndarray:
    """Approximately solves A·x = target, for a positive definite A given by its products."""
    solution, residual, direction = np.zeros_like(target), target, target
    for _ in range(steps):
        size = residual @ residual
        if size <= 1e-12 * (target @ target):
            break
        image = product(direction)
        length = size / (direction @ image)
        solution, residual = solution + length * direction, residual - length * image
        direction = residual + (residual @ residual) / size * direction
    return solution
