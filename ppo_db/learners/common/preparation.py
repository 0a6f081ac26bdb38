"""Prepares a new agent and its envs for the first update."""

from collections.abc import Callable

import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import env_seeds, generator
from ppo_db.config.run_config import Config
from ppo_db.learners.common.fine_tuning import inherit, inherited_memories, read_parent
from ppo_db.learners.common.survey import InputSurvey, needs_survey, survey_here
from ppo_db_envs import VecEnv
from ppo_db_envs.survey import random_choice, random_noise
from ppo_db_rollouts import Moments


def reset_envs(config: Config, envs: VecEnv, communicator: Communicator, purpose: str = "envs") -> None:
    envs.reset(env_seeds(config.seed, purpose, envs.num_envs, communicator.rank * envs.num_envs))


def prepare(
    agent: Agent,
    envs: VecEnv,
    communicator: Communicator,
    progress: Callable[[str], None],
    survey: InputSurvey | None = None,
) -> None:
    """Applies `init_from`, fits the input scaling and warms the bonus up. It keeps a caller's scaling and seeds."""
    config = agent.config
    if config.init_from:
        parent = communicator.agree(lambda: read_parent(config, agent.spec))
        agent.set_state(communicator.agree(lambda: inherit(parent, config, agent.get_state())))
        agent.set_lifelong_memories(inherited_memories(parent, config))

    def scale_inputs(while_waiting: Callable[[], None]) -> None:
        if needs_survey(config) and not agent.scaling.is_fitted:
            fit_scaling(agent, survey.result(while_waiting) if survey else survey_here(config, envs.factory))

    seeds_of_caller = envs.seeds
    warms_up = bool(agent.bonus and agent.bonus.warmup_steps)
    communicator.on_root(scale_inputs, lambda: progress("input scaling"))
    if communicator.size > 1:
        agent.set_state(communicator.broadcast(agent.get_state()))

    if warms_up:
        _warm_up(agent, envs, communicator, progress)
    if warms_up and seeds_of_caller is not None:
        envs.reset(seeds_of_caller)
    elif warms_up or envs.seeds is None:
        reset_envs(config, envs, communicator)
    agent.is_new = False


def fit_scaling(agent: Agent, seen: Moments) -> None:
    if agent.config.input_scaling == "fixed":
        agent.scaling.fix(seen.mean, np.sqrt(seen.variance).mean() or 1.0)  # Observations may be constant.
    else:
        agent.scaling.update(seen)


def _warm_up(agent: Agent, envs: VecEnv, communicator: Communicator, progress: Callable[[str], None]) -> None:
    """Shows random play to a bonus that keeps statistics of its frames."""
    assert agent.bonus is not None
    reset_envs(agent.config, envs, communicator, "warm-up envs")
    rng = generator(agent.config.seed, "warm-up actions", communicator.rank)
    channels = agent.spec.observation.frame.shape[-1]

    def one_step() -> Moments:
        progress("warm-up")
        noise = random_noise(agent.spec.action, rng, (envs.num_envs,))
        step = envs.step(random_choice(agent.spec.action, envs.observations, noise))
        return Moments.of(step.observations[..., -channels:])

    agent.bonus.observe(communicator.pool(Moments.pool(one_step() for _ in range(agent.bonus.warmup_steps))))
