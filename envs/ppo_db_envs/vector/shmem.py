"""A vector env whose envs live in worker processes and write into shared memory."""

import contextlib
import functools
import math
import mmap
import os
import tempfile
from collections.abc import Callable
from typing import IO, Any

from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.atari.env import AtariEnv
from ppo_db_envs.errors import EnvFailure
from ppo_db_envs.spec import EnvSpec
from ppo_db_envs.vector.base import VecEnv
from ppo_db_envs.vector.batch import EnvBatch
from ppo_db_envs.vector.buffers import StepBuffers, StepReport
from ppo_db_envs.vector.forks import Forks
from ppo_db_envs.vector.process import Worker, WorkerProcess


def nameless_file() -> IO[bytes]:
    """A file to share memory through. It cannot outlive its users, and /dev/shm's size does not limit it."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("ppo-db"), "r+b")
    return tempfile.TemporaryFile()


def makes_bare_games(factory: EnvFactory) -> bool:
    """Whether its envs are known to be all alike until their first reset, and to live in memory alone."""
    return isinstance(factory, functools.partial) and factory.func is AtariEnv


def _attach(factory: EnvFactory, spec: EnvSpec, count: int, workers: int, descriptor: int, number: int) -> EnvBatch:
    # Interleaved, so that every worker has a share of every lump.
    return EnvBatch(factory, range(number, count, workers), StepBuffers(spec, count, mmap.mmap(descriptor, 0)))


def _load_games(factory: EnvFactory, spec: EnvSpec, count: int, workers: int, descriptor: int) -> Callable[[int], Any]:
    """A ROM takes a tenth of a second to load. So one worker's games are loaded, and each fork gets a copy of them."""
    games: list[Any] = [factory() for _ in range(math.ceil(count / workers))]
    for game in games:
        game.reset_ahead()
    return functools.partial(_attach, games.pop, spec, count, workers, descriptor)


class ShmemVecEnv(VecEnv):
    """Spreads its envs over `workers` processes. Results do not depend on how many there are.

    The constructor returns at once, and the workers make their envs in the background. A worker
    that dies, or stays silent for `timeout` seconds, raises `EnvFailure`. `while_waiting` is called
    about once a second during long waits. Given its `spec`, no env is made in this process.
    `waits_awake` makes short steps quicker, if this process and each worker have a CPU of their own.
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
        waits_awake: bool = False,
    ) -> None:
        super().__init__(factory, num_envs, lumps, spec)
        if workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}. InProcessVecEnv needs none.")
        workers = min(workers, num_envs)
        self.timeout = timeout
        self._while_waiting = while_waiting
        self._forks: Forks | None = None
        with nameless_file() as file:
            file.truncate(StepBuffers.size(self.spec, num_envs))
            self._buffers = StepBuffers(self.spec, num_envs, mmap.mmap(file.fileno(), 0))
            recipe, descriptors = (factory, self.spec, num_envs, workers, file.fileno()), [file.fileno()]
            if workers > 1 and makes_bare_games(factory):
                self._forks = Forks("env worker", functools.partial(_load_games, *recipe), workers, descriptors)
                self._workers: list[Worker] = self._forks.workers
            else:
                self._workers = [
                    WorkerProcess(f"env worker {number}", functools.partial(_attach, *recipe, number), descriptors)
                    for number in range(workers)
                ]
        for worker in self._workers:
            worker.waits_awake = waits_awake

    @property
    def worker_pids(self) -> list[int]:
        if self._forks and self._workers:
            return self._forks.pids(self.timeout, self._while_waiting)
        return [worker.pid for worker in self._workers]

    def close(self) -> None:
        for worker in self._workers:
            with contextlib.suppress(EnvFailure):
                worker.send("close")
        for worker in self._workers:
            worker.stop()
        if self._forks:
            self._forks.stop()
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
