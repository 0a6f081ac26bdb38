"""The training loop, which is the same for every algorithm: update, evaluate, log and save, until the run ends.

When a job is asked to stop, it finishes a quick update and saves that. It does not wait for a slow one: it abandons
the update, and saves the snapshot that it took just before.
"""

import contextlib
import math
import pkgutil
import time
from collections.abc import Callable
from statistics import fmean, pstdev

from ppo_db.agent import Agent
from ppo_db.compute.devices import describe_device, profiling
from ppo_db.compute.engine import Engine
from ppo_db.config.plug_ins import is_plug_in
from ppo_db.config.sizes import ENDLESS_AFTER
from ppo_db.evaluation import evaluate
from ppo_db.jobs import checkpointing
from ppo_db.jobs.banner import banner
from ppo_db.jobs.callbacks import Update, call_back
from ppo_db.jobs.job import Interrupted, Job
from ppo_db.jobs.keeping import EpisodeKeeper
from ppo_db.jobs.opening import how_to_resume
from ppo_db.jobs.probing import require_info_keys
from ppo_db.jobs.terminal import update_line
from ppo_db.learners.base import Columns, Learner, State
from ppo_db.learners.common.survey import InputSurvey
from ppo_db.plugin_checks import check_agent_bonus, check_agent_network
from ppo_db.storage.model import SavedModel, replaces_best
from ppo_db.storage.saved_rollouts import CopiedRollout, rollout_content, save_rollout
from ppo_db.version import versions
from ppo_db_envs import VecEnv

SHARE_FOR_CHECKPOINTS = 0.01
"""Checkpoints come as often as this share of the run's time allows."""
MOST_SECONDS_BETWEEN_CHECKPOINTS = 600
QUICK_UPDATE_SECONDS = 3.0
"""An update that takes longer than this counts as slow."""
_EVALUATION_STEPS_BETWEEN_REPORTS = 16


class Trainer:
    """Trains a run for one job. Call `begin` for a new run or `restore` for a resumed one, and then `run`."""

    def __init__(self, job: Job, envs: VecEnv, engine: Engine, *, is_new: bool) -> None:
        self._job = job
        self._config = config = job.config
        self._communicator = job.communicator
        self._envs = envs
        self._agent = job.communicator.agree(lambda: Agent(config, job.spec, engine))
        if is_new:
            self._check_plug_ins()
        learner_class = pkgutil.resolve_name(config.algorithm.learner)
        self._learner: Learner = learner_class.build(self._agent, envs, job.communicator, self._progress)
        self._totals = checkpointing.RunTotals(describe_device() | {"precision": engine.dtype.name} | versions())
        self._records = job.records
        self._may_abandon = True
        """Whether a request to stop interrupts the current update."""
        self._fallback: checkpointing.Snapshot | None = None
        """The state before the current update, to save if that is abandoned. None if a checkpoint already holds it."""
        self._callback_stops = False
        self._saved_update, self._next_save_at, self._next_map_at = -1, 0.0, 0.0
        self._keeper = EpisodeKeeper(job.folder, envs, job.communicator) if job.spec.is_atari else None
        for line in banner(job, self._learner, self._totals.conditions):
            job.say(line)

    def begin(self, survey: InputSurvey | None) -> None:
        if parent := self._config.init_from:
            described = self._communicator.agree(lambda: SavedModel.read(parent).describe(parent), root_only=True)
            self._job.say(f"Starting from another run: {self._communicator.broadcast(described)}")
        self._learner.start(survey)
        self._save()

    def restore(self, checkpoint: State | None) -> None:
        """Continues from a checkpoint. Only rank 0 has read it, so the other ranks pass None."""
        checkpointing.restore(self._job, self._learner, self._totals, checkpoint)
        self._saved_update = self._learner.updates
        if self._communicator.is_root and not self._job.folder.model.exists():
            self._model().write(self._job.folder.model)

    def run(self) -> None:
        job, learner = self._job, self._learner
        job.deadline = job.started + (self._config.max_time or math.inf)
        job.begin_training(learner.updates, learner.steps)
        try:
            self._train()
        except Interrupted as reason:
            self._save_unless_saved()
            advice = how_to_resume(job, self._communicator.size)
            job.conclude("stopped", f"Stopped by {reason}, and saved update {self._saved_update}. {advice}")
        else:
            self._save_unless_saved()
            job.conclude("finished", f"Finished at {learner.steps:,} steps. The run is in {job.folder.path}")

    def _check_plug_ins(self) -> None:
        """Tests the user's own bonus and network against the contract in docs/plugins.md."""
        agent, config, factory, agree = self._agent, self._config, self._job.factory, self._communicator.agree
        if is_plug_in(config.bonus) and agent.bonus is not None:
            agree(lambda: require_info_keys(config, factory, agent.info_keys))
            agree(lambda: check_agent_bonus(agent, factory))
        elif is_plug_in(config.bonus) and not agent.parts[0].remembers:  # A team's parts have no env of their own.
            agree(lambda: check_agent_bonus(agent.parts[0], factory))
        if is_plug_in(config.network):
            agree(lambda: check_agent_network((agent.parts or [agent])[0]))

    def _train(self) -> None:
        job = self._job
        updates_of_job, last_seconds = 0, 0.0
        while not self._finished():
            if reason := "the callback" if self._callback_stops else job.stop_reason(seconds_needed=last_seconds):
                raise Interrupted(reason)
            is_slow = updates_of_job == 0 or last_seconds > QUICK_UPDATE_SECONDS
            self._may_abandon = is_slow or self._is_evaluated(updates_ahead=1)
            if self._may_abandon and self._saved_update != self._learner.updates:
                self._fallback = checkpointing.take_snapshot(job, self._learner, self._totals)
            last_seconds = self._update(profile=self._is_profiled(updates_of_job))
            self._fallback = None
            updates_of_job += 1
            if self._checkpoint_is_due():
                self._save()
            elif self._config.coverage_key and self._communicator.is_root and time.monotonic() >= self._next_map_at:
                self._update_map()
            # Start-up is over and every graph is traced, so the user's timeout applies from here on.
            job.watchdog.starting, self._envs.timeout = False, self._config.timeout

    def _update(self, profile: bool) -> float:
        """Makes one update, with its evaluation and logging. Returns the seconds that it took on rank 0."""
        job, config, learner = self._job, self._config, self._learner
        started, steps_before = time.perf_counter(), learner.steps
        with profiling(job.folder.profile) if profile else contextlib.nullcontext():
            row = learner.step()
        if self._keeper and learner.latest:
            self._keeper.add(learner.latest.trajectory, learner.episodes.discoveries, steps_before, self._finished())
        elif self._keeper:
            self._keeper.add_screenshots()
        learner.write_results(job.folder)
        seconds = time.perf_counter() - started
        self._totals.seconds += seconds
        speed = {"tps": (learner.steps - steps_before) / seconds, "ups": 1 / seconds}
        row |= speed | {"total_secs": self._totals.seconds, "rank": 0}
        if self._is_evaluated():
            self._communicator.on_root(lambda keep_up: self._evaluate(row, keep_up), lambda: self._progress("evaluate"))
        played = learner.latest and rollout_content(job.spec, *learner.latest, learner.steps)
        self._report(self._call_back(row, played) if job.callbacks else row)
        if config.save_rollouts and learner.updates % config.save_rollouts == 0 and played:
            save_rollout(job.folder.rollout(learner.updates, self._communicator.rank), played)
        is_kept = config.save_period and learner.steps // config.save_freq > steps_before // config.save_freq
        if is_kept and self._communicator.is_root:
            self._model().keep(job.folder)
        return self._communicator.broadcast(time.perf_counter() - started)

    def _call_back(self, row: Columns, played: State | None) -> Columns:
        job, rank = self._job, self._communicator.rank
        job.watchdog.progress("callback")
        rollout = CopiedRollout(played, self._learner.updates, rank) if played else None
        update = Update(row, rollout, self._agent, job.folder.path, rank)
        row = call_back(job.callbacks, update)
        self._callback_stops = any(self._communicator.share(update.is_last))
        return row

    def _progress(self, phase: str) -> None:
        """The learner calls this every few seconds, with the name of its current phase."""
        if self._may_abandon:
            self._job.poll(phase)
        else:
            self._job.watchdog.progress(phase)

    def _finished(self) -> bool:
        return self._has_all_steps() or 0 < self._config.max_episodes <= self._learner.episodes.count

    def _has_all_steps(self, updates_ahead: int = 0) -> bool:
        return self._learner.steps + updates_ahead * self._learner.steps_per_update >= self._config.num_timesteps

    def _is_evaluated(self, updates_ahead: int = 0) -> bool:
        """A run on a route plays few whole games, so it always ends with an evaluation."""
        config = self._config
        is_due = config.eval_every > 0 and (self._learner.updates + updates_ahead) % config.eval_every == 0
        return is_due or (bool(config.route) and self._has_all_steps(updates_ahead))

    def _is_profiled(self, updates_of_job: int) -> bool:
        """--profile traces the job's second update, whose graphs are ready, or the first if there is no second."""
        if not (self._config.profile and self._communicator.is_root):
            return False
        return updates_of_job == 1 or (updates_of_job == 0 and self._has_all_steps(updates_ahead=1))

    def _checkpoint_is_due(self) -> bool:
        if self._config.checkpoint_every:
            return self._learner.updates % self._config.checkpoint_every == 0
        return self._communicator.broadcast(time.monotonic() >= self._next_save_at)

    def _report(self, row: Columns) -> None:
        job = self._job
        if self._records:
            self._records.add_update(row, self._learner.episodes.latest, self._totals.seconds)
        if job.tracker:
            job.tracker.add(row)
        job.log(update_line(row, self._config.num_timesteps))
        job.terminal.show_update(row)
        job.status.update, job.status.steps = self._learner.updates, self._learner.steps

    def _evaluate(self, row: Columns, keep_up: Callable[[], None]) -> None:
        def on_step(step: int) -> None:
            if step % _EVALUATION_STEPS_BETWEEN_REPORTS == 1:
                keep_up()

        config, learner, totals = self._config, self._learner, self._totals
        if config.route:  # Its hundred games take minutes.
            self._job.say(f"Evaluating the policy in {config.eval_episodes:,} whole games.")
        played = evaluate(
            self._agent,
            config.eval_episodes,
            seed=config.seed,
            greedy=config.algorithm.is_judged_greedily,
            env=self._job.factory,
            on_step=on_step,
        )
        row |= learner.note_evaluation(played)
        scores = [episode.score for episode in played]
        if replaces_best(fmean(scores), totals.best_evaluation, self._job.spec):
            totals.best_evaluation = fmean(scores)
            self._model(totals.best_evaluation).write(self._job.folder.best_model)
        figures = {"score": fmean(scores), "score_std": pstdev(scores), "episodes": len(scores)}
        if self._records:
            self._records.add_evaluation({"n_updates": learner.updates, "tcount": learner.steps, **figures})
        limit = config.max_episode_steps or ENDLESS_AFTER  # An env's own limit is part of its task, and no news.
        cut = sum(episode.cut and episode.length >= limit for episode in played)
        remark = f", with {cut} episode(s) cut at {limit:,} steps" if cut else ""
        self._job.say(f"update {learner.updates}  evaluation score {fmean(scores):.2f}{remark}")

    def _save_unless_saved(self) -> None:
        if self._saved_update != self._job.status.update:
            self._save()

    def _save(self) -> None:
        """Saves the last finished update."""
        job, started = self._job, time.monotonic()
        job.watchdog.progress("checkpoint")
        if self._records:
            self._records.sync()
        snapshot = self._fallback or checkpointing.take_snapshot(job, self._learner, self._totals)
        checkpointing.save(job, self._learner, snapshot)
        ended = time.monotonic()
        pause = min((ended - started) / SHARE_FOR_CHECKPOINTS, MOST_SECONDS_BETWEEN_CHECKPOINTS)
        self._saved_update, self._next_save_at = job.status.update, ended + pause

    def _update_map(self) -> None:
        """Keeps the map of a live run fresh. It is much quicker to write than a checkpoint."""
        started = time.monotonic()
        checkpointing.write_visits(self._job, self._learner.episodes.visits.get_state(), self._learner.steps)
        self._next_map_at = started + (time.monotonic() - started) / SHARE_FOR_CHECKPOINTS

    def _model(self, score: float | None = None) -> SavedModel:
        weights, memories = self._agent.get_state(), self._agent.get_lifelong_memories()
        return SavedModel(self._config, self._job.spec, self._learner.steps, weights, memories, score)
