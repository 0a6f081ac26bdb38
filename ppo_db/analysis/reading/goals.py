"""A goal says when a game counts as solved: when a column of progress.csv reaches a value."""

import dataclasses
import math
from typing import Any

from ppo_db.analysis.text import whole_number
from ppo_db.errors import UsageError, suggest

_OF_BOTH_KINDS = ("coverage", "rooms_seen")
_OF_SEARCHES = ("best_score",)
_COLUMNS = ("eprew", "best_ext_ret", *_OF_SEARCHES, *_OF_BOTH_KINDS)
_EPISODES_IN_EPREW = 100


@dataclasses.dataclass(frozen=True)
class Goal:
    column: str
    at: float
    episodes: int  # This many must have ended first, so that a lucky start does not count.

    def __str__(self) -> str:
        return f"{self.column} reaches {self.at:g}" + (f", after {self.episodes:,} episodes" if self.episodes else "")

    def can_be_met(self, *, by_search: bool) -> bool:
        """A policy has no best route, and a search has no episodes."""
        if by_search:
            return self.column in (*_OF_SEARCHES, *_OF_BOTH_KINDS) and not self.episodes
        return self.column not in _OF_SEARCHES


def read_goal(table: Any) -> Goal:
    """Reads a TOML table such as {column = "eprew", at = 0.9}."""
    if not isinstance(table, dict) or not {"column", "at"} <= table.keys() <= {"column", "at", "episodes"}:
        raise UsageError('solved takes column, at and perhaps episodes, such as solved = {column = "eprew", at = 0.9}.')
    column, at = table["column"], table["at"]
    if not isinstance(column, str) or not (column in _COLUMNS or column.startswith("info_")):
        hint = suggest(str(column), _COLUMNS, f"Choose {', '.join(_COLUMNS)} or info_KEY.")
        raise UsageError(f"a goal cannot be on the column {column!r}. {hint}")
    if type(at) not in (int, float) or not math.isfinite(at):
        raise UsageError(f"a goal cannot be at {at!r}. Give a number, such as at = 0.9.")
    episodes = table.get("episodes", _EPISODES_IN_EPREW if column == "eprew" else 0)
    if (count := whole_number(episodes)) is None:
        raise UsageError(f"a goal cannot wait for {episodes!r} episodes. Give a whole number, such as episodes = 20.")
    return Goal(column, at, count)
