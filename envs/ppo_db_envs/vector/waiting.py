"""Waits for a message from another process, asleep or awake."""

import os
import select
import time
from multiprocessing.connection import Connection

_SECONDS_AWAKE = 0.002
_SECONDS_OF_A_LOST_TURN = 0.001
"""Offering the CPU to others takes this long only if one of them accepts."""
_REST_PER_LOST_SECOND = 50


class Inbox:
    """Watches a connection. `connection.poll` would build such a watcher for every step."""

    def __init__(self, connection: Connection) -> None:
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)
        self._rests_until = 0.0

    def wait(self, seconds: int) -> bool:
        """Whether a message has come, or the other end has closed, within that time."""
        return bool(self._poll.poll(1000 * seconds))

    def wait_awake(self) -> None:
        """Holds on to the CPU for a moment, or until a message comes. It does nothing while others need that CPU.

        A virtual CPU that sleeps, however briefly, can take twice as long over the next millisecond's work.
        """
        deadline = time.perf_counter() + _SECONDS_AWAKE
        while self._rests_until <= (now := time.perf_counter()) < deadline and not self.wait(0):
            os.sched_yield()
            if (lost := time.perf_counter() - now) > _SECONDS_OF_A_LOST_TURN:
                # On a busy CPU, a sleeper is served sooner. A job that was suspended must not rest for hours.
                self._rests_until = now + lost + min(_REST_PER_LOST_SECOND * lost, 1)
