"""Brings a new agent and its envs to the point from which the first update starts."""

from collections.abc import Callable

import numpy as np

from ppo_db.agent import Agent
from ppo_db.runtime.seeds import env_seeds, generator
from ppo_db.runtime.watchdog import START_UP_SECONDS
from ppo_db.training.fine_tuning import inherit, read_parent
from ppo_db.training.job import Job
from ppo_db_envs import VecEnv
from ppo_db_envs.process import WorkerProcess
from ppo_db_envs.survey import random_actions
from ppo_db_rollouts import Moments

_SECONDS_PER_SURVEY_STEP = 0.1


def reset_envs(job: Job, envs: VecEnv, purpose: str = "envs") -> None:
    envs.reset(env_seeds(job.config.seed, purpose, envs.num_envs, job.communicator.rank * envs.num_envs))


def prepare(job: Job, agent: Agent, envs: VecEnv, survey: WorkerProcess | None) -> None:
    config, communicator = job.config, job.communicator
    if config.init_from:
        agent.set_state(communicator.agree(lambda: inherit(read_parent(config, job.spec), config, agent.get_state())))
    job.on_root(lambda keep_up: _scale_inputs(job, agent, survey, keep_up), lambda: job.poll("input scaling"))
    if communicator.size > 1:
        agent.set_state(communicator.broadcast(agent.get_state()))
    _warm_up(job, agent, envs)
    reset_envs(job, envs)


def _scale_inputs(job: Job, agent: Agent, survey: WorkerProcess | None, keep_up: Callable[[], None]) -> None:
    if survey is None:
        return
    steps = job.config.scaling_steps
    mean, variance = survey.receive(START_UP_SECONDS + steps * _SECONDS_PER_SURVEY_STEP, keep_up)
    survey.stop()
    if job.config.input_scaling == "fixed":
        agent.scaling.fix(mean, np.sqrt(variance).mean() or 1.0)  # Nothing may have moved.
    else:
        agent.scaling.update(Moments(mean, variance, steps + 1))


def _warm_up(job: Job, agent: Agent, envs: VecEnv) -> None:
    """Shows random play to a bonus that keeps statistics of its frames."""
    if agent.bonus is None or not agent.bonus.warmup_steps:
        return
    reset_envs(job, envs, "warm-up envs")
    rng = generator(job.config.seed, "warm-up actions", job.communicator.rank)
    channels = job.spec.observation.frame.shape[-1]

    def one_step() -> Moments:
        job.poll("warm-up")
        step = envs.step(random_actions(job.spec.action, rng, (envs.num_envs,)))
        return Moments.of(step.observations[..., -channels:])

    agent.bonus.observe(job.communicator.pool(Moments.pool(one_step() for _ in range(agent.bonus.warmup_steps))))
