"""Trains a study's runs, one or several at a time, each in its own process so that a crash stops no other run."""

import collections
import contextlib
import datetime
import multiprocessing.connection
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ppo_db.analysis.text import printable
from ppo_db.compute.signals import StopSignals
from ppo_db.studies.slots import Slot, cpu_shares
from ppo_db.studies.tasks import Task

_POLL_SECONDS = 0.2


class _Started(NamedTuple):
    task: Task
    title: str
    time: float


class Sweep:
    def __init__(self, tasks: Sequence[Task], jobs: int) -> None:
        self._signals = StopSignals()
        self._outcomes = {task.folder.path: "finished" if task.is_finished() else "waiting" for task in tasks}
        self._queue = collections.deque(task for task in tasks if self._outcomes[task.folder.path] == "waiting")
        self._slots = [Slot(cpus) for cpus in cpu_shares(min(jobs, len(self._queue)))]
        self._busy: dict[Slot, _Started] = {}
        self._postponed: set[Path] = set()
        self._quiet = jobs > 1  # The runs' own output would interleave.

    def train(self) -> dict[Path, str]:
        """Returns each folder's outcome: finished, failed, stopped, or waiting if its turn never came."""
        total = len(self._outcomes)
        if len(self._queue) < total:
            _say(f"Skipping what is finished: {total - len(self._queue):,} of {total:,} runs.")
        with self._signals, contextlib.ExitStack() as stack:
            for slot in self._slots:
                stack.callback(slot.close)
            while (self._queue or self._busy) and not self._signals.received:
                for slot in self._slots:
                    if slot not in self._busy and not self._signals.received and (task := self._next_task()):
                        self._start(slot, task)
                self._collect_ended()
            for slot in self._busy:
                slot.ask_to_stop()
            while self._busy:
                self._collect_ended()
        return self._outcomes

    def _next_task(self) -> Task | None:
        """A run that another job is training goes to the back of the queue, until that job has finished or left it."""
        for _ in range(len(self._queue)):
            task = self._queue.popleft()
            path = task.folder.path
            if task.is_training():
                self._queue.append(task)
                if path not in self._postponed:
                    _say(f"Another job is training {path}. Coming back to it later.")
                self._postponed.add(path)
            elif task.is_finished():
                self._outcomes[path] = "finished"
            else:
                return task
        return None

    def _start(self, slot: Slot, task: Task) -> None:
        title = f"[{len(self._outcomes) - len(self._queue)}/{len(self._outcomes)}] {task.folder.path}"
        _say(f"{title} started" if self._quiet else title)
        self._busy[slot] = _Started(task, title, time.time())
        slot.start(["train", *task.train_arguments(), *(["--quiet"] if self._quiet else [])])

    def _collect_ended(self) -> None:
        """Waits a moment for runs to end, and records those that have."""
        ready = multiprocessing.connection.wait([slot.connection for slot in self._busy], _POLL_SECONDS)
        for slot in [slot for slot in self._busy if slot.connection in ready]:
            task, title, started = self._busy.pop(slot)
            outcome = self._outcome(task, slot.exit_status(), started)
            self._outcomes[task.folder.path] = outcome
            if outcome == "waiting":
                self._queue.append(task)
            elif self._quiet:
                _say(f"{title} {outcome} after {datetime.timedelta(seconds=round(time.time() - started))}")

    def _outcome(self, task: Task, exit_status: int, started: float) -> str:
        if exit_status == 0:
            return "finished"
        status = task.folder.read_status()
        if self._signals.received or (status.get("state") == "stopped" and status["heartbeat"] > started):
            return "stopped"
        return "waiting" if task.is_training() else "failed"  # Another job may have claimed it first.


def _say(line: str) -> None:
    print(printable(line), flush=True)
