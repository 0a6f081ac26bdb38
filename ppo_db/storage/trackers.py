"""Copies progress.csv to Weights & Biases or MLflow, in a thread, so that no failure or delay there stops training."""

import contextlib
import fcntl
import importlib.util
import json
import os
import queue
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from ppo_db.config.redaction import redacted
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError
from ppo_db.storage.atomic import write_text
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.tables import Row

SECONDS_TO_FINISH = 60.0
SECONDS_TO_UPLOAD = 50.0
"""W&B gives up after this long. Otherwise a server that is down would keep the process from ending."""
_PROJECT = "ppo-db"


class Client(Protocol):
    run_id: str
    next_step: int | None
    """The lowest step that the server does not have yet, or None if there is no server to ask."""

    def log(self, step: int, values: dict[str, float]) -> None: ...

    def finish(self, state: str) -> None: ...


class Wandb:
    """The client for Weights & Biases. Environment variables such as WANDB_PROJECT and WANDB_MODE apply."""

    def __init__(self, folder: RunFolder, settings: dict[str, Any], run_id: str | None) -> None:
        import wandb

        self.run_id = run_id or uuid.uuid4().hex[:12]
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", _PROJECT),
            name=os.environ.get("WANDB_NAME", folder.path.resolve().name),
            id=self.run_id,
            resume="allow",
            reinit="create_new",
            dir=folder.path,
            settings=wandb.Settings(
                console="off",
                silent=True,
                finish_timeout=SECONDS_TO_UPLOAD,
                finish_timeout_raises=True,
                x_disable_meta=True,  # It would publish the command line, with any secret in it.
            ),
        )
        self.next_step = None if self._run.offline else self._run.step
        self._run.config.update(settings, allow_val_change=True)

    def log(self, step: int, values: dict[str, float]) -> None:
        self._run.log(values, step=step, commit=True)

    def finish(self, state: str) -> None:
        self._run.finish(exit_code=int(state == "failed"))


class Mlflow:
    """The client for MLflow. Environment variables such as MLFLOW_TRACKING_URI and MLFLOW_EXPERIMENT_NAME apply."""

    def __init__(self, folder: RunFolder, settings: dict[str, Any], run_id: str | None) -> None:
        import mlflow

        with _one_job_at_a_time():  # The first client makes the tables of mlflow.db, and a second would disturb it.
            self._mlflow, self._client = mlflow, mlflow.MlflowClient()
        if not (run := run_id and self._find_run(run_id)):
            run = self._client.create_run(self._experiment(), run_name=folder.path.resolve().name)
            parameters = [mlflow.entities.Param(name, str(value)) for name, value in settings.items()]
            self._client.log_batch(run.info.run_id, params=parameters)
        self.run_id: str = run.info.run_id
        self.next_step: int | None = int(run.data.metrics.get("tcount", 0)) + 1
        self._client.update_run(self.run_id, "RUNNING")

    def log(self, step: int, values: dict[str, float]) -> None:
        self._mlflow.log_metrics(values, step, run_id=self.run_id)

    def finish(self, state: str) -> None:
        self._client.set_terminated(self.run_id, {"finished": "FINISHED", "failed": "FAILED"}.get(state, "KILLED"))

    def _find_run(self, run_id: str) -> Any:
        """None if the store does not know the run, as when an earlier job sent it to another store."""
        try:
            return self._client.get_run(run_id)
        except self._mlflow.MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None

    def _experiment(self) -> str:
        if experiment_id := os.environ.get("MLFLOW_EXPERIMENT_ID"):
            return experiment_id
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", _PROJECT)
        with contextlib.suppress(self._mlflow.MlflowException):  # It may exist, or another run may be making it.
            self._client.create_experiment(name)
        return self._client.get_experiment_by_name(name).experiment_id  # type: ignore[union-attr]


@contextlib.contextmanager
def _one_job_at_a_time() -> Iterator[None]:
    """Locks the current folder."""
    folder = os.open(os.curdir, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some cluster file systems have no locks.
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


CLIENTS: dict[str, Callable[[RunFolder, dict[str, Any], str | None], Client]] = {"wandb": Wandb, "mlflow": Mlflow}


def require_tracker(name: str) -> None:
    if name in CLIENTS and importlib.util.find_spec(name) is None:
        raise UsageError(
            f'--track {name} needs the {name} extra. In your ppo-db checkout, run: pip install ".[{name}]"'
        )


class Tracker:
    """Sends each row that the server lacks.

    The folder's tracker file holds the tracked run's id, and the last step that was logged, for an offline client.
    """

    def __init__(self, config: Config, folder: RunFolder, earlier: Iterable[Row], warn: Callable[[str], None]) -> None:
        self._name, self._settings = config.track, redacted(config).flat()
        self._folder, self._file = folder, folder.tracker(config.track)
        self._warn = warn
        self._rows: queue.SimpleQueue[Row | str] = queue.SimpleQueue()  # The last item is the run's state.
        self._thread = threading.Thread(target=self._send_all, daemon=True)
        self._thread.start()
        for row in earlier:
            self.add(row)

    def add(self, row: Row) -> None:
        if self._thread.is_alive():
            self._rows.put(row)

    def close(self, state: str) -> None:
        self._rows.put(state)
        self._thread.join(SECONDS_TO_FINISH)
        if self._thread.is_alive():
            self._give_up("it does not answer")

    def _send_all(self) -> None:
        try:
            sent: Any = json.loads(self._file.read_bytes()) if self._file.exists() else {"id": None, "step": 0}
            client = CLIENTS[self._name](self._folder, self._settings, sent["id"])
            next_step = sent["step"] + 1 if client.next_step is None else client.next_step
            self._remember(client, next_step - 1)
            while not isinstance(row := self._rows.get(), str):
                values = _numbers(row)
                if (step := int(values["tcount"])) >= next_step:
                    client.log(step, values)
                    self._remember(client, step)
            client.finish(row)
        except Exception as error:
            self._give_up(f"{type(error).__name__}: {str(error).strip().rstrip('.')}")

    def _remember(self, client: Client, step: int) -> None:
        write_text(self._file, json.dumps({"id": client.run_id, "step": step}) + "\n", durable=False)

    def _give_up(self, cause: str) -> None:
        self._warn(f"{self._name} gets no more rows: {cause}. Training is not affected, and a resume sends the rest.")


def _numbers(row: Row) -> dict[str, float]:
    numbers = {}
    for name, value in row.items():
        with contextlib.suppress(TypeError, ValueError):  # An empty cell, or a user's remark.
            numbers[name] = float(value)  # type: ignore[arg-type]
    return numbers
