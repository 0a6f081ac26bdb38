"""The address of a kept episode, which `--route` and `--start-from` take."""

import os
import re
from pathlib import Path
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
        if parts is None or os.path.isdir(Path(text).expanduser()):  # noqa: PTH112 (Path's raises if the name is too long.)
            return cls(text.strip())
        digits = re.sub("[,_]", "", parts["step"] or "")[:_MOST_DIGITS]
        return cls(parts["run"], parts["episode"], int(digits) if digits else None)
