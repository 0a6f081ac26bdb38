"""Turns SIGINT, SIGTERM and SIGUSR1 into a request to stop, which the training loop honours."""

import contextlib
import os
import signal
import threading
import time
from typing import Any, Self

_SECONDS_BEFORE_SECOND_CTRL_C = 2.0


class StopSignals:
    def __init__(self) -> None:
        self.received = ""
        """The name of the first signal that arrived, or "" if none has."""
        self.acknowledges = False
        """Whether Ctrl-C is answered at once with a line on standard output."""
        self._received_at = 0.0
        self._previous: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
                self._previous[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _receive(self, number: int, _frame: object) -> None:
        if not self.received:
            self.received, self._received_at = signal.Signals(number).name, time.monotonic()
            if self.acknowledges and number == signal.SIGINT:
                with contextlib.suppress(OSError):  # Not print, which the signal may have interrupted.
                    os.write(1, b"Stopping as soon as start-up allows. Ctrl-C again ends it at once.\n")
        # A second Ctrl-C skips the save. One that follows at once is only the first, forwarded by a wrapper script.
        elif number == signal.SIGINT and time.monotonic() - self._received_at > _SECONDS_BEFORE_SECOND_CTRL_C:
            raise KeyboardInterrupt
