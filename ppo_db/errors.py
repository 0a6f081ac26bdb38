"""The failures that users are told about in one message, without a traceback."""

import difflib
import math
import sysconfig
import traceback
from collections.abc import Iterable, Sequence

_OUR_PACKAGES = ("ppo_db", "ppo_db_envs", "ppo_db_rollouts")
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class UsageError(ValueError):
    """What was asked for cannot be done. The message names the cause and the fix."""


class TrainingFailure(RuntimeError):
    """A run cannot go on. Its last checkpoint is intact."""


def described(error: BaseException) -> str:
    """Describes an error in one line. If the user's own code raised it, that file and line are named."""
    text = f"{type(error).__name__}: {str(error).strip().rstrip('.')}".removesuffix(": ")
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file, package = frame.f_code.co_filename, frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _OUR_PACKAGES and not file.startswith((*_LIBRARIES, "<frozen")):
            return f"{text} ({file}, line {line})"
    return text


def either(names: Sequence[str]) -> str:
    """Joins names as `a`, `a or b`, or `a, b or c`."""
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def suggest(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A sentence that offers the closest known name, or else `otherwise`, or else all of them."""
    names = {candidate.lower(): candidate for candidate in known}
    for close in difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.7):
        return f"Did you mean {names[close]}?"
    return otherwise or f"Choose from: {', '.join(names.values())}."


def divisors_near(number: int, wanted: int) -> str:
    """Offers the three divisors of `number` that are closest to `wanted`, as in `2 or 4 or 8`."""
    small = [divisor for divisor in range(1, min(math.isqrt(number), 10_000) + 1) if number % divisor == 0]
    divisors = {*small, *(number // divisor for divisor in small)}
    closest = sorted(divisors, key=lambda divisor: abs(divisor - wanted))[:3]
    return " or ".join(map(str, sorted(closest)))
