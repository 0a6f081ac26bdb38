"""The failures that users are told about in one message, without a traceback."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """What was asked for cannot be done. The message names the cause and the fix."""


class TrainingFailure(RuntimeError):
    """A run cannot go on. Its last checkpoint is intact."""


def suggest(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A sentence that offers the closest known name, or else `otherwise`, or else all of them."""
    names = {candidate.lower(): candidate for candidate in known}
    for close in difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.7):
        return f"Did you mean {names[close]}?"
    return otherwise or f"Choose from: {', '.join(names.values())}."
