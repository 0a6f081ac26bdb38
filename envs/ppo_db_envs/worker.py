"""The program that a `WorkerProcess` runs."""

import contextlib
import functools
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection

from ppo_db_envs.errors import EnvFailure


def _exit_with_parent(parent: int) -> None:
    """An idle worker notices the closed pipe. This ends a busy one too."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def serve(connection: Connection) -> None:
    sys.path[:], recipe = connection.recv()

    @functools.cache
    def target() -> object:
        return pickle.loads(recipe)()

    # Build while the parent is busy. A failure recurs at the first call, where it can be reported.
    with contextlib.suppress(Exception):
        target()
    while True:
        method, arguments = connection.recv()
        try:
            answer = None, getattr(target(), method)(*arguments)
        except Exception as error:
            cause = str(error) if isinstance(error, EnvFailure) else f"an env worker failed: {error!r}"
            answer = cause, traceback.format_exc()  # type: ignore[assignment]
        connection.send(answer)


if __name__ == "__main__":
    # Schedulers signal every process of a job. Stopping is the parent's decision.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=[int(sys.argv[2])], daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
