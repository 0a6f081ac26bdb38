"""A sweep has one slot for each of its --jobs. A slot has a share of the CPUs, and trains one run at a time."""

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
    """Divides the CPUs among the jobs. A job with an empty list may run on any CPU."""
    if jobs == 1 or not hasattr(os, "sched_getaffinity"):
        return [[] for _ in range(jobs)]
    # A run takes as many threads as it has CPUs, so the shares must add up to no more than a container's quota.
    cpus = sorted(os.sched_getaffinity(0))[: place().cpus]
    return [cpus[len(cpus) * job // jobs : len(cpus) * (job + 1) // jobs] for job in range(jobs)]


class Slot:
    """Starts a `fork_server` when its first run is due, and sends each run to that server."""

    def __init__(self, cpus: Sequence[int]) -> None:
        self._cpus = cpus
        self._server: subprocess.Popen[bytes] | None = None

    def start(self, arguments: Sequence[str]) -> None:
        """Runs `ppo-db` with these arguments."""
        if self._server is None or self._server.poll() is not None:
            self.connection, server_end = multiprocessing.Pipe()
            with server_end:
                descriptor = server_end.fileno()
                python = [sys.executable, "-P"]  # Without -P, any file in the current folder could pose as a library.
                command = [*python, "-m", "ppo_db.studies.fork_server", *map(str, [descriptor, *self._cpus])]
                self._server = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, pass_fds=[descriptor], env=without_launcher()
                )
        with contextlib.suppress(ConnectionError):  # If the server has died, `exit_status` reports that.
            self.connection.send(list(arguments))

    def exit_status(self) -> int:
        """Waits for the run to end. `connection` is readable once it has."""
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.close()
            return _SERVER_DIED

    def ask_to_stop(self) -> None:
        """Sends SIGTERM, on which the run saves a checkpoint and ends."""
        if self._server is not None:
            self._server.terminate()

    def close(self) -> None:
        if self._server is not None:
            self.connection.close()
            self.ask_to_stop()  # A run is still going only if the sweep itself has failed.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._server.wait(1)
            self._server = None
