"""Reads all the runs in the folders that a user names."""

import collections
import functools
import os
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from ppo_db.analysis.reading.discovery import Folders, find_runs
from ppo_db.analysis.reading.logged_run import Run, read_run
from ppo_db.analysis.reading.methods import name_methods
from ppo_db.analysis.text import listed
from ppo_db.errors import UsageError, suggest

_MOST_THREADS = 4


def read_runs(folders: Folders, columns: Collection[str] | None) -> list[Run]:
    """One unreadable run does not hide the others, but it is an error if there are no others."""
    # The CSV parser releases the GIL.
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        runs = list(pool.map(functools.partial(read_run, columns=columns), find_runs(folders)))
    if all(run.state == "unreadable" for run in runs):
        raise UsageError(runs[0].notes[0])
    name_methods(runs)
    return runs


def notes_of(runs: Sequence[Run]) -> list[str]:
    """Each of the runs' notes once, after the runs that it is about."""
    names = collections.defaultdict(list)
    for run in runs:
        for note in run.notes:
            names[note].append(run.name)
    return [f"{listed(owners, 3)}: {note}" for note, owners in names.items()]


def require_columns(runs: Sequence[Run], columns: Iterable[str]) -> None:
    known = sorted({name for run in runs for name in run.progress.columns})
    for name in columns:
        if known and name not in known:
            raise UsageError(f"no run has a column {name!r}. {suggest(name, known)}")
