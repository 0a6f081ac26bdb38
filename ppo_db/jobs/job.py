"""What all parts of a job share: its config, ranks, folder, log and status. This module needs no TensorFlow."""

import contextlib
import dataclasses
import math
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence

from ppo_db.compute.communicator import Communicator
from ppo_db.compute.machine import Placement
from ppo_db.compute.signals import StopSignals
from ppo_db.compute.watchdog import Watchdog
from ppo_db.config.run_config import Config
from ppo_db.errors import TrainingFailure, UsageError, described
from ppo_db.jobs.callbacks import Callback
from ppo_db.jobs.terminal import Terminal
from ppo_db.storage.folder import RunFolder, State, Status
from ppo_db.storage.records import Records
from ppo_db.storage.start_states import StartState
from ppo_db.storage.tables import append
from ppo_db.storage.trackers import Tracker
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.errors import EnvFailure
from ppo_db_envs.spec import EnvSpec


class Interrupted(Exception):
    """Raised on all ranks at the same point, when any of them has been asked to stop."""


@dataclasses.dataclass
class Job:
    config: Config
    spec: EnvSpec
    factory: EnvFactory
    folder: RunFolder
    communicator: Communicator
    placement: Placement
    signals: StopSignals
    terminal: Terminal
    started: float
    status: Status = dataclasses.field(default_factory=Status)
    deadline: float = math.inf
    records: Records | None = None
    """The run's tables. Only rank 0 has them."""
    tracker: Tracker | None = None
    callbacks: Sequence[Callback] = ()
    demos_summary: str = ""
    route_summary: str = ""
    start: StartState | None = None
    watchdog: Watchdog = dataclasses.field(init=False)
    _status_lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    """The watchdog's thread writes status.json too."""

    def log(self, line: str) -> None:
        append(self.folder.log(self.communicator.rank), f"{line}\n".encode(errors="replace"))

    def say(self, line: str) -> None:
        self.terminal.say(line)
        self.log(line)

    def warn(self, line: str) -> None:
        self.say(f"Warning: {line}")

    def stop_reason(self, seconds_needed: float = 0.0) -> str:
        """Why the job should stop instead of working for `seconds_needed` more, or "" if no rank has a reason."""
        out_of_time = time.monotonic() + seconds_needed > self.deadline
        return max(self.communicator.share(self.signals.received or ("--max-time" if out_of_time else "")))

    def poll(self, phase: str) -> None:
        """Reports progress to the watchdog, and raises `Interrupted` if the job should stop."""
        self.watchdog.progress(phase)
        if reason := self.stop_reason():
            raise Interrupted(reason)

    def begin_training(self, update: int, steps: int) -> None:
        self.status.state, self.status.update, self.status.steps = "running", update, steps
        self._write_status()
        self.terminal.start_bar(steps)

    def conclude(self, state: State, message: str) -> None:
        self.terminal.close()
        self.status.state, self.status.message = state, message
        self.say(message)

    @contextlib.contextmanager
    def supervised(self) -> Iterator[None]:
        """While the body runs, status.json is kept up to date, and a failure or hang on one rank ends all ranks."""
        try:
            with self.folder.log(self.communicator.rank).open("a") as stacks:
                self.watchdog = Watchdog(
                    self.config.timeout, self.communicator, stacks, self._write_status, self._report_hang
                )
                self._write_status()
                with self.watchdog:
                    yield
            self._write_status()
        except KeyboardInterrupt:
            self._record_end("stopped", "Interrupted. The last checkpoint is intact.")
            raise
        except Exception as error:
            if isinstance(error, UsageError) and self.status.state == "starting":
                raise  # Every rank raises it, and nothing has been trained.
            where = f"rank {self.communicator.rank}: " if self.communicator.size > 1 else ""
            message = f"{where}{_cause(error)}"
            self._record_end("failed", message, traceback.format_exc())
            if any(self.folder.checkpoints.glob("update-*.npz")):
                message += " The last checkpoint is intact."
            message += f" Details: {self.folder.log(self.communicator.rank)}"
            if self.communicator.size > 1:
                _print_error(message)
                self.communicator.abort(1)
            raise TrainingFailure(message) from error
        finally:
            self.terminal.close()
            if self.tracker:
                self.tracker.close(self.status.state)

    def _write_status(self) -> None:
        if self.communicator.is_root:
            with self._status_lock:
                self.status.phase = self.watchdog.phase
                self.folder.write_status(self.status)

    def _report_hang(self, message: str) -> None:
        self._record_end("failed", message)
        _print_error(message)

    def _record_end(self, state: State, message: str, details: str = "") -> None:
        self.terminal.close()
        with self._status_lock:
            self.status.state, self.status.message = state, message
            self.folder.write_status(self.status)
        with contextlib.suppress(OSError):
            self.log(f"{details}{state.title()}: {message}")


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"cannot write {error.filename}: {error.strerror}. Free some space or fix access, and resume."
    if isinstance(error, TrainingFailure | EnvFailure | UsageError):
        return f"{str(error).rstrip('.')}."
    return f"{described(error)}."


def _print_error(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"ppo-db: error: {message}", file=sys.stderr, flush=True)
