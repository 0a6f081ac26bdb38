"""The program that runs in a worker process. `WorkerProcess` starts it and sends it calls."""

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


def exit_with_parent(parent: int) -> None:
    """Ends this process once its parent has gone. A worker that is busy would not notice the closed pipe."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def serve(connection: Connection) -> None:
    """Builds the object that the parent describes, then calls its methods on request and sends back the results."""
    sys.path[:], pickled_build = connection.recv()
    target = functools.cache(lambda: pickle.loads(pickled_build)())
    # Build while the parent is busy. A failure recurs at the first call, where it can be reported.
    with contextlib.suppress(Exception):
        target()
    while True:
        method, arguments = connection.recv()
        try:
            failure, result = None, getattr(target(), method)(*arguments)
        except Exception as error:
            failure = str(error) if isinstance(error, EnvFailure) else f"an env worker failed: {error!r}"
            result = traceback.format_exc()
        connection.send((failure, result))


if __name__ == "__main__":
    # Schedulers signal every process of a job, but only the parent decides when to stop.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, args=[int(sys.argv[2])], daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
