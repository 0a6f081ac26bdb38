"""A process that imports TensorFlow and the trainer once, and forks a fresh copy of itself for each run of a sweep.

The imports take seconds, which is much of a small run's time. Forking is safe because the server runs no op, opens no
device, and makes no env or plug-in. `Slot` starts it as: python -m ppo_db.studies.fork_server FD [CPU ...]
"""

import contextlib
import gc
import importlib
import os
import runpy
import signal
import sys
from multiprocessing.connection import Connection

from ppo_db.quiet import import_tensorflow, without_garbage_collection

_PRELOADED = ("ppo_db.cli.train", "ppo_db.jobs.trainer", "ppo_db.learners.on_policy.optimizer")
_HELD_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGCHLD}


def serve(connection: Connection, *, preload: bool) -> list[str]:
    """Forks for each list of arguments, and sends back the exit status. Only a fork returns, with its arguments."""
    # A signal to the whole process group must leave the server alive, to report how its run ended.
    usual_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HELD_SIGNALS)
    if preload:
        import_tensorflow()
        with without_garbage_collection():
            for module in _PRELOADED:
                importlib.import_module(module)
        gc.freeze()  # Otherwise each run's garbage collector would touch these objects, and so copy their memory.
    with contextlib.suppress(EOFError, ConnectionError):  # The sweep is over.
        while True:
            arguments = connection.recv()
            child = os.fork()
            if child == 0:
                connection.close()
                signal.pthread_sigmask(signal.SIG_SETMASK, usual_mask)
                return arguments
            connection.send(_exit_status(child))
    os._exit(0)  # There is nothing to save, and unloading TensorFlow takes a second.


def _exit_status(child: int) -> int:
    """Waits for the run, and passes on the sweep's request to stop."""
    while True:
        if signal.sigwait({signal.SIGTERM, signal.SIGCHLD}) == signal.SIGTERM:
            os.kill(child, signal.SIGTERM)
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)


def _become_a_fresh_process() -> None:
    """Finishes the part of importing NumPy that each fork must do for itself."""
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed()  # Otherwise an env that draws unseeded numbers would get the same ones in every run.


if __name__ == "__main__":
    descriptor, *cpus = map(int, sys.argv[1:])
    if cpus:
        os.sched_setaffinity(0, cpus)  # First, since libraries size their thread pools as they load.
    # On macOS, loaded system libraries do not survive a fork.
    sys.argv[1:] = serve(Connection(descriptor), preload=sys.platform == "linux")
    _become_a_fresh_process()
    runpy.run_module("ppo_db", run_name="__main__")
