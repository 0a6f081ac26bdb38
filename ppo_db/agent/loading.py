"""Builds agents that leave TensorFlow's settings alone, such as the trained agent of a saved model."""

import dataclasses
import os

from ppo_db.agent.agent import Agent
from ppo_db.compute.devices import engine_for
from ppo_db.compute.machine import place
from ppo_db.config.environment import env_spec
from ppo_db.config.redaction import refuse_withheld
from ppo_db.config.run_config import Config
from ppo_db.config.trust import vet
from ppo_db.errors import UsageError
from ppo_db.storage.model import SavedModel
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.spec import EnvSpec


def guest_agent(config: Config, spec: EnvSpec, *, insist: bool = True) -> Agent:
    """Builds an agent in a process that someone else sets up. Without `insist`, a GPU is only a preference."""
    return Agent(config, spec, engine_for(config, spec.observation.has_images, place(), insist=insist))


def agent_of(model: SavedModel) -> Agent:
    config = model.config.model_copy(update={"eager": False})
    refuse_withheld(config.model_dump(include={"network_settings", "bonus_settings"}))
    agent = guest_agent(config, model.spec, insist=False)
    agent.set_state(model.weights)
    agent.set_lifelong_memories(model.memories)
    return agent


def load_agent(source: str | os.PathLike[str], *, trust: bool = False, env: EnvFactory | None = None) -> Agent:
    """Loads the agent of a run folder, or of one model file such as best.npz.

    With `trust`, loading may run the code that someone else's run names. `env` is the env factory that the run
    was trained with. `predict` needs it only if the model does not store the env's spaces.
    """
    model = SavedModel.read_trained(source, needs_policy=False)  # The agent of a search can still score steps.
    vet(model.config, source, trust)
    if env is not None:
        spec = env_spec(model.config, env)
        if spec != model.spec:
            raise UsageError(f"env has other spaces than {model.config.env} had in training. Give the run's own.")
        model = dataclasses.replace(model, spec=spec)
    return agent_of(model)
