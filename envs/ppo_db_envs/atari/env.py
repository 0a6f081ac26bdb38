"""An Atari game as the Dynamic Bottleneck agent sees it."""

import dataclasses
from collections import deque
from collections.abc import Iterable
from typing import Any, Literal

import ale_py
import cv2
import gymnasium
import numpy as np
from ale_py import roms

from ppo_db_envs.atari.frames import FRAME_SIZE, RESIZERS
from ppo_db_envs.atari.games import find_game
from ppo_db_envs.atari.noise import add_box_noise, add_pixel_noise
from ppo_db_envs.atari.retouching import HEIGHT, WIDTH
from ppo_db_envs.atari.rooms import POSITION_BYTES, RoomTracker
from ppo_db_envs.atari.screen import IndexedScreen, RgbScreen, shrink_together
from ppo_db_envs.errors import UnusableEnv

FRAME_SKIP = 4
FRAME_STACK = 4
STICKY_PROBABILITY = 0.25
_NOOP, _FIRE = 0, 1
_UNRESTORABLE_ROM = "tic_tac_toe_3d"
"""This game stops drawing while it thinks, so it shows old pixels that an emulator snapshot does not hold."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtariOptions:
    """How a game is played and shown. The defaults are those of the paper's code, without noise."""

    sticky: bool = False
    pixel_noise: bool = False
    box_noise: bool = False
    noop_max: int = 30
    max_episode_steps: int = 4500
    resize: Literal["triangle", "area"] = "triangle"
    stack_padding: Literal["repeat", "zeros"] = "repeat"
    fire_at_reset: bool = False
    end_on_life_loss: bool = False
    full_action_space: bool = False
    mode: int | None = None
    difficulty: int | None = None

    def frame(self, screen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Makes the 84×84 frame of a clean RGB screen, with freshly drawn noise."""
        if self.pixel_noise:
            screen = add_pixel_noise(screen, rng)
        if self.box_noise:
            screen = add_box_noise(screen, rng)
        return RESIZERS[self.resize](screen)


class AtariEnv(gymnasium.Env[np.ndarray, int]):
    """A Gymnasium env whose observations are the last four 84×84 frames, oldest first.

    In the games that `rooms.py` lists, `info` has `room` and `position`, (x, y, room), and at the end of a game also
    `rooms` and `positions`. It has `game_continues` when the episode ended only because a life was lost.
    """

    plays_atari = True
    metadata = {"render_modes": ["rgb_array"], "render_fps": 60 // FRAME_SKIP}  # noqa: RUF012

    def __init__(self, game: str, options: AtariOptions | None = None, render_mode: str | None = None):
        found = find_game(game)
        if found is None:
            raise UnusableEnv(f"{game!r} is not an Atari game. Use a name such as Breakout or ms_pacman.")
        options = options or AtariOptions()
        self.options = dataclasses.replace(options, sticky=True) if found.promises_sticky else options
        self.game = found
        self.render_mode = render_mode

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._ale = ale_py.ALEInterface()
        self._ale.setInt("random_seed", 0)
        # The emulator's own sticky actions do not survive a snapshot, so `_emulate` implements them.
        self._ale.setFloat("repeat_action_probability", 0.0)
        self._ale.loadROM(str(roms.get_rom_path(found.rom)))
        self._set_mode_and_difficulty()
        self._power_on = self._ale.cloneState(include_rng=True)
        self._actions = self._ale.getLegalActionSet() if options.full_action_space else self._ale.getMinimalActionSet()
        self._rooms = RoomTracker(found.rom) if found.rom in POSITION_BYTES else None

        self.action_space: Any = gymnasium.spaces.Discrete(len(self._actions))
        self.observation_space = gymnasium.spaces.Box(0, 255, (FRAME_SIZE, FRAME_SIZE, FRAME_STACK), np.uint8)
        has_noise = options.pixel_noise or options.box_noise
        is_indexed = not has_noise and self._ale.getScreenDims() == (HEIGHT, WIDTH)
        self._screen = IndexedScreen(self._ale, options.resize) if is_indexed else RgbScreen(self._ale)
        self._frames: deque[np.ndarray] = deque(maxlen=FRAME_STACK)
        self.last_observation: np.ndarray | None = None
        self.total_steps = 0
        self.game_continues = False  # Whether the episode has ended only because a life was lost.
        self._steps = 0
        self._lives = 0
        self._executed_action = _NOOP
        self._pending_reward = 0.0  # Earned, but not yet returned by a step.

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._ale.restoreState(self._power_on)  # Some games keep memory through a console reset.
        if self.game_continues and seed is None:
            self._pending_reward += self._play(_NOOP)
        else:
            self._start_game()
        self.game_continues = False
        if self.options.fire_at_reset and self._actions[_FIRE] == ale_py.Action.FIRE:
            # As in baselines: FIRE, and then the action after it in the action set.
            self._pending_reward += self._play(_FIRE) + self._play(_FIRE + 1)
        frame = self._frame()
        padding = frame if self.options.stack_padding == "repeat" else np.zeros_like(frame)
        self._frames.extend([padding] * (FRAME_STACK - 1) + [frame])
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.begin_step(action)
        return self.finish_step()

    @staticmethod
    def step_together(games: Iterable["AtariEnv"]) -> None:
        """Lets these games resize their frames in one batch. Call `begin_step` on all before `finish_step` on any."""
        shrink_together(game._screen for game in games)

    def begin_step(self, action: int) -> None:
        """Runs the emulator, which is the first half of `step`."""
        self._lives = self._ale.lives()
        self._pending_reward += self._play(int(action))

    def finish_step(self, out: np.ndarray | None = None) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Makes the frame, which is the second half of `step`. The observation is written into `out`, if given."""
        reward, self._pending_reward = self._pending_reward, 0.0
        self._steps += 1
        self._frames.append(self._frame())

        game_over = self._ale.game_over(with_truncation=False)
        timed_out = not game_over and self._steps >= self.options.max_episode_steps
        life_lost = self.options.end_on_life_loss and 0 < self._ale.lives() < self._lives
        self.game_continues = life_lost and not (game_over or timed_out)

        info: dict[str, Any] = {"game_continues": True} if self.game_continues else {}
        if self._rooms is not None:
            info.update(self._rooms.visit(self._ale.getRAM()))
            if game_over or timed_out:
                info.update(self._rooms.summary())
        self.last_observation = self._observation(out)
        self.total_steps += 1
        return self.last_observation, reward, game_over or self.game_continues, timed_out, info

    @property
    def screen(self) -> np.ndarray:
        """The clean RGB screen behind the newest frame."""
        return self._screen.rgb()

    def abandon_game(self) -> None:
        """Makes the next reset start a new game, even after a lost life."""
        self.game_continues = False

    def render(self) -> Any:
        return self.screen if self.render_mode == "rgb_array" else None

    def get_state(self) -> dict[str, Any]:
        return {
            "emulator": np.frombuffer(self._ale.cloneState(include_rng=True).serialize(), np.uint8),
            "frames": np.stack(self._frames),  # A snapshot does not hold the screen.
            "random": self.np_random.bit_generator.state,
            "steps": self._steps,
            "executed_action": self._executed_action,
            "unpaid_reward": self._pending_reward,
            "rooms": None if self._rooms is None else self._rooms.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> np.ndarray | None:
        """Continues exactly where `get_state` was called, and returns the observation there, or None if it cannot."""
        snapshot = ale_py.ALEState(state["emulator"].tobytes())
        # A snapshot omits whether a frame is half drawn, as it is after a reset in Q*bert and Tetris.
        self._ale.reset_game()
        for _ in range(min(snapshot.getEpisodeFrameNumber(), FRAME_SKIP)):
            self._ale.act(ale_py.Action.NOOP)
        self._ale.restoreState(snapshot)
        self._frames.extend(state["frames"])
        self.np_random.bit_generator.state = state["random"]
        self._steps = state["steps"]
        self._executed_action = state["executed_action"]
        self._pending_reward = state["unpaid_reward"]
        self.game_continues = False
        if self._rooms is not None:
            self._rooms.set_state(state["rooms"])
        return None if self.game.rom == _UNRESTORABLE_ROM else self._observation()

    def _set_mode_and_difficulty(self) -> None:
        ale = self._ale
        for name, value, available, choose in (
            ("mode", self.options.mode, ale.getAvailableModes(), ale.setMode),
            ("difficulty", self.options.difficulty, ale.getAvailableDifficulties(), ale.setDifficulty),
        ):
            if value is None:
                continue
            if value not in available:
                raise UnusableEnv(f"{self.game.name} has no {name} {value}. Choose from {available}.")
            choose(value)
            ale.reset_game()

    def _frame(self) -> np.ndarray:
        if isinstance(self._screen, IndexedScreen):
            return self._screen.frame()
        return self.options.frame(self.screen, self.np_random)

    def _observation(self, out: np.ndarray | None = None) -> np.ndarray:
        return cv2.merge(list(self._frames), out)

    def _start_game(self) -> None:
        self._ale.reset_game()
        self._steps, self._executed_action, self._pending_reward = 0, _NOOP, 0.0
        if self._rooms is not None:
            self._rooms.clear()
        if not self.options.sticky and self.options.noop_max > 0:
            for _ in range(self.np_random.integers(1, self.options.noop_max + 1)):
                self._ale.act(ale_py.Action.NOOP)
                if self._ale.game_over():
                    self._ale.reset_game()
        self._screen.grab(0)
        self._screen.grab(1)

    def _play(self, action: int) -> float:
        """Repeats an action for four emulator frames, grabs the last two screens, and returns the reward."""
        reward = 0
        for _ in range(FRAME_SKIP - 1):
            reward += self._emulate(action)
        self._screen.grab(0)
        reward += self._emulate(action)
        self._screen.grab(1)
        return float(reward)

    def _emulate(self, action: int) -> int:
        if not (self.options.sticky and self.np_random.random() < STICKY_PROBABILITY):
            self._executed_action = action
        return self._ale.act(self._actions[self._executed_action])
