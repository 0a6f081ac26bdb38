"""The address of a kept episode, which `--route` and `--start-from` take."""

import os
import re
from typing import NamedTuple, Self

_EPISODE = re.compile(r"(?P<run>.+?)(?::(?P<episode>[^:@/]+))?(?:@(?P<step>\d[\d,_]*))?", re.ASCII)
_MOST_DIGITS = 20  # This many are past the end of any game, and Python refuses to read thousands.


class Address(NamedTuple):
    """RUN:EPISODE@STEP, of which the episode and the step may be missing."""

    run: str
    episode: str | None = None
    step: int | None = None

    @classmethod
    def of(cls, text: str) -> Self:
        parts = _EPISODE.fullmatch(text.strip())
        # Path's methods would raise if the name is too long, or begins with another machine's ~user.
        if parts is None or os.path.isdir(os.path.expanduser(text)):  # noqa: PTH111, PTH112
            return cls(text.strip())
        digits = re.sub("[,_]", "", parts["step"] or "")[:_MOST_DIGITS]
        return cls(parts["run"], parts["episode"], int(digits) if digits else None)
