"""Reads all the runs in the folders that a user names."""

import collections
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from ppo_db.analysis.reading.discovery import Folders, find_runs, writer_of
from ppo_db.analysis.reading.evaluations import use_evaluations
from ppo_db.analysis.reading.learners import compare_learners
from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.reading.methods import name_methods
from ppo_db.analysis.reading.own_runs import read_original_run, read_own_run
from ppo_db.analysis.reading.peer_runs import read_peer_run
from ppo_db.analysis.reading.progress import Wanted
from ppo_db.analysis.reading.protocols import mark_mixtures
from ppo_db.analysis.text import listed
from ppo_db.errors import UsageError, suggest

_MOST_THREADS = 4
_REFRESH_SECONDS = 2.0
_READERS = {"ppo-db": read_own_run, "original": read_original_run, "peer": lambda run, _: read_peer_run(run)}


def read_runs(folders: Folders, wanted: Wanted, evaluation: str | None = None) -> list[Run]:
    """Reads every run. A damaged run gets the state `unreadable`, and is an error only if no other run can be read.

    With the name of an `evaluation`, final scores are those that `ppo-db eval` has stored under it.
    """
    runs = find_runs(folders)
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:  # The CSV parser releases the GIL.
        list(pool.map(lambda run: _read_files(run, wanted), runs))
    if all(run.state == "unreadable" for run in runs):
        raise UsageError(runs[0].notes[0])
    if evaluation is not None:
        use_evaluations([run for run in runs if not run.is_search], evaluation)
    name_methods(runs)
    mark_mixtures(runs)
    compare_learners(runs)
    return runs


def follow_runs(folders: Folders, wanted: Wanted) -> Iterator[list[Run]]:
    """Yields the runs now, and again whenever one has moved on, until none is live or yet to start."""
    shown = None
    while True:
        started = time.monotonic()
        runs = read_runs(folders, wanted)
        pause = 10 * (time.monotonic() - started)  # Reading a large study must not slow down its training.
        if (now := [(run.name, run.state, run.steps) for run in runs]) != shown:
            yield runs
            shown = now
        if not any(run.state in ("starting", "running", "missing") for run in runs):
            return
        time.sleep(max(_REFRESH_SECONDS, pause))


def _read_files(run: Run, wanted: Wanted) -> None:
    if run.goal and not run.goal.can_be_met(by_search=run.is_search):
        reason = "a search has no episodes, but a best_score" if run.is_search else "only a search has a best_score"
        run.notes.append(f"Its game's goal ({run.goal}) does not apply to it, since {reason}.")
        run.goal = None
    writer = writer_of(run.folder)
    if writer is None:  # A study plans this run, but it has not started.
        return
    if run.goal and wanted is not None:
        wanted = {*wanted, run.goal.column}
    try:
        _READERS[writer](run, wanted)
    except UsageError as error:
        run.state, run.notes = "unreadable", [str(error)]
        return
    run.notes += run.progress.notes
    if run.progress.table.empty:
        run.notes.append("It has logged no update yet.")


def notes_of(runs: Sequence[Run]) -> list[str]:
    """Gives each distinct note once, preceded by the names of the runs that have it."""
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
