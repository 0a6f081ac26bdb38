"""Workers that are forks of one process, so that what is slow to make is made once for all of them."""

import atexit
import contextlib
import functools
import gc
import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

from ppo_db_envs.vector.process import Worker, WorkerProcess
from ppo_db_envs.vector.serving import answer_calls, exit_with_parent

Prepare = Callable[[], Callable[[int], Any]]
"""Does the shared work, and returns the function that builds the object of a worker from its number."""

_SECONDS_TO_ANSWER = 10.0


class _Parent:
    """Lives in the process that is forked. Only a parent can learn how a process has ended."""

    def __init__(self, prepare: Prepare, descriptors: list[int]) -> None:
        build = prepare()
        gc.freeze()  # A search for garbage writes to every object, and would cost each fork its own copy: 13 MB.
        # Workers may outnumber the CPUs. Under this policy of Linux, one that wakes lets another finish first.
        with contextlib.suppress(AttributeError, OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        self._unclosed = [Connection(descriptor) for descriptor in descriptors]
        self._pids = [self._fork(functools.partial(build, number)) for number in range(len(descriptors))]
        self._statuses: dict[int, int] = {}
        atexit.register(self._end_all)

    def pids(self) -> list[int]:
        return self._pids

    def end(self, pid: int) -> int:
        """Returns its exit status, which is its own if it has ended already."""
        if pid not in self._statuses:
            os.kill(pid, signal.SIGKILL)
            self._statuses[pid] = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return self._statuses[pid]

    def _end_all(self) -> None:
        for pid in self._pids:
            self.end(pid)

    def _fork(self, build: Callable[[], Any]) -> int:
        own, parent = self._unclosed.pop(0), os.getpid()
        if pid := os.fork():
            own.close()
            return pid
        try:
            for other in self._unclosed:
                other.close()  # Or the death of its worker would not end it.
            exit_with_parent(parent)
            answer_calls(own, build)
        finally:
            os._exit(1)


class Forks:
    """Starts `count` workers. They are killed in the end, so they must hold nothing that needs closing."""

    def __init__(self, name: str, prepare: Prepare, count: int, descriptors: Sequence[int] = ()) -> None:
        ours, theirs = zip(*(multiprocessing.Pipe() for _ in range(count)), strict=True)
        their_descriptors = [connection.fileno() for connection in theirs]
        build = functools.partial(_Parent, prepare, their_descriptors)
        self._parent = WorkerProcess(f"the parent of each {name}", build, [*descriptors, *their_descriptors])
        self._parent.send("pids")
        for connection in theirs:
            connection.close()
        self._pids: list[int] = []
        self.workers: list[Worker] = [_Fork(self, number, f"{name} {number}", own) for number, own in enumerate(ours)]

    def pids(self, timeout: float, while_waiting: Callable[[], None]) -> list[int]:
        """Waits until the workers exist."""
        self._pids = self._pids or self._parent.receive(timeout, while_waiting)
        return self._pids

    def end(self, pid: int) -> int:
        self._parent.send("end", pid)
        return self._parent.receive(_SECONDS_TO_ANSWER, lambda: None)

    def stop(self) -> None:
        self._parent.stop()


class _Fork(Worker):
    def __init__(self, forks: Forks, number: int, name: str, connection: Connection) -> None:
        super().__init__(name, connection)
        self._forks = forks
        self._number = number

    @property
    def pid(self) -> int:
        return self._forks.pids(_SECONDS_TO_ANSWER, lambda: None)[self._number]

    def receive(self, timeout: float, while_waiting: Callable[[], None]) -> Any:
        self._forks.pids(timeout, while_waiting)
        return super().receive(timeout, while_waiting)

    def _exit_status(self) -> int:
        return self._forks.end(self.pid)
