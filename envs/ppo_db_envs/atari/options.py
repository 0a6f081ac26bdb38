"""The options that decide how an Atari game is played and shown."""

import dataclasses
from typing import Literal, Self

import numpy as np

from ppo_db_envs.atari.frames import RESIZERS
from ppo_db_envs.atari.games import Game
from ppo_db_envs.atari.noise import add_box_noise, add_pixel_noise

USUAL_NOOPS = 30
SHORT_LIMIT, LONG_LIMIT = 4500, 27_000
"""The usual limits of a game, in steps. They are 18,000 and 108,000 frames."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtariOptions:
    """How a game is played and shown. The defaults are those of the paper's code, without noise."""

    sticky: bool = False
    pixel_noise: bool = False
    box_noise: bool = False
    noop_max: int | None = None  # None means 30, or 0 with sticky actions.
    max_episode_steps: int | None = None  # None means 4,500, or the limit that the game's id promises.
    resize: Literal["triangle", "area"] = "triangle"
    stack_padding: Literal["repeat", "zeros"] = "repeat"
    fire_at_reset: bool = False
    end_on_life_loss: bool = False
    full_action_space: bool = False
    mode: int | None = None
    difficulty: int | None = None

    def in_force(self, game: Game) -> Self:
        """Fills in the options that were left open, and keeps the promises of an id such as ALE/Pong-v5."""
        sticky = self.sticky or game.promises_sticky
        noop_max = (0 if sticky else USUAL_NOOPS) if self.noop_max is None else self.noop_max
        limit = self.max_episode_steps or (LONG_LIMIT if game.promises_sticky else SHORT_LIMIT)
        return dataclasses.replace(self, sticky=sticky, noop_max=noop_max, max_episode_steps=limit)

    def frame(self, screen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Makes the 84×84 frame of a clean RGB screen, with freshly drawn noise."""
        if self.pixel_noise:
            screen = add_pixel_noise(screen, rng)
        if self.box_noise:
            screen = add_box_noise(screen, rng)
        return RESIZERS[self.resize](screen)
