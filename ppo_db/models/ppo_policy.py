"""PPO's policy, with the options that change it."""

import dataclasses
import functools
from typing import Any

from ppo_db.config.run_config import Config
from ppo_db.models.distributions import SquashedForRatios
from ppo_db.models.layers import Layers
from ppo_db.models.policies import ActorCritic, make_actor_critic
from ppo_db_envs.spec import EnvSpec


def make_ppo_policy(config: Config, spec: EnvSpec, layers: Layers) -> ActorCritic:
    if config.squash:  # The distribution maps its draws onto the bounds.
        spec = dataclasses.replace(spec, action=dataclasses.replace(spec.action, scaled=False))
    policy: Any = make_actor_critic(config, spec, layers)
    if config.squash:
        policy.distribution = functools.partial(SquashedForRatios, *spec.action.centre_and_reach())
    if config.opponent is not None:
        policy.opponent = make_actor_critic(config, spec, layers)
    return policy
