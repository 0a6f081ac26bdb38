"""A saved agent as a small folder to share: the model, its settings, its score and a model card."""

import dataclasses
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import tomli_w

import ppo_db
from ppo_db.analysis.results.aggregates import mean_estimate
from ppo_db.errors import UsageError
from ppo_db.export.card import model_card
from ppo_db.export.privacy import Public
from ppo_db.export.spaces import unchanged_spec
from ppo_db.quiet import import_tensorflow
from ppo_db.storage.atomic import write_text
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.model import SHARED_SETTINGS, SavedModel


def require_new_folder(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} already exists. Give --out a new folder, or remove that one.")
    nearest = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"cannot write {path}: {nearest} is not a folder that can be written. Change --out.")


def measure_score(model: SavedModel, episodes: int, seed: int, greedy: bool, max_steps: int | None) -> dict[str, Any]:
    """The episodes that `ppo-db eval` plays with the same arguments."""
    unchanged_spec(model)
    import_tensorflow()
    from ppo_db.agent import agent_of
    from ppo_db.evaluation import evaluate

    how: dict[str, Any] = {"seed": seed, "greedy": greedy, "max_steps": max_steps}
    played = evaluate(agent_of(model), episodes, **how)
    scores = [episode.score for episode in played]
    mean, low, high = mean_estimate(scores)
    method = how | {"episodes": len(played), "cut": sum(bool(episode.cut) for episode in played)}
    lengths = [episode.length for episode in played]
    return {"mean": mean, "low": low, "high": high, **method, "scores": scores, "lengths": lengths}


def write_folder(path: Path, model: SavedModel, public: Public, score: dict[str, Any] | None) -> None:
    """The folder appears whole or not at all."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as beside:
        folder = RunFolder(Path(beside, "folder"))
        # A bonus's memories hold observations from training, and can be larger than all the weights.
        dataclasses.replace(model, config=public.config, memories={}).write(folder.model)
        # With run.json in it, commands that start inside the folder do not import code from it unasked.
        folder.write_about({"exported_by": f"ppo-db {ppo_db.__version__}", "steps": model.steps})
        write_text(folder.path / SHARED_SETTINGS, tomli_w.dumps(public.config.stored()))
        write_text(folder.path / "README.md", model_card(model, public, score))
        if score is not None:
            write_text(folder.path / "score.json", json.dumps(score, indent=2) + "\n")
        folder.path.rename(path)
