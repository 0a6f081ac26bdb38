"""A thread that gives a heartbeat, and ends the job when a rank makes no progress."""

import dataclasses
import faulthandler
import threading
from collections.abc import Callable
from typing import IO, Self

from ppo_db.compute.communicator import Communicator

BEAT_SECONDS = 1.0
GRACE_SECONDS = 10.0
"""A rank that waits for others gives up this much later, so that the stuck rank reports the hang first."""
START_UP_SECONDS = 300.0
"""Importing TensorFlow and tracing graphs may take this long, however short the timeout."""


@dataclasses.dataclass
class Watchdog:
    timeout: float
    communicator: Communicator
    log: IO[str]
    on_beat: Callable[[], None]
    on_hang: Callable[[str], None]
    phase: str = "start"
    starting: bool = True

    def __post_init__(self) -> None:
        self._silent_beats = 0  # Counted, not read off a clock, so that a suspended job does not look hung.
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def progress(self, phase: str | None = None) -> None:
        self._silent_beats = 0
        self.phase = phase or self.phase

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()
        faulthandler.cancel_dump_traceback_later()

    def _watch(self) -> None:
        while not self._done.wait(BEAT_SECONDS):
            limit = max(self.timeout, START_UP_SECONDS) if self.starting else self.timeout
            # Fires only if this thread is starved, by native code that hangs while it holds the GIL.
            faulthandler.dump_traceback_later(limit + 2 * BEAT_SECONDS, file=self.log)
            self.on_beat()
            self._silent_beats += 1
            waiting = self.communicator.waiting
            if self._silent_beats * BEAT_SECONDS > limit + (GRACE_SECONDS if waiting else BEAT_SECONDS):
                self._give_up(limit, waiting)

    def _give_up(self, limit: float, waiting: bool) -> None:
        rank = self.communicator.rank
        try:
            faulthandler.dump_traceback(self.log)
            when = f"for over {limit:g} seconds, in the phase {self.phase}"
            cause = f"rank {rank} is hung: no progress {when}"
            if waiting:
                cause = f"another rank is hung, or the network to it is down: rank {rank} waited {when}"
            self.on_hang(f"{cause}. Its stack is in its log. If the run is only slow, raise --timeout.")
        finally:
            self.communicator.abort(1)
