"""An Atari game as the Dynamic Bottleneck agent sees it."""

import zlib
from collections import deque
from collections.abc import Iterable
from typing import Any

import ale_py
import cv2
import gymnasium
import numpy as np
from ale_py import roms

from ppo_db_envs.atari.counter import unrolled
from ppo_db_envs.atari.frames import FRAME_SIZE
from ppo_db_envs.atari.games import find_game
from ppo_db_envs.atari.options import AtariOptions
from ppo_db_envs.atari.retouching import HEIGHT, WIDTH
from ppo_db_envs.atari.rooms import WORLDS, RoomTracker
from ppo_db_envs.atari.screen import IndexedScreen, RgbScreen, shrink_together
from ppo_db_envs.atari.tapes import Recorder, Snapshot, Tape
from ppo_db_envs.errors import UnusableEnv

FRAME_SKIP = 4
FRAME_STACK = 4
STICKY_PROBABILITY = 0.25
NOOP, _FIRE = 0, 1
"""These two actions have the same numbers in every game that has them."""
UNRESTORABLE_ROM = "tic_tac_toe_3d"
"""This game stops drawing while it thinks, so it shows old pixels that an emulator snapshot does not hold."""


class AtariEnv(gymnasium.Env[np.ndarray, int]):
    """A Gymnasium env whose observations are the last four 84×84 frames, oldest first.

    Every game begins at the snapshot `start`, if one is given. A step's `info` has these keys:

    - `lives`, `died` at the first step of a death, and `dying` for as long as the game is known to show that death.
    - `game_continues`, if the episode ended only because a life was lost.
    - In the games of `rooms.py`, `room` and `position`, (x, y, room), and at a game's end `rooms` and `positions`.
    """

    plays_atari = True
    metadata = {"render_modes": ["rgb_array"], "render_fps": 60 // FRAME_SKIP}  # noqa: RUF012

    def __init__(
        self,
        game: str,
        options: AtariOptions | None = None,
        render_mode: str | None = None,
        start: Snapshot | None = None,
    ):
        found = find_game(game)
        if found is None:
            raise UnusableEnv(f"{game!r} is not an Atari game. Use a name such as Breakout or ms_pacman.")
        self.options = options = (options or AtariOptions()).in_force(found)
        self.game = found
        self.render_mode = render_mode
        self._start = start

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self.ale = ale_py.ALEInterface()
        self.ale.setInt("random_seed", 0)
        # The emulator's own sticky actions do not survive a snapshot, so `_action_to_execute` implements them.
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.ale.loadROM(str(roms.get_rom_path(found.rom)))
        self._set_mode_and_difficulty()
        self._power_on = self.ale.cloneState(include_rng=True)
        self._actions = self.ale.getLegalActionSet() if options.full_action_space else self.ale.getMinimalActionSet()
        self._rooms = RoomTracker(WORLDS[found.rom]) if found.rom in WORLDS else None

        self.action_space: Any = gymnasium.spaces.Discrete(len(self._actions))
        self.observation_space = gymnasium.spaces.Box(0, 255, (FRAME_SIZE, FRAME_SIZE, FRAME_STACK), np.uint8)
        has_noise = options.pixel_noise or options.box_noise
        is_indexed = not has_noise and self.ale.getScreenDims() == (HEIGHT, WIDTH)
        self._screen = IndexedScreen(self.ale, options.resize) if is_indexed else RgbScreen(self.ale)
        self._frames: deque[np.ndarray] = deque(maxlen=FRAME_STACK)
        self.last_observation: np.ndarray | None = None
        self.total_steps = 0
        self.game_continues = False  # Whether the episode has ended only because a life was lost.
        self._steps = 0
        self._lives = 0
        self._is_dying = False
        self._score = 0.0  # Since the game's true start
        self.executed_action = NOOP
        self.stuck_frames = 0  # Counts the frames that repeated an earlier action in place of the chosen one.
        self._pending_reward = 0.0  # Earned, but not yet returned by a step.
        self._recorder: Recorder | None = None
        self._stepped_frame = np.zeros(0, np.uint8)  # The frame after the last step, even if a reset has followed.

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        begins_game = seed is not None or not self.game_continues
        self.game_continues = False
        if begins_game and self._start is not None:
            return self.restore(self._start), {"lives": self.ale.lives()}
        if seed is not None:
            self.ale.restoreState(self._power_on)  # Some games keep memory through a console reset.
        if begins_game:
            self._start_game()
        else:
            self._pending_reward += self._play(NOOP)
        if self.options.fire_at_reset and self._actions[_FIRE] == ale_py.Action.FIRE:
            # As in baselines: FIRE, and then the action after it in the action set.
            self._pending_reward += self._play(_FIRE) + self._play(_FIRE + 1)
        frame = self._frame()
        padding = frame if self.options.stack_padding == "repeat" else np.zeros_like(frame)
        self._frames.extend([padding] * (FRAME_STACK - 1) + [frame])
        return self._observation(), {"lives": self.ale.lives()}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.begin_step(action)
        return self.finish_step()

    @staticmethod
    def step_together(games: Iterable["AtariEnv"]) -> None:
        """Lets these games resize their frames in one batch. Call `begin_step` on all before `finish_step` on any."""
        shrink_together(game._screen for game in games)

    def begin_step(self, action: int) -> None:
        """Runs the emulator, which is the first half of `step`."""
        self._lives = self.ale.lives()
        self._pending_reward += self._play(int(action))
        if self._recorder:
            self._recorder.actions.append(int(action))

    def finish_step(self, out: np.ndarray | None = None) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Makes the frame, which is the second half of `step`. The observation is written into `out`, if given."""
        reward, self._pending_reward = self._pending_reward, 0.0
        self._score += reward
        self._steps += 1
        self._stepped_frame = self._frame()
        self._frames.append(self._stepped_frame)

        game_over = self.ale.game_over(with_truncation=False)
        timed_out = not game_over and self._steps >= (self.options.max_episode_steps or 0)
        info = self._player_info(game_over)
        life_lost = self.options.end_on_life_loss and 0 < info["lives"] < self._lives
        self.game_continues = life_lost and not (game_over or timed_out)
        if self.game_continues:
            info["game_continues"] = True
        if self._rooms is not None and (game_over or timed_out):
            info.update(self._rooms.summary())
        self.last_observation = self._observation(out)
        self.total_steps += 1
        return self.last_observation, reward, game_over or self.game_continues, timed_out, info

    @property
    def screen(self) -> np.ndarray:
        """The clean RGB screen behind the newest frame."""
        return self._screen.rgb()

    def get_action_meanings(self) -> list[str]:
        """Names the actions, as ale-py's env does. Atari wrappers ask for these."""
        return [action.name for action in self._actions]

    def abandon_game(self) -> None:
        """Makes the next reset start a new game, even after a lost life."""
        self.game_continues = False

    def render(self) -> Any:
        return self.screen if self.render_mode == "rgb_array" else None

    def tape(self) -> Tape | None:
        """Returns the current game up to its last step, or None if its beginning was not recorded."""
        if self._recorder is None:
            return None
        score, checksum = (
            self._score - self._recorder.start.get("score", 0.0),
            zlib.crc32(self._stepped_frame.tobytes()),
        )
        recorded = self._recorder.get_state()
        return Tape(self.game.rom, ale_py.__version__, vars(self.options), **recorded, score=score, last_frame=checksum)

    def snapshot(self) -> Snapshot:
        """Returns the present moment, from which `restore` can begin a game in any env of the same game."""
        return {
            "emulator": self._emulator_state(),
            "frames": np.stack(self._frames),  # The emulator's state does not hold the screen.
            "held_action": self._actions[self.executed_action].name,
            "score": self._score,
            "is_dying": self._is_dying,
        }

    def restore(self, snapshot: Snapshot) -> np.ndarray:
        """Begins a game at a snapshot, and returns the observation there. It holds four real frames.

        The env keeps its own generator, so that games from one snapshot get different sticky actions and noise.
        """
        self._load_emulator(snapshot["emulator"])
        if self.render_mode:  # Only running the emulator draws a screen.
            for which in (0, 1):
                self.ale.act(ale_py.Action.NOOP)
                self._screen.grab(which)
            self._load_emulator(snapshot["emulator"])
        self._begin_game(snapshot)
        self._frames.extend(snapshot["frames"])
        meanings, held = self.get_action_meanings(), snapshot["held_action"]
        self.executed_action = meanings.index(held) if held in meanings else NOOP
        self._score, self._is_dying = snapshot["score"], snapshot["is_dying"]
        return self._observation()

    def reseed(self, seed: int) -> None:
        """Makes the sticky actions and the noise from here on depend on `seed` alone."""
        self.np_random = np.random.default_rng(seed)

    def get_state(self) -> dict[str, Any]:
        return {
            "emulator": self._emulator_state(),
            "frames": np.stack(self._frames),
            "random": self.np_random.bit_generator.state,
            "steps": self._steps,
            "score": self._score,
            "is_dying": self._is_dying,
            "executed_action": self.executed_action,
            "unpaid_reward": self._pending_reward,
            "rooms": None if self._rooms is None else self._rooms.get_state(),
            "tape": self._recorder and self._recorder.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> np.ndarray | None:
        """Continues exactly where `get_state` was called, and returns the observation there, or None if it cannot."""
        self._load_emulator(state["emulator"])
        self._frames.extend(state["frames"])
        self.np_random.bit_generator.state = state["random"]
        self._steps, self._score, self._is_dying = state["steps"], state["score"], state["is_dying"]
        self.executed_action = state["executed_action"]
        self._pending_reward = state["unpaid_reward"]
        self._recorder = state["tape"] and Recorder.from_state(state["tape"])
        self.game_continues = False
        if self._rooms is not None:
            self._rooms.set_state(state["rooms"])
        return None if self.game.rom == UNRESTORABLE_ROM else self._observation()

    def _emulator_state(self) -> np.ndarray:
        """Leaves out the emulator's generator for sticky actions, which is unused, and would double the size."""
        return np.frombuffer(self.ale.cloneState().serialize(), np.uint8)

    def _load_emulator(self, serialised: np.ndarray) -> None:
        state = ale_py.ALEState(serialised.tobytes())
        # A state omits whether a frame is half drawn, as it is just after a reset in Q*bert and Tetris.
        frames_since_reset = min(state.getEpisodeFrameNumber(), FRAME_SKIP)
        if min(frames_since_reset, self.ale.getEpisodeFrameNumber()) < FRAME_SKIP:
            self.ale.reset_game()
            for _ in range(frames_since_reset):
                self.ale.act(ale_py.Action.NOOP)
        self.ale.restoreState(state)

    def _set_mode_and_difficulty(self) -> None:
        ale = self.ale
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

    def _player_info(self, game_over: bool) -> dict[str, Any]:
        lives, was_dying = self.ale.lives(), self._is_dying
        if self._rooms is None:  # Some games never count their last life down.
            is_dying, place = lives < self._lives or (game_over and self._lives == 1), {}
        else:
            ram = self.ale.getRAM().tobytes()
            is_dying = bool(self._rooms.world.is_dying(ram, was_dying)) or (lives < self._lives and not game_over)
            place = self._rooms.visit(ram, is_alive=not (is_dying and was_dying))
        self._is_dying = is_dying
        return {"lives": lives, "died": is_dying and not was_dying, "dying": is_dying, **place}

    def _frame(self) -> np.ndarray:
        if isinstance(self._screen, IndexedScreen):
            return self._screen.frame()
        return self.options.frame(self.screen, self.np_random)

    def _observation(self, out: np.ndarray | None = None) -> np.ndarray:
        return cv2.merge(list(self._frames), out)

    def _begin_game(self, start: Snapshot) -> None:
        """Forgets the last game, and begins to record the next."""
        self._recorder = Recorder(start, dict(self.np_random.bit_generator.state))
        self._steps, self._score, self._pending_reward = 0, 0.0, 0.0
        self.executed_action, self._is_dying, self.game_continues = NOOP, False, False
        if self._rooms is not None:
            self._rooms.clear()

    def _start_game(self) -> None:
        self._begin_game({"emulator": self._emulator_state()})
        self.ale.reset_game()
        if self.options.noop_max:
            for _ in range(self.np_random.integers(1, self.options.noop_max + 1)):
                self.ale.act(ale_py.Action.NOOP)
                if self.ale.game_over():
                    self.ale.reset_game()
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
        return float(unrolled(reward, self._score))

    def _emulate(self, action: int) -> int:
        self.executed_action = self._action_to_execute(action)
        self.stuck_frames += self.executed_action != action
        if self._recorder:
            self._recorder.executed.append(self.executed_action)
        return self.ale.act(self._actions[self.executed_action])

    def _action_to_execute(self, action: int) -> int:
        sticks = self.options.sticky and self.np_random.random() < STICKY_PROBABILITY
        return self.executed_action if sticks else action
