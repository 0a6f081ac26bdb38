"""Rebuilds a trained agent from a saved model."""

import dataclasses
import os

from ppo_db.agent.agent import Agent
from ppo_db.compute.devices import set_up
from ppo_db.compute.machine import place
from ppo_db.config.environment import env_spec
from ppo_db.errors import UsageError
from ppo_db.storage.model import SavedModel
from ppo_db.storage.trust import vet_modules
from ppo_db_envs.adapter import EnvFactory


def agent_of(model: SavedModel) -> Agent:
    config = model.config.model_copy(update={"eager": False})
    agent = Agent(config, model.spec, set_up(config, model.spec.observation.has_images, place(), insist=False))
    agent.set_state(model.weights)
    agent.set_lifelong_memories(model.memories)
    return agent


def load_agent(source: str | os.PathLike[str], *, trust: bool = False, env: EnvFactory | None = None) -> Agent:
    """Loads the agent of a run folder, or of one model file such as best.npz.

    With `trust`, loading may import code that lies inside that folder. `env` is the env factory that the run was
    trained with. `predict` needs it only if the model does not store the env's spaces.
    """
    model = SavedModel.read_trained(source)
    vet_modules(model.config.stored(), source, trust=trust)
    if env is not None:
        spec = env_spec(model.config, env)
        if spec != model.spec:
            raise UsageError(f"env has other spaces than {model.config.env} had in training. Give the run's own.")
        model = dataclasses.replace(model, spec=spec)
    return agent_of(model)
