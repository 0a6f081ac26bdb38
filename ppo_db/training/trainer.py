"""The training loop: update, log, evaluate, save, until the run is finished or must stop."""

import contextlib
import math
import shlex
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.config.bonus_settings import BUILT_IN
from ppo_db.contract import check_agent_bonus
from ppo_db.errors import TrainingFailure
from ppo_db.evaluation import evaluate
from ppo_db.learning.optimizer import STEPS_BETWEEN_REPORTS, Columns, PpoOptimizer
from ppo_db.runs.checkpoints import save_checkpoint
from ppo_db.runs.model import SavedModel
from ppo_db.runs.records import Records
from ppo_db.runtime.devices import describe_device, set_up
from ppo_db.training.banner import banner
from ppo_db.training.job import Interrupted, Job
from ppo_db.training.provenance import versions
from ppo_db.training.start import prepare, reset_envs
from ppo_db.training.terminal import update_line
from ppo_db_envs import VecEnv
from ppo_db_envs.process import WorkerProcess
from ppo_db_rollouts import Rollout

CHECKPOINT_SECONDS = 600
QUICK_UPDATE_SECONDS = 3.0
"""A job that is asked to stop finishes an update this short. A longer one it abandons, and saves a snapshot."""


class Snapshot(NamedTuple):
    """The state between two updates."""

    common: dict[str, Any]  # Kept by rank 0 only.
    own: dict[str, Any]


class Trainer:
    def __init__(self, job: Job, envs: VecEnv) -> None:
        self._job = job
        self._config = config = job.config
        self._communicator = job.communicator
        self._envs = envs
        engine = set_up(config, job.spec.observation.has_images, job.placement)
        self._agent = job.communicator.agree(lambda: Agent(config, job.spec, engine))
        if config.bonus not in (*BUILT_IN, "none"):
            job.communicator.agree(lambda: check_agent_bonus(self._agent))
        bootstrap = config.bootstrap_timeouts and config.use_news
        self._rollout = Rollout(envs, self._agent.actor, config.rollout_steps, bootstrap_timeouts=bootstrap)
        self._optimizer = PpoOptimizer(self._agent, self._rollout, job.communicator, self._progress)
        self._conditions = describe_device() | {"precision": engine.dtype.name} | versions()
        self._records: Records | None = None
        self._seconds = 0.0
        self._best_evaluation: float | None = None
        self._snapshot: Snapshot | None = None
        self._saved_update, self._saved_at = -1, time.monotonic()
        for line in banner(job, envs.num_envs, self._conditions):
            job.say(line)

    def begin(self, survey: WorkerProcess | None) -> None:
        prepare(self._job, self._agent, self._envs, survey)
        self._open_records()
        self._save(self._take_snapshot())

    def restore(self, checkpoint: dict[str, Any] | None) -> None:
        """Takes the checkpoint that rank 0 has read."""
        job, communicator = self._job, self._communicator
        parts = checkpoint.pop("ranks") if checkpoint else []
        ranks, common = communicator.broadcast((len(parts), checkpoint or {}))
        own = communicator.scatter([parts[rank % ranks] for rank in range(communicator.size)] if parts else None)
        self._optimizer.set_state(common["optimizer"])
        self._optimizer.rewards.set_state(own["rewards"])
        self._seconds, self._best_evaluation = common["seconds"], common["best_evaluation"]
        self._saved_update = self._optimizer.updates
        job.say(f"Resuming after update {self._optimizer.updates}, at {self._optimizer.steps:,} steps.")

        if ranks != communicator.size:
            reset_envs(job, self._envs, f"envs after update {self._optimizer.updates}")
            job.warn(
                f"the run had {ranks} rank(s) and now has {communicator.size}: episodes restart, so it is not exact."
            )
        elif restarted := sum(communicator.share(len(self._rollout.set_state(own["rollout"])))):
            job.warn(
                f"the state of {restarted} env(s) could not be restored: their episodes restart, so it is not exact."
            )
        for name, before in common["conditions"].items():
            if (now := self._conditions.get(name, before)) != before:
                job.warn(f"{name} changed from {before} to {now}, so the resume may not be bit-exact.")
        self._open_records()

    def run(self) -> None:
        job, optimizer = self._job, self._optimizer
        job.deadline = job.started + (self._config.max_time or math.inf)
        job.status.state, job.status.update, job.status.steps = "running", optimizer.updates, optimizer.steps
        job.terminal.start_bar(optimizer.steps)
        first_update, seconds = optimizer.updates, math.inf
        try:
            while not self._finished():
                if reason := job.stop_reason(seconds if math.isfinite(seconds) else 0.0):
                    self._snapshot = None
                    raise Interrupted(reason)
                self._snapshot = None  # Frees the old one first.
                self._snapshot = self._take_snapshot() if seconds > QUICK_UPDATE_SECONDS else None
                seconds = self._update(profile=self._config.profile and self._is_profiled(first_update))
                # Every graph has now been traced.
                job.watchdog.starting, self._envs.timeout = False, self._config.timeout
        except Interrupted as reason:
            self._stop(str(reason))
            return
        self._save_unless_saved(self._take_snapshot)
        job.conclude("finished", f"Finished at {optimizer.steps:,} steps. The run is in {job.folder.path}")

    def _update(self, profile: bool) -> float:
        """Returns how long it took on rank 0."""
        job, config, optimizer = self._job, self._config, self._optimizer
        started, steps_before = time.perf_counter(), optimizer.steps
        with tf.profiler.experimental.Profile(str(job.folder.profile)) if profile else contextlib.nullcontext():
            row = optimizer.step()
        seconds = time.perf_counter() - started
        self._seconds += seconds
        speed = {"tps": (optimizer.steps - steps_before) / seconds, "ups": 1 / seconds}
        row |= speed | {"total_secs": self._seconds, "rank": 0}
        if config.eval_every and optimizer.updates % config.eval_every == 0:
            job.on_root(self._evaluate, lambda: self._progress("evaluate"))
        self._report(row)

        if config.save_period and optimizer.steps // config.save_freq > steps_before // config.save_freq:
            self._write_model(job.folder.kept_model(optimizer.steps))
        overdue = time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
        seconds, overdue = self._communicator.broadcast((time.perf_counter() - started, overdue))
        if optimizer.updates % config.checkpoint_every == 0 if config.checkpoint_every else overdue:
            self._save(self._take_snapshot())
        return seconds

    def _progress(self, phase: str) -> None:
        if self._snapshot is None:
            self._job.watchdog.progress(phase)
        else:
            self._job.poll(phase)

    def _finished(self) -> bool:
        config, optimizer = self._config, self._optimizer
        return optimizer.steps >= config.num_timesteps or 0 < config.max_episodes <= optimizer.episodes.count

    def _is_profiled(self, first_update: int) -> bool:
        """The job's second update, whose graphs are ready, unless there will be only one."""
        steps_per_update = self._envs.num_envs * self._communicator.size * self._config.rollout_steps
        done, is_last = self._optimizer.updates - first_update, self._optimizer.steps + steps_per_update
        return self._communicator.is_root and (done == 1 or (done == 0 and is_last >= self._config.num_timesteps))

    def _report(self, row: Columns) -> None:
        job = self._job
        if self._records:
            self._records.add_update(row, self._optimizer.episodes.latest, self._seconds)
        job.log(update_line(row, self._config.num_timesteps))
        job.terminal.show_update(row)
        job.status.update, job.status.steps = self._optimizer.updates, self._optimizer.steps

    def _evaluate(self, keep_up: Callable[[], None]) -> None:
        def on_step(step: int) -> None:
            if step % STEPS_BETWEEN_REPORTS == 1:
                keep_up()

        config, optimizer = self._config, self._optimizer
        played = evaluate(self._agent, config.eval_episodes, seed=config.seed, env=self._job.factory, on_step=on_step)
        scores = [episode.score for episode in played]
        if self._best_evaluation is None or fmean(scores) > self._best_evaluation:
            self._best_evaluation = fmean(scores)
            self._write_model(self._job.folder.best_model)
        figures = {"score": fmean(scores), "score_std": pstdev(scores), "episodes": len(scores)}
        if self._records:
            self._records.add_evaluation({"n_updates": optimizer.updates, "tcount": optimizer.steps, **figures})
        self._job.say(f"update {optimizer.updates}  evaluation score {fmean(scores):.2f}")

    def _stop(self, reason: str) -> None:
        snapshot = self._snapshot or self._take_snapshot()
        self._save_unless_saved(lambda: snapshot)
        self._job.conclude(
            "stopped",
            f"Stopped by {reason}, and saved update {self._saved_update}. "
            f"Continue with: ppo-db train --out {shlex.quote(str(self._job.folder.path))} --resume",
        )

    def _open_records(self) -> None:
        if self._communicator.is_root:
            self._records = Records(self._job.folder, self._config.env, self._optimizer.steps)

    def _take_snapshot(self) -> Snapshot:
        common = {
            "seconds": self._seconds,
            "best_evaluation": self._best_evaluation,
            "conditions": self._conditions,
        }
        own = {"rollout": self._rollout.get_state(), "rewards": self._optimizer.rewards.get_state()}
        return Snapshot(common | {"optimizer": self._optimizer.get_state()} if self._records else {}, own)

    def _save_unless_saved(self, snapshot: Callable[[], Snapshot]) -> None:
        if self._saved_update != self._job.status.update:
            self._save(snapshot())

    def _save(self, snapshot: Snapshot) -> None:
        job = self._job
        job.watchdog.progress("checkpoint")
        ranks = self._communicator.gather(snapshot.own)
        if self._records:
            state = snapshot.common["optimizer"]
            for name, weight in state["agent"].items():
                if not np.isfinite(weight).all():
                    raise TrainingFailure(f"the numbers broke down: the weight {name} holds NaN or infinity")
            self._records.sync()
            SavedModel(self._config, job.spec, state["steps"], state["agent"]).write(job.folder.model)
            save_checkpoint(job.folder, state["updates"], snapshot.common | {"ranks": ranks})
        self._communicator.share(None)  # No rank exits before the checkpoint is safe.
        self._saved_update, self._saved_at = job.status.update, time.monotonic()

    def _write_model(self, path: Path) -> None:
        if self._communicator.is_root:
            SavedModel(self._config, self._job.spec, self._optimizer.steps, self._agent.get_state()).write(path)
