"""Envs inside the wrappers of a run's settings."""

import dataclasses
from collections.abc import Callable
from typing import Any, cast

import gymnasium
import numpy as np

from ppo_db_envs.atari.env import AtariEnv
from ppo_db_envs.gymnasium.global_random import OwnGenerators
from ppo_db_envs.gymnasium.replaying import GymnasiumAdapter


def wrappers_of(env: gymnasium.Env) -> list[gymnasium.Wrapper]:
    """Innermost first."""
    return [*wrappers_of(env.env), env] if isinstance(env, gymnasium.Wrapper) else []


@dataclasses.dataclass(frozen=True)
class Wrapped:
    """An env factory."""

    factory: Callable[[], gymnasium.Env]
    wrappers: tuple[Callable[[gymnasium.Env], gymnasium.Env], ...]
    """The first is the innermost."""

    def __call__(self) -> gymnasium.Env:
        env = self.factory()
        for wrap in self.wrappers:
            env = wrap(env)
        return env


class WrappedGame(GymnasiumAdapter):
    """An Atari game inside wrappers. It plays as it does bare, and is saved as the emulator at its start, and actions.

    A snapshot of the emulator alone would miss what the wrappers remember.
    """

    plays_atari = True

    def __init__(self, env: gymnasium.Env, generators: OwnGenerators) -> None:
        super().__init__(env, generators)
        self.game = cast(AtariEnv, env.unwrapped)
        self.shows_own_frames = True
        """Whether every step so far was one step of the game, and showed its stack of frames unchanged."""

    def reset(self, *, seed: int | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is None and self.game.game_continues:
            return self._reset_env(None), {}
        return super().reset(seed=seed)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        steps_before = self.game.steps_taken
        observation, reward, terminated, truncated, info = super().step(action)
        if self.shows_own_frames:
            is_one_step = self.game.steps_taken == steps_before + 1
            self.shows_own_frames = is_one_step and np.array_equal(observation, self.game.latest)  # type: ignore[arg-type]
        if truncated:
            self.abandon_game()
        return observation, reward, terminated, truncated, info | {"game_continues": self.game.game_continues}

    def abandon_game(self) -> None:
        self.game.abandon_game()

    def _start_episode(self, episode: int, origin: dict[str, Any] | None = None) -> np.ndarray:
        self._begin_replay(episode)
        if episode == 0:
            return self._reset_env(self._seed)
        if origin:
            self.game.set_state(origin)
        self._replay.origin = origin or self.game.get_state()
        return self._reset_env(None)
