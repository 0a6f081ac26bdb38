"""`train`: checks the settings, claims the run folder, starts the envs and hands over to the `Trainer`.

TensorFlow takes seconds to import, so it is imported last, while the env workers start.
"""

import contextlib
import dataclasses
import os
import sys
import time
from pathlib import Path
from typing import Any

from ppo_db.compute.cuda import sign_of_a_gpu
from ppo_db.compute.launcher import connect, find_launcher
from ppo_db.compute.machine import place
from ppo_db.compute.signals import StopSignals
from ppo_db.config.environment import env_factory, plays_bare_games
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError
from ppo_db.jobs.job import Interrupted, Job
from ppo_db.jobs.limits import check_disk, check_memory
from ppo_db.jobs.opening import how_to_resume, open_run
from ppo_db.jobs.request import checked_request
from ppo_db.jobs.terminal import Terminal
from ppo_db.learners.common.survey import InputSurvey, needs_survey
from ppo_db.quiet import import_tensorflow, lower_the_log
from ppo_db.storage.claim import Claim, fresh_path
from ppo_db.storage.folder import RunFolder, State
from ppo_db.storage.trackers import Tracker
from ppo_db.vector_envs import count_workers, open_envs

_SHORT_SURVEY = 1000


@dataclasses.dataclass(frozen=True)
class RunResult:
    """How a call of `train` ended. It also serves as the path of the run folder."""

    folder: Path
    state: State
    steps: int

    interrupted: bool = dataclasses.field(default=False, compare=False, repr=False)
    """Whether Ctrl-C or another signal arrived. If so, a loop over several runs should end."""

    def __fspath__(self) -> str:
        return str(self.folder)


def train(
    out: str | os.PathLike[str] | None = None,
    *,
    config: str | Path | None = None,
    resume: bool = False,
    change_ranks: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> RunResult:
    """Trains into the folder `out`, with the settings of `ppo-db train`.

    Some settings also take Python objects: `env` a function that makes the env, `bonus`, `network` and `wrapper` a
    class, and `callback` a function or a list of functions.

    It raises UsageError for wrong settings, and TrainingFailure if training breaks down. After a signal, `max_time` or
    a callback's `stop`, it saves the run and returns a result whose state is "stopped".
    """
    started = time.monotonic()
    if resume and not out:
        raise UsageError("--resume needs the run's folder. Give it with --out.")
    lower_the_log(keep_errors=bool(sign_of_a_gpu()))
    with contextlib.ExitStack() as stack:
        signals = stack.enter_context(StopSignals())
        resumed = _folder_to_resume(out) if out and resume else None
        resuming = resumed is not None
        request = checked_request(resumed, config, settings)
        resolved, spec = request.config, request.spec

        communicator = connect()
        placement = place(communicator)
        envs = resolved.envs_per_rank(communicator.size)
        workers = count_workers(resolved, spec, envs, placement.cpus)
        communicator.agree(lambda: check_memory(resolved, spec, envs, workers, placement))
        folder = RunFolder(communicator.broadcast(out or fresh_path(resolved)))
        communicator.agree(lambda: check_disk(resolved, spec, communicator.size, folder, change_ranks), root_only=True)
        claim = communicator.agree(lambda: Claim(folder, resume=resuming), root_only=True)
        if claim:
            stack.callback(claim.release)

        terminal = Terminal(resolved.num_timesteps, silent=quiet or not communicator.is_root)
        signals.acknowledges = not quiet and communicator.is_root
        job = Job(resolved, spec, request.factory, folder, communicator, placement, signals, terminal, started)
        job.callbacks = request.callbacks
        job.demos_summary, job.route_summary = request.demos_summary, request.route_summary
        # On a live run, the ranks may have found different episodes under a name such as `best`.
        if start := communicator.broadcast(request.start):
            job.start, job.factory = start, env_factory(resolved, start=start.snapshot)
        try:
            checkpoint = communicator.agree(
                lambda: open_run(job, resuming, request.demos_fingerprint, change_ranks), root_only=True
            )
            for warning in request.warnings:
                job.warn(warning)
            _run(job, checkpoint, envs, workers)
        except UsageError:
            communicator.share(None)  # Waits until no rank is writing any more.
            if claim:
                claim.undo()
            raise
        return RunResult(folder.path, job.status.state, job.status.steps, any(communicator.share(signals.received)))


def _folder_to_resume(out: str | os.PathLike[str]) -> RunFolder | None:
    """None if `out` holds no run yet, in which case --resume starts one."""
    folder = RunFolder(out)
    folder.require_whole_if_begun()
    return folder if folder.holds_run() else None


def _surveys_here(config: Config, envs: int, workers: int) -> bool:
    """Whether this process plays the survey, which is the random play that measures the input scaling.

    A second process pays only if the survey is long, or if TensorFlow has yet to load in the meantime.
    """
    is_short = config.scaling_steps <= _SHORT_SURVEY
    return is_short and "tensorflow" in sys.modules and envs > 1 and not workers  # One more env can open here.


def _run(job: Job, checkpoint: dict[str, Any] | None, count: int, workers: int) -> None:
    config, communicator = job.config, job.communicator
    with job.supervised(), contextlib.ExitStack() as stack:
        job.say(f"Logging to {job.folder.path}")
        if (launcher := find_launcher()) and job.placement.idle_cpus:
            job.warn(
                f"the launcher bound this rank to {job.placement.cpus} CPU(s) and left {job.placement.idle_cpus} "
                f"idle. {launcher.unbinding}"
            )
        # `as_seen` leaves a bare game's spec alone, so no ROM need be loaded to learn it again.
        spec = job.spec if plays_bare_games(config) else None
        survey = None
        if (
            communicator.is_root
            and checkpoint is None
            and needs_survey(config)
            and not _surveys_here(config, count, workers)
        ):
            survey = InputSurvey(config, job.factory, spec)
            stack.callback(survey.stop)
        envs = open_envs(config, job.factory, count, workers, job.watchdog.progress, spec)
        stack.enter_context(envs)

        import_tensorflow()
        from ppo_db.compute.devices import set_up
        from ppo_db.compute.op_errors import explaining_op_errors
        from ppo_db.jobs.trainer import Trainer

        engine = communicator.agree(lambda: set_up(config, job.spec.observation.has_images, job.placement))
        stack.enter_context(engine.placed())
        stack.enter_context(explaining_op_errors(engine))
        try:
            is_new = communicator.broadcast(checkpoint is None)
            trainer = Trainer(job, envs, engine, is_new=is_new)
            if is_new:
                trainer.begin(survey)
            else:
                trainer.restore(checkpoint)
        except Interrupted as reason:
            job.conclude("stopped", f"Stopped by {reason} during start-up. {how_to_resume(job, communicator.size)}")
            return
        if checkpoint:
            checkpoint.clear()  # Frees a copy of every weight.
        job.signals.acknowledges = False  # From here on, the job stops within seconds of a Ctrl-C anyway.
        if config.track != "none" and job.records:
            job.tracker = Tracker(config, job.folder, job.records.earlier_rows(), job.warn)
        trainer.run()
