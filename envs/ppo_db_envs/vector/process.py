"""The parent's handle on a worker process."""

import abc
import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from ppo_db_envs.errors import EnvFailure
from ppo_db_envs.vector.waiting import Inbox

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
_SECONDS_TO_EXIT = 1.0


class Worker(abc.ABC):
    """Calls the methods of an object in another process."""

    def __init__(self, name: str, connection: Connection) -> None:
        self._name = name
        self._connection = connection
        self._answers = Inbox(connection)
        self.waits_awake = False
        """Whether both sides stay awake for a moment while they wait for each other."""

    @property
    @abc.abstractmethod
    def pid(self) -> int: ...

    def send(self, method: str, *arguments: Any) -> None:
        try:
            self._connection.send((method, arguments, self.waits_awake))
        except OSError as error:
            raise self._death() from error

    def receive(self, timeout: float, while_waiting: Callable[[], None]) -> Any:
        """The result of the oldest unanswered `send`."""
        waited = 0  # Counted, not read off a clock, so that a suspended job does not look hung.
        if self.waits_awake:
            self._answers.wait_awake()
        try:
            while not self._connection.closed and not self._answers.wait(1):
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
            raised.add_note(result)
            raise raised
        return result

    def stop(self) -> None:
        self._connection.close()

    @abc.abstractmethod
    def _exit_status(self) -> int:
        """Of a worker that has been stopped."""

    def _death(self) -> EnvFailure:
        self.stop()
        status = self._exit_status()
        cause = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        hint = " The system may have run out of memory." if status == -signal.SIGKILL else ""
        return EnvFailure(f"{self._name} (pid {self.pid}) died: it {cause}.{hint}")


class WorkerProcess(Worker):
    """Builds an object in a fresh interpreter, and calls its methods there.

    It is neither a fork, which would inherit TensorFlow and MPI, nor a `multiprocessing` spawn,
    which would import the user's script again. It has a session of its own, so that a signal to
    the job's process group leaves the parent free to save.
    """

    def __init__(self, name: str, build: Callable[[], Any], descriptors: Sequence[int] = ()) -> None:
        recipe = cloudpickle.dumps(build)
        ours, theirs = multiprocessing.Pipe()
        super().__init__(name, ours)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "ppo_db_envs.vector.worker", str(theirs.fileno()), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *descriptors],
                env=os.environ | _ONE_THREAD,
                start_new_session=True,
            )
        ours.send((sys.path, recipe))

    @property
    def pid(self) -> int:
        return self._process.pid

    def stop(self) -> None:
        super().stop()
        try:
            self._process.wait(_SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _exit_status(self) -> int:
        return self._process.returncode
