"""Trains a study's runs one after another, each in a process of its own, so that none can take down the rest."""

import collections
import contextlib
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ppo_db.analysis.logged_run import read_status
from ppo_db.analysis.text import printable
from ppo_db.runtime.launcher import without_launcher
from ppo_db.runtime.signals import StopSignals
from ppo_db.studies.tasks import Task

_POLL_SECONDS = 0.2


def train_all(tasks: Sequence[Task]) -> dict[Path, str]:
    """The outcome by folder. A run that another job is training comes last, and is waited for."""
    outcomes = {task.folder.path: "finished" if task.is_finished() else "waiting" for task in tasks}
    queue = collections.deque(task for task in tasks if outcomes[task.folder.path] == "waiting")
    if len(queue) < len(tasks):
        _say(f"Skipping what is finished: {len(tasks) - len(queue):,} of {len(tasks):,} runs.")
    postponed: set[Path] = set()
    with StopSignals() as signals:
        while queue and not signals.received:
            task = queue.popleft()
            path = task.folder.path
            if task.is_training():
                queue.append(task)
                if path in postponed:
                    time.sleep(_POLL_SECONDS)
                else:
                    _say(f"Another job is training {path}. Coming back to it later.")
                postponed.add(path)
                continue
            if task.is_finished():
                outcomes[path] = "finished"
                continue
            _say(f"[{len(tasks) - len(queue)}/{len(tasks)}] {path}")
            outcomes[path] = _train(task, signals)
            if outcomes[path] == "failed" and task.is_training():  # Another job claimed it first.
                outcomes[path] = "waiting"
                queue.append(task)
    return outcomes


def _train(task: Task, signals: StopSignals) -> str:
    started = time.time()
    command = [sys.executable, "-m", "ppo_db", "train", *task.train_arguments()]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=without_launcher()) as child:
        while child.poll() is None and not signals.received:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_POLL_SECONDS)
        child.terminate()  # If it is still there, it saves and stops.
    if child.returncode == 0:
        return "finished"
    status = read_status(task.folder)
    saved = status.get("state") == "stopped" and status["heartbeat"] > started
    return "stopped" if saved or signals.received else "failed"


def _say(line: str) -> None:
    print(printable(line), flush=True)
