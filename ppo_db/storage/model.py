"""A saved agent: weights and input scaling, with the settings and spaces that give them meaning."""

import dataclasses
import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError
from ppo_db.storage.archive import read_archive, write_archive
from ppo_db.storage.folder import RunFolder
from ppo_db_envs.spec import EnvSpec

SHARED_SETTINGS = "settings.toml"
"""Marks a folder that `ppo-db export` wrote. It has no config.toml, so that nothing takes it for a run to resume."""


@dataclasses.dataclass(frozen=True)
class SavedModel:
    config: Config
    spec: EnvSpec
    steps: int
    weights: dict[str, np.ndarray]
    memories: dict[str, Any] = dataclasses.field(default_factory=dict)
    """What the bonus and its episodic factor remember across episodes, on rank 0, as plain arrays."""

    def write(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        described = {"config": self.config.stored(), "spec": self.spec.to_dict(), "steps": self.steps}
        write_archive(path, described | {"weights": self.weights, "memories": self.memories})

    @classmethod
    def read(cls, source: str | os.PathLike[str]) -> Self:
        """Reads a model file, or the latest model of a run folder or an exported folder."""
        path = Path(source).expanduser()
        if os.path.isfile(path / SHARED_SETTINGS) and not RunFolder(path).holds_run():  # noqa: PTH113  (Path's may raise.)
            path = RunFolder(path).model
            if not path.is_file():
                raise UsageError(f"{path} is missing. Copy the whole exported folder.")
        if not path.is_file():
            folder = RunFolder(path)
            folder.read_about()
            if not folder.model.is_file():
                raise UsageError(
                    f"{path} has no model yet: {folder.model.name} is missing. Wait for a checkpoint, or resume it."
                )
            path = folder.model
        content = read_archive(path)
        if "weights" not in content:
            raise UsageError(f"{path} is not a model. Give a run folder, or a model.npz or best.npz in one.")
        spec = EnvSpec.from_dict(content["spec"])
        return cls(
            Config.from_stored(content["config"]), spec, content["steps"], content["weights"], content["memories"]
        )
