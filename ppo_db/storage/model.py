"""A saved agent: weights and input scaling, with the settings and spaces that give them meaning."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from ppo_db.config.algorithms.off_policy import WindowSettings
from ppo_db.config.redaction import filled_in, withheld_settings
from ppo_db.config.run_config import Config
from ppo_db.config.sources import read_toml
from ppo_db.errors import UsageError
from ppo_db.storage.archive import DamagedArchive, read_archive, read_outline, write_archive
from ppo_db.storage.folder import RunFolder
from ppo_db_envs.spec import EnvSpec

SHARED_SETTINGS = "settings.toml"
"""Marks a folder that `ppo-db export` wrote. It has no config.toml, so that nothing takes it for a run to resume."""
_TIED_WITHIN = 1e-6


class NoPolicy(UsageError):
    """A search was given where a policy is needed. Playing on regardless would pass random play off as its own."""

    def __init__(self, subject: object = "this agent's run") -> None:
        super().__init__(
            f"{subject} is a search, which finds routes but trains no policy. Give a run of ppo-db train. "
            "To use the routes, see ppo-db episodes, video, record and --start-from."
        )


@dataclasses.dataclass(frozen=True)
class SavedModel:
    config: Config
    spec: EnvSpec
    steps: int
    weights: dict[str, np.ndarray]
    memories: dict[str, Any] = dataclasses.field(default_factory=dict)
    """What the bonus and its episodic factor remember across episodes, on rank 0, as plain arrays."""
    score: float | None = None
    """The mean score of the evaluation that made it a run's best model."""

    def write(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        described = {"config": self.config.stored(), "spec": self.spec.to_dict(), "steps": self.steps}
        write_archive(path, described | {"score": self.score, "weights": self.weights, "memories": self.memories})

    def keep(self, folder: RunFolder) -> Path:
        """Writes the model into a run's models/. One with the same steps but other weights is set aside first."""
        path = folder.kept_model(self.steps)
        with contextlib.suppress(DamagedArchive):
            earlier = read_archive(path)["weights"]
            if not all(np.array_equal(weight, earlier.get(name)) for name, weight in self.weights.items()):
                path.replace(folder.aside(path))
        self.write(path)
        return path

    @classmethod
    def read(cls, source: str | os.PathLike[str]) -> Self:
        """Reads a model file, or the latest model of a run folder or an exported folder.

        Settings that an export withheld are read from its settings.toml, where the user may have filled them in.
        """
        path = _model_file(source)
        content = read_archive(path)
        if "weights" not in content:
            raise UsageError(f"{path} is not a model. Give a run folder, or a model.npz or best.npz in one.")
        config, spec = Config.from_stored(content["config"]), EnvSpec.from_dict(content["spec"])
        if withheld_settings(config) and path.with_name(SHARED_SETTINGS).is_file():
            config = filled_in(config, read_toml(path.with_name(SHARED_SETTINGS)))
        return cls(config, spec, content["steps"], content["weights"], content["memories"], content.get("score"))

    @classmethod
    def read_trained(cls, source: str | os.PathLike[str], *, needs_policy: bool = True) -> Self:
        """Reads a model for a user to play, share or build on, and so refuses one that has learned nothing yet."""
        model = cls.read(source)
        config = model.config
        if needs_policy and config.algorithm.searches:
            raise NoPolicy(source)
        # These algorithms learn only from their replay. A run that began from another's weights is trained anyway.
        waits = issubclass(config.algorithm.settings, WindowSettings) and not config.init_from
        starts = config.algo_settings["learning_starts"] if waits else 0
        if config.algorithm.learns and model.steps < max(1, starts):
            early = f", and learning starts at {starts:,}" if model.steps else ""
            raise UsageError(
                f"{_model_file(source)} is untrained: it was saved after {model.steps:,} steps{early}. "
                f"Wait for the run's next checkpoint, or resume it.{_better_choice(source, model)}"
            )
        return model

    def describe(self, source: str | os.PathLike[str]) -> str:
        """Tells the user which model `source` stood for."""
        return f"the model is {_model_file(source)}, saved after {self.steps:,} steps.{_better_choice(source, self)}"


def replaces_best(score: float, best: float | None, spec: EnvSpec) -> bool:
    """Whether a model with this score is the new best. All models of a zero-sum team tie, so its later one wins."""
    return best is None or score > best - (_TIED_WITHIN if spec.members else 0)


def _model_file(source: str | os.PathLike[str]) -> Path:
    folder = RunFolder(source)
    if os.path.isfile(folder.path):  # noqa: PTH113  (Path's may raise.)
        return folder.path
    if os.path.isfile(folder.path / SHARED_SETTINGS) and not folder.holds_run():  # noqa: PTH113
        if not folder.model.is_file():
            raise UsageError(f"{folder.model} is missing. Copy the whole exported folder.")
        return folder.model
    folder.read_about()
    if not folder.model.is_file():
        raise UsageError(
            f"{folder.path} has no model yet: {folder.model.name} is missing. Wait for a checkpoint, or resume it."
        )
    return folder.model


def _better_choice(source: str | os.PathLike[str], model: SavedModel) -> str:
    """A sentence that offers the run's best model, if `source` is a run whose best model is another one."""
    path = RunFolder(source).best_model
    with contextlib.suppress(UsageError, KeyError):
        best = read_outline(path)
        is_zero_sum = model.spec.members and abs(best.get("score") or 0) < _TIED_WITHIN
        if best["steps"] != model.steps and not is_zero_sum:
            scored = "" if best.get("score") is None else f", which scored {best['score']:g}"
            return f" For the model after {best['steps']:,} steps{scored}, give {path}."
    return ""
