"""Locks a run folder for one job. It refuses a folder that holds other files, or that another job is using."""

import contextlib
import fcntl
import itertools
import os
import re
import shutil
import time
from pathlib import Path

from ppo_db.config.algorithms.on_policy import OnPolicy
from ppo_db.config.redaction import redacted
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError
from ppo_db.storage.atomic import UNFINISHED_SUFFIX
from ppo_db.storage.folder import LIVE_SECONDS, RunFolder


def fresh_path(config: Config) -> Path:
    """A new name under runs/, which ends in the seed as baselines' plotting expects."""
    if config.track != "none":  # The tracker shows this name.
        config = redacted(config)
    game = config.env.removesuffix("NoFrameskip-v4")[:80]
    algo = "" if isinstance(config.algorithm, OnPolicy) else config.algo
    words = [game, algo, config.bonus, config.variant, config.comments[:60], time.strftime("%Y%m%d_%H%M%S")]
    name = re.sub(r"[^A-Za-z0-9.]+", "_", " ".join(filter(None, words)))
    candidates = (Path("runs", f"{name}{f'_{n}' if n else ''}-{config.seed}") for n in itertools.count())
    return next(path for path in candidates if not os.path.lexists(path))


class Claim:
    """A job's lock on its run folder. The operating system releases it if the job dies."""

    def __init__(self, folder: RunFolder, *, resume: bool) -> None:
        self._folder = folder
        self._made = [path for path in (folder.path, *folder.path.parents) if not os.path.lexists(path)]
        try:
            self._is_new = not folder.holds_run()
            if self._is_new:
                self._require_empty()
            folder.path.mkdir(parents=True, exist_ok=True)
            self._lock = folder.lock.open("a")
        except OSError as error:
            self._remove_made()
            raise UsageError(f"cannot write to {folder.path}: {error.strerror}. Choose another --out.") from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.release()
            raise UsageError(f"another job is training in {folder.path}. Stop it, or choose another --out.") from None
        except OSError:
            pass  # Some cluster file systems have no locks.
        if host := folder.live_host():
            self.release()
            raise UsageError(
                f"another job is training in {folder.path}, on {host}. Stop it, or choose another --out. "
                f"If it has just died, try again in {LIVE_SECONDS} seconds."
            )
        if not self._is_new and not resume:
            self.release()
            raise UsageError(
                f"{folder.path} already holds a run. Add --resume to continue it, or choose another --out."
            )

    def release(self) -> None:
        self._lock.close()

    def undo(self) -> None:
        """Removes the folder again, if it was made for a new run that was then refused."""
        if self._is_new:
            for path in self._folder.path.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            self._remove_made()

    def _require_empty(self) -> None:
        # A job that was killed while it made the folder leaves these behind, but no config.toml, which comes last.
        folder = self._folder
        leftovers = (folder.lock, folder.start, folder.about) if folder.lock.exists() else ()
        for path in folder.path.iterdir() if folder.path.exists() else ():
            if path not in leftovers and not (leftovers and path.name.endswith(UNFINISHED_SUFFIX)):
                raise UsageError(f"{folder.path} is taken: it holds {path.name}, and no run. Choose another --out.")

    def _remove_made(self) -> None:
        for path in self._made:
            with contextlib.suppress(OSError):
                path.rmdir()
