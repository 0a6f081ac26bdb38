"""Translates between an env's own observations and actions, such as dicts, and the arrays that networks use."""

from typing import Any

import numpy as np

from ppo_db.config.environment import env_spec
from ppo_db.config.run_config import Config
from ppo_db_envs.gymnasium.masks import with_mask
from ppo_db_envs.gymnasium.spaces import ActionCodec, ObservationCodec
from ppo_db_envs.spec import EnvSpec
from ppo_db_envs.teams.layout import TeamLayout


class SingleAgentTranslator:
    """Does for an ordinary env what `TeamLayout` does for a team."""

    def __init__(self, spec: EnvSpec) -> None:
        self._observations = ObservationCodec(spec.observation)
        self._actions = ActionCodec(spec.action)

    def encode(self, observation: Any, info: Any = None) -> np.ndarray:
        return self._observations.encode(with_mask(self._observations.spec, observation, info))

    def decode(self, action: np.ndarray, observation: Any) -> Any:
        """Returns the action in the env's form. Only a team needs `observation`, which tells who is still playing."""
        return self._actions.decode(action)


def make_translator(config: Config, spec: EnvSpec) -> SingleAgentTranslator | TeamLayout:
    """Opens the env to read its spaces, if `spec` does not describe them."""
    if spec.members:
        return TeamLayout(spec.members)
    return SingleAgentTranslator(spec if spec.observation.parts else env_spec(config))
