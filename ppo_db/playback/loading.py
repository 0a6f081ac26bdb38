"""Loads a saved agent for a command. TensorFlow is slow to import, so only the last step, `make_agent`, needs it."""

import os
import sys
from typing import TYPE_CHECKING

from ppo_db.analysis.text import printable
from ppo_db.compute.machine import place
from ppo_db.config.environment import env_spec, with_step_limit
from ppo_db.config.protocols import changes_for_play, protocol_settings
from ppo_db.config.run_config import Config
from ppo_db.config.trust import vet
from ppo_db.config.variants import variant_switches
from ppo_db.errors import UsageError
from ppo_db.quiet import import_tensorflow
from ppo_db.storage.model import SavedModel
from ppo_db_envs.spec import EnvSpec

if TYPE_CHECKING:
    from ppo_db.agent import Agent


def read_model(source: str | os.PathLike[str], trust: bool) -> SavedModel:
    """Reads a model. Without `trust`, it refuses one whose settings name code that the user has not chosen."""
    model = SavedModel.read_trained(source)
    vet(model.config, source, trust)
    announce(model, source)
    return model


def announce(model: SavedModel, source: str | os.PathLike[str]) -> None:
    if not model.config.algorithm.searches:  # A search plays its routes, whichever model was read.
        print(f"Note: {printable(model.describe(source))}", file=sys.stderr)


def config_to_play(
    model: SavedModel, variant: str | None = None, protocol: str | None = None, max_steps: int | None = None
) -> Config:
    """Returns the settings of the env to play on. They are the model's own, apart from what the arguments change."""
    config = model.config
    if config.env_kind == "factory":
        raise UsageError(
            f"this run's env, {config.env}, came from a Python function, which a command cannot find. "
            "In Python, call ppo_db.evaluate(ppo_db.load_agent(folder), env=function)."
        )
    switches = {} if variant is None else variant_switches(variant)
    rules = protocol_settings(protocol or "")
    if config.env_kind != "atari" and (rules or any(switches.values())):
        kind = "protocol" if rules else "variant"
        raise UsageError(f"only Atari games have {kind}s, and {config.env} is not one. Leave --{kind} out.")
    unchanged_spec(model)
    return with_step_limit(config.model_copy(update=changes_for_play(dict(config), rules, switches)), max_steps)


def unchanged_spec(model: SavedModel) -> EnvSpec:
    """Asks the model's env for its spaces, and refuses an env whose spaces have changed since training."""
    spec = env_spec(model.config)
    if spec != model.spec:
        raise UsageError(f"{model.config.env} no longer has the spaces that it had in training. Install that version.")
    return spec


def make_agent(model: SavedModel) -> "Agent":
    import_tensorflow()
    from ppo_db.agent import agent_of
    from ppo_db.compute.devices import set_up

    set_up(model.config, model.spec.observation.has_images, place(), insist=False)
    return agent_of(model)


def model_for_replay(run: str, played: Config, trust: bool) -> SavedModel | None:
    """Reads the run's latest model, even an untrained one, if its bonus can score a replay in the env `played`."""
    model = SavedModel.read(run)
    if model.config.bonus == "none":
        return None
    if model.config.wrapper != played.wrapper:
        print("Note: the video shows the game without its wrappers, and so without the bonus.", file=sys.stderr)
        return None
    vet(model.config, run, trust)
    announce(model, run)
    return model
