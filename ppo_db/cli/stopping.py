"""How `export`, `record` and `video` stop on a signal: by unwinding, so that every draft is removed."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)
_USUAL_HANDLERS = (signal.SIG_DFL, signal.default_int_handler)
_SECONDS_BETWEEN_TRIES = 0.1


class _Stop(SystemExit):
    """Unwinds the command."""


@contextlib.contextmanager
def cleaning_up_on_signals() -> Iterator[None]:
    """Ends the command on a signal. Python drops an exception that is raised in a finalizer, and some libraries
    catch every exception, so a timer raises it again until the command unwinds."""
    received: list[signal.Signals] = []
    previous = {}

    def unwind(number: int, _frame: object) -> None:
        if not received:
            received.append(signal.Signals(number))
            previous[signal.SIGALRM] = signal.signal(signal.SIGALRM, unwind)
            signal.setitimer(signal.ITIMER_REAL, _SECONDS_BETWEEN_TRIES, _SECONDS_BETWEEN_TRIES)
        if not _is_unwinding():  # Nothing may interrupt the cleaning.
            raise _Stop(128 + received[0])

    if threading.current_thread() is threading.main_thread():
        for number in _ENDING_SIGNALS:
            if signal.getsignal(number) in _USUAL_HANDLERS:
                previous[number] = signal.signal(number, unwind)
    try:
        yield
    finally:
        if received:
            signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received:
            print(f"ppo-db: stopped by {received[0].name}. No unfinished file is left.", file=sys.stderr)
            raise SystemExit(128 + received[0])  # Also if a library has turned the stop into an error of its own.


def _is_unwinding() -> bool:
    error = sys.exception()
    while error and not isinstance(error, _Stop):
        error = error.__context__
    return error is not None
