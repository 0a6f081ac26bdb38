"""Corrects the reward of a step in which the game's score counter rolled over."""

_SMALLEST_COUNTER = 10_000


def unrolled(reward: int, score: float) -> int:
    """Returns the points that a step really earned, given the emulator's `reward` and the game's `score` so far.

    The emulator pays the change in the counter on the screen, so going from 999,990 to 110 looks like a loss of
    999,880. No game takes back most of a full counter in any other way. The penalties of Skiing are as large, but
    its score is never positive.
    """
    if reward >= -_SMALLEST_COUNTER / 2:
        return reward
    counter = 10 ** len(str(-reward))
    return reward + counter if min(-reward, score) > counter / 2 else reward
