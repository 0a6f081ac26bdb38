"""The paths of a run folder, and the small files that describe the run."""

import contextlib
import dataclasses
import itertools
import json
import os
import socket
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import tomli_w

from ppo_db.config.algorithms.on_policy import ON_POLICY_NAMES
from ppo_db.config.resuming import CHANGEABLE_ON_RESUME
from ppo_db.config.run_config import Config, setting_names
from ppo_db.config.sources import read_toml
from ppo_db.errors import UsageError
from ppo_db.migrations import ALWAYS_STORED, FORMAT, check_format, migrate_about, migrate_columns, migrate_settings
from ppo_db.storage.atomic import write_text

State = Literal["starting", "running", "finished", "stopped", "failed"]
LIVE_SECONDS = 30


@dataclasses.dataclass
class Status:
    state: State = "starting"
    update: int = 0
    steps: int = 0
    phase: str = "start"
    message: str = ""


class RunFolder:
    """Knows where each file of a run lies. docs/training.md says what they hold."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.toml"
        self.about = self.path / "run.json"
        self.status = self.path / "status.json"
        self.lock = self.path / ".lock"
        self.progress = self.path / "progress.csv"
        self.monitor = self.path / "monitor.csv"
        self.evaluations = self.path / "eval.csv"
        self.events = self.path / "tensorboard" / "events.out.tfevents.ppo-db"
        self.checkpoints = self.path / "checkpoints"
        self.replay = self.path / "replay"
        self.model = self.path / "model.npz"
        self.best_model = self.path / "best.npz"
        self.profile = self.path / "tensorboard"
        self.highlights = self.path / "highlights.npz"
        self.visits = self.path / "visits.npz"
        self.episodes = self.path / "episodes"
        self.route = self.path / "route.npz"
        self.start = self.path / "start.npz"
        self.rollouts = self.path / "rollouts"
        self.original_settings = self.path / "parameters.txt"

    def log(self, rank: int) -> Path:
        return self.path / (f"log-rank{rank:03d}.txt" if rank else "log.txt")

    def logs(self) -> list[Path]:
        return sorted(self.path.glob("log*.txt"))

    def kept_model(self, steps: int) -> Path:
        return self.path / "models" / f"model-{steps:012d}.npz"

    def kept_models(self) -> list[Path]:
        return sorted((self.path / "models").glob("model-*.npz"))

    def aside(self, path: Path) -> Path:
        """A free name in set-aside/, for a file of the run, or a part of one, that a resume would otherwise destroy."""
        folder = self.path / "set-aside"
        folder.mkdir(exist_ok=True)
        # The number also keeps readers of monitor files from taking the folder for a run.
        names = (folder / f"{path.stem}-{number}{path.suffix}" for number in itertools.count(1))
        return next(name for name in names if not name.exists())

    def rollout(self, update: int, rank: int) -> Path:
        return self.rollouts / f"update-{update:09d}-rank{rank:03d}.npz"

    def episode(self, number: int) -> Path:
        return self.episodes / f"episode-{number:012d}.npz"

    def room(self, number: int) -> Path:
        return self.path / "rooms" / f"room-{number:03d}.png"

    def evaluation(self, name: str) -> Path:
        return self.path / f"eval-{name}.json"

    def tracker(self, name: str) -> Path:
        return self.path / f"tracker-{name}.json"

    def audit(self, noise: str) -> Path:
        return self.path / f"audit-{noise}.json"

    def audit_picture(self, noise: str) -> Path:
        return self.audit(noise).with_suffix(".png")

    def video(self, *differences: str) -> Path:
        """`differences` say how the video differs from the usual one, such as by its variant."""
        return self.path / ("-".join(["video", *differences]) + ".webm")

    def holds_run(self) -> bool:
        return os.path.isfile(self.config) and os.path.isfile(self.about)  # noqa: PTH113

    def require_whole_if_begun(self) -> None:
        """Raises UsageError if the folder holds a trained model, but has lost config.toml or run.json."""
        for path in (self.config, self.about):
            if not os.path.isfile(path) and os.path.isdir(self.checkpoints) and os.path.isfile(self.model):  # noqa: PTH112, PTH113
                raise UsageError(
                    f"{path} is missing. Restore it from a copy of the run. "
                    f"{self.model} alone still serves eval and --init-from."
                )

    def read_about(self) -> dict[str, Any]:
        """The content of run.json."""
        return migrate_about(self._stored_about(), lambda: read_toml(self.config))

    def read_config(self) -> Config:
        """The run's settings. No plug-in is imported."""
        self._stored_about()
        values = migrate_settings(read_toml(self.config), self.config)
        expected = ALWAYS_STORED.intersection(setting_names(str(values.get("algo")))) - ON_POLICY_NAMES
        if lacking := sorted((expected | {"bonus_settings"}) - CHANGEABLE_ON_RESUME - values.keys()):
            raise UsageError(f"{self.config} lacks settings, such as {lacking[0]}. Restore it from a copy of the run.")
        return Config.from_stored(values)

    def column_names(self, header: Sequence[str]) -> list[str]:
        """The name of each column of progress.csv, given the header that the file has."""
        return migrate_columns(header, self._stored_about()["format"], lambda: read_toml(self.config))

    def _stored_about(self) -> dict[str, Any]:
        if not self.holds_run():
            self.require_whole_if_begun()
            raise UsageError(f"{self.path} is not a ppo-db run. Give a folder that has config.toml and run.json.")
        try:
            about = json.loads(self.about.read_bytes())
            version = int(about["format"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(f"cannot read {self.about} ({error}). Restore it from a copy of the run.") from error
        check_format(version, self.about)
        return about

    def read_status(self) -> dict[str, Any]:
        """Returns the content of status.json, or nothing if it is missing or damaged, as in a partial copy."""
        try:
            status = json.loads(self.status.read_bytes())
            return status | {"state": str(status["state"]), "heartbeat": float(status["heartbeat"])}
        except (OSError, ValueError, KeyError, TypeError):
            return {}

    def live_host(self) -> str:
        """The name of another host that is training in this folder, or "". File locks may not work across nodes."""
        status = self.read_status()
        is_live = (
            status.get("state") in ("starting", "running") and abs(time.time() - status["heartbeat"]) < LIVE_SECONDS
        )
        host = str(status.get("host", ""))
        return host if is_live and host != socket.gethostname() else ""

    def write_config(self, config: Config) -> None:
        write_text(self.config, tomli_w.dumps(config.stored()))

    def write_about(self, about: dict[str, Any]) -> None:
        write_text(self.about, json.dumps({"format": FORMAT, **about}, indent=2) + "\n")

    def write_status(self, status: Status) -> None:
        """Ignores write errors. If the disk is full, saving the run's other files reports that."""
        fields = dataclasses.asdict(status) | {"heartbeat": time.time(), "host": socket.gethostname()}
        with contextlib.suppress(OSError):
            write_text(self.status, json.dumps(fields | {"pid": os.getpid()}) + "\n", durable=False)
