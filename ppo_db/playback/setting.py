"""The env on which a saved agent is to play. It is checked before TensorFlow loads."""

from typing import NamedTuple

from ppo_db.config.environment import env_spec
from ppo_db.config.run_config import Config
from ppo_db.config.variants import variant_switches
from ppo_db.errors import UsageError
from ppo_db.storage.model import SavedModel
from ppo_db.storage.trust import vet_modules


class Setting(NamedTuple):
    model: SavedModel
    config: Config  # The model's, with the variant that was asked for.


def read_setting(source: str, variant: str | None, trust: bool = False) -> Setting:
    model = SavedModel.read(source)
    config = model.config
    vet_modules(config.stored(), source, trust=trust)
    if config.env_kind == "factory":
        raise UsageError(
            f"this run's env, {config.env}, came from a Python function, which a command cannot find. "
            "In Python, call ppo_db.evaluate(ppo_db.load_agent(folder), env=function)."
        )
    if variant is not None:
        config = config.model_copy(update=variant_switches(variant))
        if config.env_kind != "atari" and variant != "clean":
            raise UsageError(f"only Atari games have variants, and {config.env} is none. Leave --variant out.")
    if env_spec(config) != model.spec:
        raise UsageError(f"{config.env} no longer has the spaces that it had in training. Install that version of it.")
    return Setting(model, config)
