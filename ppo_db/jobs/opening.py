"""Prepares the run folder, on rank 0. A new run gets its first files. A resumed run is cut back to its checkpoint."""

import shutil
import time
from typing import Any

from ppo_db.config.resuming import changes, refuse_changes
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError
from ppo_db.jobs.job import Job
from ppo_db.storage.archive import DamagedArchive
from ppo_db.storage.checkpoints import load_checkpoint
from ppo_db.storage.model import SavedModel
from ppo_db.storage.records import Reached, Records, cut_log
from ppo_db.storage.saved_rollouts import cut_rollouts
from ppo_db.version import commit, versions


def open_run(job: Job, resuming: bool, demos_fingerprint: str = "") -> dict[str, Any] | None:
    """Returns the checkpoint to resume from, if there is one. All checks come before any file is changed."""
    folder = job.folder
    try:
        checkpoint = load_checkpoint(folder, job.warn) if resuming else None
        state = checkpoint["optimizer"] if checkpoint else None
        reached = Reached(state["updates"], state["steps"], state["episodes"]["count"]) if state else Reached(0, 0, 0)
        if resuming:
            _check_resume(job, checkpoint, reached)
        job.records = Records(folder, job.config.env, reached, job.warn)
        if resuming:
            about = _with_rank_changes(folder.read_about(), job.communicator.size, reached.steps)
        else:
            about = {"seed": job.config.seed, "ranks": job.communicator.size, "created": time.time()}
            about |= {"demos_fingerprint": demos_fingerprint} if demos_fingerprint else {}
            about |= {"versions": versions(), "commit": commit()}
        # run.json states the format of the tables, so existing tables are rewritten before it is.
        if resuming:
            job.records.cut()
        folder.write_about(about)
        folder.write_config(job.config)
        if not resuming:
            job.records.cut()
        for log in folder.logs():
            cut_log(log, reached.updates)
        cut_rollouts(folder, reached.updates)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}. Free some space or fix access.") from error
    return checkpoint


def _check_resume(job: Job, checkpoint: dict[str, Any] | None, reached: Reached) -> None:
    asked, model = job.config.num_timesteps, _latest_model(job)
    if asked < reached.steps and asked < job.folder.read_config().num_timesteps:
        raise UsageError(
            f"num_timesteps cannot shrink to {asked:,}: the run has made {reached.steps:,} steps. "
            "Leave it out, or raise it."
        )
    if checkpoint:
        _check_settings(job, Config.from_stored(checkpoint["config"]))
    _protect_models(job, model, has_checkpoint=checkpoint is not None, steps=reached.steps)


def _with_rank_changes(about: dict[str, Any], ranks: int, steps: int) -> dict[str, Any]:
    """run.json's content for a job with this many ranks. A change from after the checkpoint at `steps` is undone."""
    listed = about.pop("rank_changes", [])
    kept = [change for change in listed if change["steps"] < steps]
    before = next((change["before"] for change in listed if change not in kept), about.get("ranks"))
    if steps and before != ranks:
        kept.append({"steps": steps, "before": before, "after": ranks})
    return about | {"ranks": ranks} | ({"rank_changes": kept} if kept else {})


def _latest_model(job: Job) -> SavedModel | None:
    try:
        return SavedModel.read(job.folder.model) if job.folder.model.is_file() else None
    except DamagedArchive as damage:
        job.warn(f"{damage} The next checkpoint replaces it.")
        return None


def _check_settings(job: Job, trained_with: Config) -> None:
    """Finds edits of config.toml, which a comparison of the flags with that file cannot find."""
    found = changes(trained_with, job.config)
    refuse_changes(found, f"Undo that edit of {job.folder.config}, or start a new run with --init-from.")
    if found:
        job.warn(f"this job changes {', '.join(found.values())}, so the resume may not be bit-exact.")


def _protect_models(job: Job, model: SavedModel | None, *, has_checkpoint: bool, steps: int) -> None:
    """Makes sure that the resumed run does not overwrite a model that is further trained than its checkpoint."""
    folder = job.folder
    is_ahead = model is not None and model.steps > steps
    if not has_checkpoint and (
        is_ahead or folder.best_model.exists() or any(folder.kept_model(0).parent.glob("*.npz"))
    ):
        raise UsageError(
            f"cannot resume: {folder.path} holds a trained model but no checkpoint, so training would start again "
            "and replace it. Restore checkpoints/ from a copy, or start a new run with --init-from."
        )
    if model and is_ahead:
        kept = folder.kept_model(model.steps)
        kept.parent.mkdir(exist_ok=True)
        shutil.copyfile(folder.model, kept)
        job.warn(
            f"the checkpoint has {steps:,} steps, but {folder.model.name} has {model.steps:,}. It is kept as {kept}."
        )
