"""A vector env whose envs live in worker processes and write into shared memory."""

import contextlib
import functools
import mmap
import os
import tempfile
from collections.abc import Callable
from typing import IO, Any

from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.errors import EnvFailure
from ppo_db_envs.spec import EnvSpec
from ppo_db_envs.vector.base import VecEnv
from ppo_db_envs.vector.batch import EnvBatch
from ppo_db_envs.vector.buffers import StepBuffers, StepReport
from ppo_db_envs.vector.process import WorkerProcess


def nameless_file() -> IO[bytes]:
    """Opens a file for shared memory. It vanishes with its last user, and the size of /dev/shm does not limit it."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("ppo-db"), "r+b")
    return tempfile.TemporaryFile()


def _make_batch(factory: EnvFactory, spec: EnvSpec, count: int, workers: int, descriptor: int, number: int) -> EnvBatch:
    # Envs are dealt out in turn, so that every worker has a share of every lump.
    return EnvBatch(factory, range(number, count, workers), StepBuffers(spec, count, mmap.mmap(descriptor, 0)))


class ShmemVecEnv(VecEnv):
    """Spreads its envs over `workers` processes. Results do not depend on how many there are.

    The constructor returns at once, and the workers make their envs in the background. A worker
    that dies, or stays silent for `timeout` seconds, raises `EnvFailure`. `while_waiting` is called
    about once a second during long waits. If `spec` is given, no env is made in this process.
    """

    def __init__(
        self,
        factory: EnvFactory,
        num_envs: int,
        *,
        workers: int = 2,
        lumps: int = 1,
        timeout: float = 300.0,
        while_waiting: Callable[[], None] = lambda: None,
        spec: EnvSpec | None = None,
    ) -> None:
        super().__init__(factory, num_envs, lumps, spec)
        if workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}. InProcessVecEnv needs none.")
        workers = min(workers, num_envs)
        self.timeout = timeout
        self._while_waiting = while_waiting
        with nameless_file() as file:
            file.truncate(StepBuffers.size(self.spec, num_envs))
            self._buffers = StepBuffers(self.spec, num_envs, mmap.mmap(file.fileno(), 0))
            make_batch = functools.partial(_make_batch, factory, self.spec, num_envs, workers, file.fileno())
            self._workers = [
                WorkerProcess(f"env worker {number}", functools.partial(make_batch, number), [file.fileno()])
                for number in range(workers)
            ]

    @property
    def worker_pids(self) -> list[int]:
        return [worker.pid for worker in self._workers]

    def close(self) -> None:
        for worker in self._workers:
            with contextlib.suppress(EnvFailure):
                worker.send("close")
        for worker in self._workers:
            worker.stop()
        self._workers = []

    def _call(self, method: str, *arguments: Any) -> list[Any]:
        self._send_all(method, *arguments)
        return self._receive_all()

    def _start_step(self, rows: slice) -> None:
        self._send_all("step", rows.start, rows.stop)

    def _finish_step(self, rows: slice) -> list[StepReport]:
        return self._receive_all()

    def _send_all(self, method: str, *arguments: Any) -> None:
        for worker in self._workers:
            worker.send(method, *arguments)

    def _receive_all(self) -> list[Any]:
        return [worker.receive(self.timeout, self._while_waiting) for worker in self._workers]
