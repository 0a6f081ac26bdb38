"""Prepares the run folder, on rank 0. A new run gets its first files. A resumed run is cut back to its checkpoint."""

import shlex
import time
from pathlib import Path
from typing import Any

from ppo_db.compute.launcher import launching_words
from ppo_db.config.resuming import changes, refuse_changes
from ppo_db.config.run_config import Config
from ppo_db.config.trust import as_own, remember
from ppo_db.errors import UsageError
from ppo_db.jobs.job import Job
from ppo_db.storage.archive import DamagedArchive
from ppo_db.storage.checkpoints import cut_checkpoints, keep_checkpoint, load_checkpoint
from ppo_db.storage.model import SavedModel
from ppo_db.storage.records import Reached, Records, cut_log
from ppo_db.storage.saved_rollouts import cut_rollouts
from ppo_db.version import commit, versions


def open_run(job: Job, resuming: bool, demos_fingerprint: str, change_ranks: bool) -> dict[str, Any] | None:
    """Returns the checkpoint to resume from, if there is one. All checks come before any file is changed."""
    folder = job.folder
    try:
        checkpoint = load_checkpoint(folder, job.warn) if resuming else None
        state = checkpoint["optimizer"] if checkpoint else None
        reached = Reached(state["updates"], state["steps"], state["episodes"]["count"]) if state else Reached(0, 0, 0)
        if resuming:
            _check_resume(job, checkpoint, reached, change_ranks)
        env = f"{job.config.env} from {job.start.address}" if job.start else job.config.env
        job.records = Records(folder, env, reached, job.warn)
        if checkpoint:
            _protect_work(job, checkpoint, reached)
        if resuming:
            about = _with_rank_changes(folder.read_about(), job.communicator.size, reached.steps)
        else:
            about = {"seed": job.config.seed, "ranks": job.communicator.size, "created": time.time()}
            about |= {"demos_fingerprint": demos_fingerprint} if demos_fingerprint else {}
            about |= {"versions": versions(), "commit": commit()}
            if job.start:
                about["start"] = job.start.address
                job.start.write(folder)
        _own_the_code(job)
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
        cut_checkpoints(folder, reached.updates)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}. Free some space or fix access.") from error
    return checkpoint


def how_to_resume(job: Job, ranks: int) -> str:
    """A sentence that tells the user how to go on with the run, on this many ranks."""
    if job.config.env_kind == "factory":
        where = f", on {ranks} ranks" if ranks > 1 else ""
        return f"To continue, call ppo_db.train again with its env and resume=True{where}."
    verb = "explore" if job.config.algorithm.searches else "train"
    command = [*launching_words(ranks), "ppo-db", verb, "--out", str(job.folder.path), "--resume"]
    return f"Continue with: {shlex.join([*command, '--trust'] if job.config.trust else command)}"


def _own_the_code(job: Job) -> None:
    """Notes that the user has chosen the run's plug-ins, so that the run opens without --trust."""
    job.config = as_own(job.config)
    try:
        remember(job.config)
    except OSError as error:
        job.warn(
            f"cannot write {error.filename}: {error.strerror}. So opening this run will need --trust. "
            "To avoid that, set XDG_STATE_HOME to a folder of yours."
        )


def _check_resume(job: Job, checkpoint: dict[str, Any] | None, reached: Reached, change_ranks: bool) -> None:
    folder, asked = job.folder, job.config.num_timesteps
    if asked < reached.steps and asked < folder.read_config().num_timesteps:
        raise UsageError(
            f"num_timesteps cannot shrink to {asked:,}: the run has made {reached.steps:,} steps. "
            "Leave it out, or raise it."
        )
    ranks = len(checkpoint["ranks"]) if checkpoint else folder.read_about().get("ranks", 1)
    if ranks != job.communicator.size and not (change_ranks or job.config.is_same_on_any_ranks):
        raise UsageError(
            f"the run has {ranks} rank(s), but this job has {job.communicator.size}, which makes it another "
            f"experiment. If you want that, add --change-ranks. {how_to_resume(job, ranks)}"
        )
    if checkpoint:
        _check_settings(job, Config.from_stored(checkpoint["config"]))
    elif (
        ((model := _readable_model(job, folder.model)) and model.steps)
        or folder.best_model.exists()
        or any(folder.kept_model(0).parent.glob("*.npz"))
    ):
        raise UsageError(
            f"cannot resume: {folder.path} holds a trained model but no checkpoint, so training would start again "
            "and replace it. Restore checkpoints/ from a copy, or start a new run with --init-from."
        )


def _with_rank_changes(about: dict[str, Any], ranks: int, steps: int) -> dict[str, Any]:
    """run.json's content for a job with this many ranks. A change from after the checkpoint at `steps` is undone."""
    listed = about.pop("rank_changes", [])
    kept = [change for change in listed if change["steps"] < steps]
    before = next((change["before"] for change in listed if change not in kept), about.get("ranks"))
    if steps and before != ranks:
        kept.append({"steps": steps, "before": before, "after": ranks})
    return about | {"ranks": ranks} | ({"rank_changes": kept} if kept else {})


def _readable_model(job: Job, path: Path) -> SavedModel | None:
    try:
        return SavedModel.read(path) if path.is_file() else None
    except DamagedArchive as damage:
        job.warn(f"{damage} It is moved to {path.replace(job.folder.aside(path))}.")
        return None


def _check_settings(job: Job, trained_with: Config) -> None:
    """Finds edits of config.toml, which a comparison of the flags with that file cannot find."""
    found = changes(trained_with, job.config)
    refuse_changes(found, f"Undo that edit of {job.folder.config}, or start a new run with --init-from.")
    if found:
        job.warn(f"this job changes {', '.join(found.values())}, so the resume may not be bit-exact.")


def _protect_work(job: Job, checkpoint: dict[str, Any], reached: Reached) -> None:
    """Keeps what the resumed run would overwrite and might never make again."""
    folder = job.folder
    model, best = _readable_model(job, folder.model), _readable_model(job, folder.best_model)
    if model and model.steps > reached.steps:
        job.warn(
            f"the checkpoint has {reached.steps:,} steps, but {folder.model.name} has {model.steps:,}. "
            f"It is kept as {model.keep(folder)}."
        )
    if best and best.steps > reached.steps:
        if best.score is None:
            best.keep(folder)
        best.write(folder.best_model)  # Its score may have come from a row of eval.csv that is about to be cut.
    if best and best.score is not None:
        checkpoint["best_evaluation"] = best.score
    if len(checkpoint["ranks"]) != job.communicator.size:
        job.say(f"The state of all earlier ranks is kept in {keep_checkpoint(folder, reached.updates)}.")
