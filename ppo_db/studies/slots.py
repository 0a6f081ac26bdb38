"""The places in which a sweep trains: each has its share of the CPUs, and holds one run at a time."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Sequence

from ppo_db.compute.launcher import without_launcher
from ppo_db.compute.machine import place
from ppo_db.errors import UsageError

_SERVER_DIED = 1


def check_jobs(jobs: int) -> None:
    cpus = place().cpus
    if jobs > cpus:
        raise UsageError(f"--jobs {jobs} needs a CPU for each run, but this process may use {cpus}. Lower --jobs.")


def cpu_shares(jobs: int) -> list[list[int]]:
    """The CPUs of each job. An empty share leaves its job unpinned."""
    if jobs == 1 or not hasattr(os, "sched_getaffinity"):
        return [[] for _ in range(jobs)]
    # A run takes as many threads as it has CPUs, so the shares must add up to no more than a container's quota.
    cpus = sorted(os.sched_getaffinity(0))[: place().cpus]
    return [cpus[len(cpus) * job // jobs : len(cpus) * (job + 1) // jobs] for job in range(jobs)]


class Slot:
    """The sweep's handle on one `fork_server`, which starts with the slot's first run."""

    def __init__(self, cpus: Sequence[int]) -> None:
        self._cpus = cpus
        self._server: subprocess.Popen[bytes] | None = None

    def start(self, arguments: Sequence[str]) -> None:
        """Runs `ppo-db` with these arguments."""
        if self._server is None or self._server.poll() is not None:
            self.connection, theirs = multiprocessing.Pipe()
            with theirs:
                self._server = subprocess.Popen(
                    [sys.executable, "-m", "ppo_db.studies.fork_server", *map(str, [theirs.fileno(), *self._cpus])],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    env=without_launcher(),
                )
        with contextlib.suppress(ConnectionError):  # `exit_status` reports it.
            self.connection.send(list(arguments))

    def exit_status(self) -> int:
        """Waits for the run to end. `connection` is readable once it has."""
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.close()
            return _SERVER_DIED

    def ask_to_stop(self) -> None:
        """The run saves first."""
        if self._server is not None:
            self._server.terminate()

    def close(self) -> None:
        if self._server is not None:
            self.connection.close()
            self.ask_to_stop()  # A run is left only if the sweep itself has broken off.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._server.wait(1)
            self._server = None
