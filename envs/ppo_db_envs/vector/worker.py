"""The program that a `WorkerProcess` runs."""

import contextlib
import pickle
import signal
import sys
from multiprocessing.connection import Connection

from ppo_db_envs.vector.serving import answer_calls, exit_with_parent


def serve(connection: Connection) -> None:
    sys.path[:], recipe = connection.recv()
    answer_calls(connection, lambda: pickle.loads(recipe)())


if __name__ == "__main__":
    # Schedulers signal every process of a job. Stopping is the parent's decision.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    exit_with_parent(int(sys.argv[2]))
    with contextlib.suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
