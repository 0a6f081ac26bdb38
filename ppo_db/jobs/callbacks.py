"""What a callback is given after each update, and what it may do with it."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppo_db.columns import column_for
from ppo_db.errors import TrainingFailure, described
from ppo_db.storage.saved_rollouts import RolloutRecord

if TYPE_CHECKING:
    from ppo_db.agent import Agent

Callback = Callable[["Update"], Any]
Columns = dict[str, float | None]


class Update:
    """One finished update, as one rank sees it."""

    def __init__(self, row: Columns, rollout: RolloutRecord | None, agent: "Agent", folder: Path, rank: int) -> None:
        self.row: dict[str, Any] = dict(row)
        """The update's row of progress.csv. A number that rank 0 adds to it becomes a column."""
        self.rollout = rollout
        """A copy of this rank's rollout, with the same arrays as `load_rollouts` gives."""
        self.agent = agent
        self.folder = folder
        self.rank = rank
        self.is_last = False

    def stop(self) -> None:
        """Saves the run after this update, and ends it on all ranks."""
        self.is_last = True


def call_back(callbacks: Sequence[Callback], update: Update) -> Columns:
    """Calls each callback, and returns the update's row with the columns that they added."""
    ours = dict(update.row)
    for callback in callbacks:
        try:
            callback(update)
        except (Exception, SystemExit) as error:
            raise TrainingFailure(f"the callback raised {described(error)}") from error
    theirs = {name: value for name, value in update.row.items() if name not in ours or value is not ours[name]}
    cells = {name: _cell(name, value) for name, value in theirs.items()}
    # A column that the row already has, such as a bonus's loss, is never overwritten.
    return ours | {f"callback.{name}" if name in ours else column_for("callback", name): cells[name] for name in cells}


def _cell(name: Any, value: Any) -> float | None:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w./-]*", name)):
        raise TrainingFailure(f"the callback cannot set the column {name!r}. Use a name of letters, digits and _")
    try:
        return value if value is None or type(value) is int else float(value)
    except (TypeError, ValueError):
        raise TrainingFailure(f"the callback set the column {name} to {value!r:.60}. Give one number") from None
