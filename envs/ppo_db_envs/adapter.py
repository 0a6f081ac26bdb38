"""Makes any Gymnasium env fit a vector env: array observations, and state that can be saved."""

import dataclasses
import zlib
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from ppo_db_envs.atari import FRAME_SKIP, FRAME_STACK, AtariEnv
from ppo_db_envs.errors import UnusableEnv
from ppo_db_envs.spaces import ActionCodec, ObservationCodec
from ppo_db_envs.spec import EnvSpec

EnvFactory = Callable[[], gymnasium.Env]

LONGEST_REPLAY = 100_000


class GymnasiumAdapter:
    """Saves an episode in progress as its seed and its actions, and restores it by playing it again.

    That is exact for every env whose episodes depend on nothing else, and it needs no pickle.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        self._env = env
        self._observations = ObservationCodec(env.observation_space)
        self._actions = ActionCodec(env.action_space)
        self.env_spec = EnvSpec(self._observations.spec, self._actions.spec)
        self._seed = self._episode = self._checksum = 0
        self._history: list[Any] = []

    def reset(self, *, seed: int | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        self._seed, self._episode = (self._seed, self._episode + 1) if seed is None else (seed, 0)
        return self._start_episode(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if len(self._history) <= LONGEST_REPLAY:
            self._history.append(np.array(action))
        observation, reward, terminated, truncated, info = self._env.step(self._actions.decode(action))
        return self._encode(observation), float(reward), bool(terminated), bool(truncated), info

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()

    def get_state(self) -> dict[str, Any]:
        actions = np.array(self._history) if len(self._history) <= LONGEST_REPLAY else None
        return {"seed": self._seed, "episode": self._episode, "actions": actions, "checksum": self._checksum}

    def set_state(self, state: dict[str, Any]) -> np.ndarray | None:
        """The observation at the saved step, or None if the episode does not play out the same again."""
        self._seed, self._episode = state["seed"], state["episode"]
        observation = self._start_episode()
        if state["actions"] is None:
            return None
        for action in state["actions"]:
            observation, _, terminated, truncated, _ = self.step(action)
            if terminated or truncated:
                return None
        return observation if self._checksum == state["checksum"] else None

    def _start_episode(self) -> np.ndarray:
        self._history, self._checksum = [], 0
        seed = np.random.SeedSequence([self._seed, self._episode]).generate_state(1)[0]
        return self._encode(self._env.reset(seed=int(seed))[0])

    def _encode(self, observation: Any) -> np.ndarray:
        encoded = self._observations.encode(observation)
        self._checksum = zlib.crc32(encoded.data, self._checksum)
        return encoded


ArrayEnv = AtariEnv | GymnasiumAdapter


def open_env(factory: EnvFactory) -> ArrayEnv:
    env = factory()
    if not isinstance(env, gymnasium.Env):
        raise UnusableEnv(f"the env factory returned {env!r}. It must return a gymnasium.Env.")
    return env if isinstance(env, AtariEnv) else GymnasiumAdapter(env)


def describe(factory: EnvFactory) -> EnvSpec:
    """Makes one env to learn its spaces."""
    env = open_env(factory)
    env.close()
    if isinstance(env, GymnasiumAdapter):
        return env.env_spec
    observation = dataclasses.replace(
        ObservationCodec(env.observation_space).spec,
        frame_stack=FRAME_STACK,
        stack_padding=env.options.stack_padding,
    )
    return EnvSpec(observation, ActionCodec(env.action_space).spec, FRAME_SKIP)
