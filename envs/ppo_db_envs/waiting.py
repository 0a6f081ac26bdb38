"""Waits for a message from another process, asleep or awake."""

import os
import select
import time
from multiprocessing.connection import Connection

_SECONDS_AWAKE = 0.002


class Inbox:
    """Watches a connection. `connection.poll` would build such a watcher for every step."""

    def __init__(self, connection: Connection) -> None:
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    def wait(self, seconds: int) -> bool:
        """Whether a message has come, or the other end has closed, within that time."""
        return bool(self._poll.poll(1000 * seconds))

    def wait_awake(self) -> None:
        """Holds on to the CPU for a moment, or until a message comes.

        A virtual CPU that sleeps, however briefly, can take twice as long over the next millisecond's work.
        """
        deadline = time.perf_counter() + _SECONDS_AWAKE
        while not self.wait(0) and time.perf_counter() < deadline:
            os.sched_yield()  # Whoever else needs this CPU comes first.
