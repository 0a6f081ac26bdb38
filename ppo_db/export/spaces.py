"""Asks a saved model's env for its spaces."""

from ppo_db.config.environment import env_spec
from ppo_db.errors import UsageError
from ppo_db.storage.model import SavedModel
from ppo_db_envs.spec import EnvSpec


def unchanged_spec(model: SavedModel) -> EnvSpec:
    """The spec of the env as it is today, which must be the one of training."""
    spec = env_spec(model.config)
    if spec != model.spec:
        raise UsageError(f"{model.config.env} no longer has the spaces that it had in training. Install that version.")
    return spec
