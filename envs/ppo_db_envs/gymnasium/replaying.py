"""Gives any Gymnasium env array observations, and a state that can be saved."""

import copy
import dataclasses
import struct
import zlib
from typing import Any

import gymnasium
import numpy as np

from ppo_db_envs.errors import UnusableEnv
from ppo_db_envs.gymnasium.global_random import OwnGenerators
from ppo_db_envs.gymnasium.masks import (
    MASK,
    WITHOUT_MASK,
    JoinsMasks,
    MaskSource,
    masked_specs,
    with_mask,
    with_mask_at,
)
from ppo_db_envs.gymnasium.spaces import ActionCodec, ObservationCodec
from ppo_db_envs.spec import ActionSpec, ObservationSpec

LONGEST_REPLAY = 100_000
_OLD_API = "as in the old Gym. Update it to Gymnasium's interface"


@dataclasses.dataclass
class _Replay:
    """What is needed to play an episode again, with checksums that show whether the env answered the same."""

    episode: int
    actions: list[np.ndarray] = dataclasses.field(default_factory=list)
    checksum: int = 0  # Of the observations
    reward_checksum: int = 0  # Of the rewards that are not 0
    origin: dict[str, Any] | None = None  # For a wrapped Atari game, its state before the reset

    def get_state(self) -> dict[str, Any]:
        return vars(self) | {"actions": np.array(self.actions) if len(self.actions) <= LONGEST_REPLAY else None}


class GymnasiumAdapter:
    """Saves an episode in progress as its seed and its actions, and restores it by playing it again.

    That is exact for every env whose episodes depend on nothing else, and it needs no pickle.
    """

    plays_atari = False  # Whether `info` has the keys that `AtariEnv` describes.

    def __init__(self, env: gymnasium.Env, generators: OwnGenerators, mask_source: MaskSource) -> None:
        self.env = env
        self._generators = generators
        self.observation_spec, self.action_spec = _specs(env, mask_source)
        self._observations, self._actions = ObservationCodec(self.observation_spec), ActionCodec(self.action_spec)
        self._mask_columns = np.array(self.action_spec.mask, np.intp)
        self._seed = 0
        self._observation = np.zeros(0)  # The latest one
        self._replay = _Replay(0)
        self._last_rewarded_episode: _Replay | None = None
        """It is replayed too while the current episode has no reward, to notice rewards that depend on history."""

    def reset(self, *, seed: int | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None:
            self._seed, self._last_rewarded_episode = seed, None
            return self._start_episode(0), {}
        if self._replay.reward_checksum and len(self._replay.actions) <= LONGEST_REPLAY:
            self._last_rewarded_episode = self._replay
        return self._start_episode(self._replay.episode + 1), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        replay = self._replay
        if len(replay.actions) <= LONGEST_REPLAY:
            replay.actions.append(np.array(action))
        try:
            observation, given, terminated, truncated, info = self._generators.run(
                self.env.step, self._actions.decode(action)
            )
        except ValueError as error:
            if "expected 5, got 4" in str(error):  # From here, or from a wrapper.
                raise ValueError(f"its step returns four values, {_OLD_API}, with terminated and truncated") from error
            raise
        if reward := _one_number(given):
            replay.reward_checksum = zlib.crc32(struct.pack("d", reward), replay.reward_checksum)
        encoded = self._encode(observation, info, is_final=terminated or truncated)
        return encoded, reward, bool(terminated), bool(truncated), info

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def get_state(self) -> dict[str, Any]:
        state = {"seed": self._seed, **self._replay.get_state(), "witness": None}
        if self._last_rewarded_episode and not self._replay.reward_checksum:
            state["witness"] = self._last_rewarded_episode.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> np.ndarray | None:
        """Returns the observation at the saved step, or None if the episode does not play out the same again."""
        self._seed, self._last_rewarded_episode = state["seed"], None
        is_same = True
        if state["witness"]:
            is_same = self._play_again(state["witness"], may_end=True) is not None
            self._last_rewarded_episode = self._replay
        observation = self._play_again(state, may_end=False)
        return observation if is_same else None

    def snapshot(self) -> dict[str, Any]:
        """Returns the present moment. This needs an env with a `get_state` and a `set_state` of its own."""
        elapsed = [limit._elapsed_steps for limit in self._time_limits()]  # Gymnasium has no public name for it.
        own = copy.deepcopy(self.env.get_wrapper_attr("get_state")())
        return {"env": own, "elapsed": elapsed, "observation": self._observation.copy()}

    def restore(self, snapshot: dict[str, Any]) -> np.ndarray:
        """Goes on from a snapshot, and returns the observation there. The env must have been reset once."""
        self._generators.run(self.env.get_wrapper_attr("set_state"), copy.deepcopy(snapshot["env"]))
        for limit, steps in zip(self._time_limits(), snapshot["elapsed"], strict=True):
            limit._elapsed_steps = steps
        self._replay = _Replay(self._replay.episode)
        self._observation = snapshot["observation"]
        return self._observation

    def reseed(self, seed: int) -> None:
        """Makes the env's random draws from here on depend on `seed` alone."""
        self._generators.seed(seed)
        self.env.unwrapped.np_random = np.random.default_rng(seed)

    def _time_limits(self) -> list[gymnasium.wrappers.TimeLimit]:
        return [layer for layer in wrappers_of(self.env) if isinstance(layer, gymnasium.wrappers.TimeLimit)]

    def _play_again(self, saved: dict[str, Any], *, may_end: bool) -> np.ndarray | None:
        observation, replay = self._start_episode(saved["episode"], saved["origin"]), self._replay
        if saved["actions"] is None:
            return None
        for number, action in enumerate(saved["actions"], 1):
            observation, _, terminated, truncated, info = self.step(action)
            if self.plays_atari and info.get("game_continues"):
                observation = self.reset()[0]
            elif (terminated or truncated) and not (may_end and number == len(saved["actions"])):
                return None
        same_rewards = saved["reward_checksum"] in (replay.reward_checksum, None)  # None stands for unknown.
        return observation if replay.checksum == saved["checksum"] and same_rewards else None

    def _start_episode(self, episode: int, origin: dict[str, Any] | None = None) -> np.ndarray:
        return self._reset_env(self._begin_replay(episode))

    def _begin_replay(self, episode: int) -> int:
        """Starts recording an episode, seeds the global generators for it, and returns the seed for its reset."""
        self._replay = _Replay(episode)
        seed, global_seed = np.random.SeedSequence([self._seed, episode]).generate_state(2).tolist()
        self._generators.seed(global_seed)
        return seed

    def _reset_env(self, seed: int | None) -> np.ndarray:
        try:
            result = self._generators.run(lambda seed: self.env.reset(seed=seed), seed)
        except TypeError as error:
            if "unexpected keyword argument 'seed'" in str(error):
                raise TypeError(f"its reset takes no seed, {_OLD_API}") from error
            raise
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise ValueError(f"its reset returns no pair of observation and info, {_OLD_API}")
        return self._encode(*result)

    def _encode(self, observation: Any, info: Any, is_final: bool = False) -> np.ndarray:
        encoded = self._observations.encode(with_mask(self.observation_spec, observation, info, may_lack=is_final))
        if self.action_spec.mask and not set(encoded[self._mask_columns].tolist()) <= {0, 1}:
            raise ValueError(f"its {MASK} holds other numbers than 1, for a legal action, and 0")
        self._replay.checksum = zlib.crc32(encoded.data, self._replay.checksum)
        self._observation = encoded
        return encoded


def wrappers_of(env: gymnasium.Env) -> list[gymnasium.Wrapper]:
    """Lists the wrappers around an env, innermost first."""
    return [*wrappers_of(env.env), env] if isinstance(env, gymnasium.Wrapper) else []


def _specs(env: gymnasium.Env, mask_source: MaskSource) -> tuple[ObservationSpec, ActionSpec]:
    if isinstance(team := env.unwrapped, JoinsMasks):
        observation, action = masked_specs(env.observation_space, env.action_space, "none")
        action = with_mask_at(team.mask_columns, action)
    else:
        observation, action = masked_specs(env.observation_space, env.action_space, mask_source)
    if mask_source != "none" and not action.mask:
        raise UnusableEnv(
            f"the observation of {env} has no {MASK!r}. Leave out any wrapper that drops it, or {WITHOUT_MASK}."
        )
    return observation, action


def _one_number(reward: Any) -> float:
    if isinstance(reward, (float, int)):
        return float(reward)
    if np.size(reward) != 1:
        raise ValueError(f"its reward has shape {np.shape(reward)}. Give one number")
    return float(np.asarray(reward).item())
