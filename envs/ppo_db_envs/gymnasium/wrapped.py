"""Puts a run's wrappers around its env, and adapts an Atari game that has such wrappers."""

import dataclasses
from collections.abc import Callable
from typing import Any, cast

import gymnasium
import numpy as np

from ppo_db_envs.atari.env import AtariEnv
from ppo_db_envs.gymnasium.global_random import OwnGenerators
from ppo_db_envs.gymnasium.masks import JoinsMasks, MaskSource
from ppo_db_envs.gymnasium.replaying import GymnasiumAdapter


@dataclasses.dataclass(frozen=True)
class Wrapped:
    """An env factory that puts `wrappers`, innermost first, around the env of another factory."""

    factory: Callable[[], gymnasium.Env]
    wrappers: tuple[Callable[[gymnasium.Env], gymnasium.Env], ...]
    mask_source: MaskSource = "none"
    """Where the action mask is taken from. Whoever opens the env reads this."""

    def __call__(self) -> gymnasium.Env:
        env = self.factory()
        for wrap in self.wrappers:
            env = wrap(env)
        if isinstance(team := getattr(env, "unwrapped", None), JoinsMasks):
            team.take_masks_from(self.mask_source)
        return env


class WrappedGame(GymnasiumAdapter):
    """An Atari game inside wrappers. An episode is saved as the emulator's state at its start, and its actions.

    A snapshot of the emulator alone would miss what the wrappers remember.
    """

    plays_atari = True

    def __init__(self, env: gymnasium.Env, generators: OwnGenerators, mask_source: MaskSource) -> None:
        super().__init__(env, generators, mask_source)
        self.game = cast(AtariEnv, env.unwrapped)
        self.shows_own_frames = True
        """Whether every step so far was one step of the game, and showed its stack of frames unchanged."""

    def reset(self, *, seed: int | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is None and self.game.game_continues:
            return self._reset_env(None), {}
        return super().reset(seed=seed)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        steps_before = self.game.total_steps
        observation, reward, terminated, truncated, info = super().step(action)
        if self.shows_own_frames:
            is_one_step = self.game.total_steps == steps_before + 1
            self.shows_own_frames = is_one_step and np.array_equal(observation, self.game.last_observation)  # type: ignore[arg-type]
        if truncated:
            self.abandon_game()
        return observation, reward, terminated, truncated, info | {"game_continues": self.game.game_continues}

    def require_own_frames(self) -> None:
        """Raises an error if a wrapper has changed the frames. Storing each frame once would then lose that change."""
        if not self.shows_own_frames:
            raise ValueError(
                "a wrapper has changed or skipped frames, after leaving the first ones alone. Frames are stored once "
                "then. Add --wrapper 'DtypeObservation(dtype=\"uint8\")' to store whole observations"
            )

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
