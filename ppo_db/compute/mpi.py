"""The communicator of a job with several ranks. No other module imports mpi4py."""

import atexit
import contextlib
import os
import time
from collections.abc import Iterator
from typing import Any, NoReturn

import mpi4py
import numpy as np

from ppo_db.compute.communicator import Communicator, Value
from ppo_db.errors import TrainingFailure

mpi4py.rc.initialize = False  # `launcher.connect` first checks that the launcher matches the library.
from mpi4py import MPI  # noqa: E402

_POLL_SECONDS = 1e-4
_SECONDS_TO_FORWARD_OUTPUT = 0.5


def library() -> str:
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


class MpiCommunicator(Communicator):
    def __init__(self) -> None:
        if not MPI.Is_initialized():
            if "PMI_PORT" in os.environ:
                os.environ.pop("PMI_FD", None)  # A Slurm step around mpiexec sets it, and MPICH would prefer it.
            MPI.Init_thread()
            atexit.register(MPI.Finalize)
        self._world = MPI.COMM_WORLD
        self.rank, self.size = self._world.rank, self._world.size

    def mean(self, array: np.ndarray) -> np.ndarray:
        with self._together():
            self._world.Allreduce(MPI.IN_PLACE, array)
        array /= self.size
        return array

    def share(self, value: Value) -> list[Value]:
        with self._together():
            return self._world.allgather(value)

    def gather(self, value: Value) -> list[Value]:
        with self._together():
            return self._world.gather(value) or []

    def broadcast(self, value: Value) -> Value:
        with self._together():
            return self._world.bcast(value)

    def scatter(self, values: list[Any] | None) -> Any:
        with self._together():
            return self._world.scatter(values)

    def abort(self, status: int) -> NoReturn:
        time.sleep(_SECONDS_TO_FORWARD_OUTPUT)
        self._world.Abort(status)
        os._exit(status)

    @contextlib.contextmanager
    def _together(self) -> Iterator[None]:
        """Sleeps until all ranks are here. MPI's own wait spins, on a core that a slower rank may need."""
        self.waiting = True
        try:
            arrival = self._world.Ibarrier()
            while not arrival.Test():
                time.sleep(_POLL_SECONDS)
            yield
        except MPI.Exception as error:
            cause = str(error).partition("\n")[0].removesuffix(", error stack:")
            raise TrainingFailure(f"another rank has died, or the network to it is down (MPI: {cause})") from error
        self.waiting = False
