"""What a worker does, however it was started."""

import contextlib
import functools
import os
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection

from ppo_db_envs.errors import EnvFailure
from ppo_db_envs.vector.waiting import Inbox


def exit_with_parent(parent: int) -> None:
    """An idle worker notices the closed pipe. This ends a busy one too."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def answer_calls(connection: Connection, build: Callable[[], object]) -> None:
    """Calls the methods of what `build` returns, as the connection asks, and sends back their results."""
    target = functools.cache(build)
    # Build while the parent is busy. A failure recurs at the first call, where it can be reported.
    with contextlib.suppress(Exception):
        target()
    calls = Inbox(connection)
    while True:
        method, arguments, waits_awake = connection.recv()
        try:
            answer = None, getattr(target(), method)(*arguments)
        except Exception as error:
            cause = str(error) if isinstance(error, EnvFailure) else f"an env worker failed: {error!r}"
            answer = cause, traceback.format_exc()  # type: ignore[assignment]
        connection.send(answer)
        if waits_awake:
            calls.wait_awake()
