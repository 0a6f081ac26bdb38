"""Starts a worker process, and talks to it."""

import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from ppo_db_envs.errors import EnvFailure

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
_SECONDS_TO_EXIT = 1.0


class WorkerProcess:
    """Calls `build` in a fresh interpreter, and then calls methods of the object that it returned.

    A fork would inherit TensorFlow and MPI, and a `multiprocessing` spawn would import the user's script again.
    The worker has its own session, so it survives a signal to the job's process group and the parent can still save.
    """

    def __init__(self, name: str, build: Callable[[], Any], descriptors: Sequence[int] = ()) -> None:
        pickled_build = cloudpickle.dumps(build)
        self._name = name
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "ppo_db_envs.vector.worker", str(theirs.fileno()), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *descriptors],
                env=os.environ | _ONE_THREAD,
                start_new_session=True,
            )
        self.pid = self._process.pid
        self._connection.send((sys.path, pickled_build))

    def send(self, method: str, *arguments: Any) -> None:
        try:
            self._connection.send((method, arguments))
        except OSError as error:
            raise self._death() from error

    def receive(self, timeout: float, while_waiting: Callable[[], None]) -> Any:
        """Waits for the result of the oldest `send` that has not been answered."""
        waited = 0  # Seconds are counted, not read from a clock, so that a suspended job does not look hung.
        try:
            while not self._connection.poll(1):
                waited += 1
                if waited >= timeout:
                    raise EnvFailure(
                        f"{self._name} (pid {self.pid}) is hung: no answer for {timeout:g} seconds. "
                        "If the env is only slow, raise the timeout."
                    )
                while_waiting()
            failure, result = self._connection.recv()
        except (EOFError, ConnectionError) as error:
            raise self._death() from error
        if failure:
            raised = EnvFailure(failure)
            raised.add_note(result)  # The worker's traceback.
            raise raised
        return result

    def stop(self) -> None:
        self._connection.close()
        try:
            self._process.wait(_SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _death(self) -> EnvFailure:
        self.stop()
        status = self._process.returncode
        cause = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        hint = " The system may have run out of memory." if status == -signal.SIGKILL else ""
        return EnvFailure(f"{self._name} (pid {self.pid}) died: it {cause}.{hint}")
