"""Writes a saved agent as a small folder to share: the model, its settings, its score and a model card."""

import contextlib
import dataclasses
import json
from pathlib import Path

import tomli_w

import ppo_db
from ppo_db.config.trust import as_own, remember
from ppo_db.export.card import model_card
from ppo_db.export.privacy import public_config
from ppo_db.playback.scoring import Score
from ppo_db.storage.atomic import write_text
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.model import SHARED_SETTINGS, SavedModel


def write_folder(path: Path, model: SavedModel, score: Score | None) -> None:
    config, folder = as_own(public_config(model.config)), RunFolder(path)
    with contextlib.suppress(OSError):  # The folder then needs --trust here, as it does everywhere else.
        remember(config)
    # A bonus's memories hold observations from training, and can be larger than all the weights.
    dataclasses.replace(model, config=config, memories={}).write(folder.model)
    # run.json marks the folder as a run's, so that its settings are checked before they can run any code.
    folder.write_about({"exported_by": f"ppo-db {ppo_db.__version__}", "steps": model.steps})
    write_text(path / SHARED_SETTINGS, tomli_w.dumps(config.stored()))
    write_text(path / "README.md", model_card(model, score))
    if score is not None:
        write_text(path / "score.json", json.dumps(score, indent=2) + "\n")
