"""Rank 0 makes a run folder ready for a job: a new one, or one that is cut back to its checkpoint."""

import json
import shutil
import time
from typing import Any

from ppo_db.config.schema import CHANGEABLE_ON_RESUME, CHANGEABLE_WITH_NOTICE, SETTING_NAMES
from ppo_db.errors import UsageError
from ppo_db.jobs.job import Job
from ppo_db.jobs.provenance import versions
from ppo_db.storage.archive import DamagedArchive
from ppo_db.storage.checkpoints import load_checkpoint
from ppo_db.storage.folder import stored_config
from ppo_db.storage.model import SavedModel
from ppo_db.storage.records import Reached, Records, cut_log
from ppo_db.storage.saved_rollouts import cut_rollouts


def open_run(job: Job, resuming: bool, demos_fingerprint: str = "") -> dict[str, Any] | None:
    """Returns the checkpoint to go on from, if there is one. Whatever is refused is refused before anything is cut."""
    folder = job.folder
    try:
        checkpoint = load_checkpoint(folder, job.warn) if resuming else None
        state = checkpoint["optimizer"] if checkpoint else None
        reached = Reached(state["updates"], state["steps"], state["episodes"]["count"]) if state else Reached(0, 0, 0)
        if resuming:
            _check_resume(job, checkpoint, reached)
        job.records = Records(folder, job.config.env, reached, job.warn)
        if not resuming:
            about: dict[str, Any] = {"seed": job.config.seed, "ranks": job.communicator.size, "created": time.time()}
            about |= {"demos_fingerprint": demos_fingerprint} if demos_fingerprint else {}
            folder.write_about(about | {"versions": versions()})
        else:
            _note_ranks(job, reached.steps)
        folder.write_config(job.config)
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
    if checkpoint and "config" in checkpoint:
        _check_settings(job, stored_config(checkpoint["config"]).stored())
    elif model:  # The checkpoints of 0.1.0 lack their settings.
        _check_settings(job, model.config.stored())
    _protect_models(job, model, has_checkpoint=checkpoint is not None, steps=reached.steps)


def _note_ranks(job: Job, steps: int) -> None:
    """Keeps run.json's count of ranks true, and lists its changes. One that the checkpoint is from before is undone."""
    about = job.folder.read_about()
    changes = about.pop("rank_changes", [])
    kept, undone = ([c for c in changes if (c["steps"] < steps) == keep] for keep in (True, False))
    before, now = undone[0]["before"] if undone else about.get("ranks"), job.communicator.size
    if steps and before != now:
        kept.append({"steps": steps, "before": before, "after": now})
    if (now, kept) != (about.get("ranks"), changes):
        job.folder.write_about(about | {"ranks": now} | ({"rank_changes": kept} if kept else {}))


def _latest_model(job: Job) -> SavedModel | None:
    try:
        return SavedModel.read(job.folder.model) if job.folder.model.is_file() else None
    except DamagedArchive as damage:
        job.warn(f"{damage} The next checkpoint replaces it.")
        return None


def _check_settings(job: Job, trained_with: dict[str, Any]) -> None:
    """Finds edits of config.toml, which the comparison of flags with that file cannot."""
    now = job.config.stored()
    names = trained_with.keys() | (
        now.keys() & set(map(job.config.stored_name, SETTING_NAMES))
    )  # A plug-in may have gained a setting.
    changes = {
        name: f"{name} from {trained_with.get(name)!r} to {now.get(name)!r}"
        for name in sorted(names - set(map(job.config.stored_name, CHANGEABLE_ON_RESUME)))
        if json.dumps(trained_with.get(name), sort_keys=True) != json.dumps(now.get(name), sort_keys=True)
    }
    with_notice = set(map(job.config.stored_name, CHANGEABLE_WITH_NOTICE))
    if refused := [change for name, change in changes.items() if name not in with_notice]:
        raise UsageError(
            f"a resumed run cannot change {', '.join(refused)}. "
            f"Undo that edit of {job.folder.config}, or start a new run with --init-from."
        )
    if changes:
        job.warn(f"this job changes {', '.join(changes.values())}, so the resume may not be bit-exact.")


def _protect_models(job: Job, model: SavedModel | None, *, has_checkpoint: bool, steps: int) -> None:
    """Nothing trained is replaced by something less trained."""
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
