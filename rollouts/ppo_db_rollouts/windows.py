"""n-step returns."""

from typing import NamedTuple

import numpy as np


class Windows(NamedTuple):
    """A step's window is the m steps from it to the end of its episode or sequence. Each array is [B, L]."""

    returns: np.ndarray  # Σ γ^i · r over those steps
    discounts: np.ndarray  # γ^m, or 0 if the last step terminated. A time-out does not terminate.
    last: np.ndarray  # The place of that last step in its sequence


def window_returns(rewards: np.ndarray, terminated: np.ndarray, continues: np.ndarray, gamma: float) -> Windows:
    """Sums the window of every step. All arrays are [B, L], and `continues` is false at a sequence's last step."""
    returns, discounts = rewards.astype(np.float64), gamma * ~terminated
    last = np.tile(np.arange(rewards.shape[1]), (len(rewards), 1))
    for step in reversed(range(rewards.shape[1] - 1)):
        goes_on = continues[:, step]
        returns[:, step] += np.where(goes_on, gamma * returns[:, step + 1], 0)
        discounts[:, step] *= np.where(goes_on, discounts[:, step + 1], 1)
        last[:, step] = np.where(goes_on, last[:, step + 1], step)
    return Windows(returns, discounts, last)
