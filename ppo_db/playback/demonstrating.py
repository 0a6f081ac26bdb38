"""Plays an episode for a dataset, which stores observations and actions in the env's own format."""

import contextlib
import copy
import math
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from ppo_db.agent import Agent
from ppo_db.config.sizes import ENDLESS_AFTER
from ppo_db.datasets.writing import RawEpisode
from ppo_db.errors import described
from ppo_db_envs.errors import EnvFailure
from ppo_db_envs.gymnasium.global_random import OwnGenerators
from ppo_db_envs.gymnasium.masks import MASK, masked_specs, with_mask
from ppo_db_envs.gymnasium.spaces import ActionCodec, ObservationCodec


def demonstrate(agent: Agent, env: gymnasium.Env, seed: int, greedy: bool, max_steps: int | None) -> RawEpisode:
    has_mask_of_info = agent.spec.observation.has_mask_of_info
    seen, acted = masked_specs(env.observation_space, env.action_space, "info" if has_mask_of_info else "none")
    observation_codec, action_codec = ObservationCodec(seen), ActionCodec(acted)
    rng = agent.action_generator(seed, "recorded actions", greedy)
    generators = OwnGenerators(seed % 2**32)  # Seeds an env that draws from NumPy's or Python's global generator.
    generators.adopt(env)
    episode, memory, masks = RawEpisode(seed, [], [], [], False), None, []

    def note(observation: Any, info: Any, is_final: bool = False) -> np.ndarray:
        episode.observations.append(copy.deepcopy(observation))  # An env may reuse its arrays.
        whole = with_mask(seen, observation, info, may_lack=is_final)
        if has_mask_of_info:
            masks.append(np.array(whole[MASK], np.int8))
        return observation_codec.encode(whole)[None]

    with _blaming_the_env():
        encoded = note(*generators.run(lambda env_seed: env.reset(seed=env_seed), seed))
    for _ in range(max_steps or ENDLESS_AFTER):
        decision = agent.act(encoded, rng, memory)
        action, memory = action_codec.decode(decision.actions[0]), decision.memory
        episode.actions.append(np.copy(action))
        with _blaming_the_env():
            observation, reward, terminated, truncated, info = generators.run(env.step, action)
            encoded = note(observation, info, terminated or truncated)
            episode.rewards.append(np.asarray(reward, float).item())
            if not math.isfinite(episode.rewards[-1]):
                raise ValueError(f"its reward is {reward}")
        if terminated or truncated:
            break
    return episode._replace(terminated=bool(terminated), masks=masks)


@contextlib.contextmanager
def _blaming_the_env() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise EnvFailure(f"the env failed: {described(error)}. Nothing was recorded.") from error
