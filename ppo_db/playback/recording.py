"""Plays one episode, and keeps what a video shows of it."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from ppo_db.compute.seeds import env_seeds
from ppo_db.config.environment import env_factory
from ppo_db.config.run_config import Config
from ppo_db.playback.headless import MUJOCO_ADVICE
from ppo_db.playback.pixels import Levels, levels_of, rgb_bytes, shared_levels
from ppo_db.playback.scripts import Script
from ppo_db_envs import InProcessVecEnv
from ppo_db_envs.adapter import EnvFactory, describe, open_env
from ppo_db_envs.atari.tapes import Snapshot
from ppo_db_envs.infos import Info, tabulated
from ppo_db_envs.spec import ObservationSpec
from ppo_db_envs.vector.buffers import Step
from ppo_db_rollouts.acting import ActingLoop
from ppo_db_rollouts.actor import Actor, Decision, UniformActor
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.play import Steps

if TYPE_CHECKING:
    from ppo_db.agent import Agent

_SCORING_BATCH = 128
_HIGHLIGHTS = 6
_HIGHLIGHT_HEIGHT = 210
_STEPS_BETWEEN_HIGHLIGHTS = 8
_DEFAULT_FPS = 30


@dataclasses.dataclass
class Recording:
    """One episode. In each list, entry t belongs to the moment at which the agent chose action t."""

    fps: float
    spec: ObservationSpec
    screens: list[np.ndarray] = dataclasses.field(default_factory=list)  # As PNG: raw ones would fill gigabytes.
    frames: list[np.ndarray] = dataclasses.field(default_factory=list)  # The newest frame of each observation.
    rewards: list[float] = dataclasses.field(default_factory=list)
    bonuses: list[float] = dataclasses.field(default_factory=list)
    ended: bool = False
    screen_levels: list[Levels] = dataclasses.field(default_factory=list)  # What each PNG's 0 and 255 stand for.

    def add_screen(self, screen: Any) -> None:
        screen = np.atleast_3d(screen)[..., :3]  # A fourth channel is opacity.
        self.screen_levels.append(levels_of(screen))
        self.screens.append(cv2.imencode(".png", rgb_bytes(screen, self.screen_levels[-1]))[1])

    def screen(self, step: int) -> np.ndarray | None:
        if not self.screens:
            return None
        stored: Any = cv2.imdecode(self.screens[step], cv2.IMREAD_COLOR)
        levels = self.screen_levels[step]
        if levels == self._episode_levels:
            return stored
        return rgb_bytes(levels.low + stored / 255 * (levels.high - levels.low), self._episode_levels)

    @functools.cached_property
    def _episode_levels(self) -> Levels:
        return shared_levels(self.screen_levels)

    def highlights(self) -> list[dict[str, Any]]:
        """Returns the screens with the highest bonus, several steps apart so that they do not all show one event."""
        steps: list[int] = []
        for step in np.argsort(self.bonuses, kind="stable")[::-1].tolist() if self.screens else ():
            if len(steps) < _HIGHLIGHTS and all(abs(step - other) >= _STEPS_BETWEEN_HIGHLIGHTS for other in steps):
                steps.append(step)
        return [{"step": t, "bonus": self.bonuses[t], "image": _thumbnail(self.screen(t))} for t in steps]


def why_no_screen(config: Config) -> str:
    """Returns the reason why the env cannot render its screen, or an empty string if it can."""
    try:
        with contextlib.closing(open_env(env_factory(config, "rgb_array"))) as env:
            env.reset(seed=0)
            return "" if np.ndim(env.render()) in (2, 3) else "it has no rgb_array mode"
    except Exception as error:  # Each env has its own way to say that it lacks a library or a display.
        cause = str(error).strip().rstrip(".") or type(error).__name__
        return f"{cause}. {MUJOCO_ADVICE}" if "mujoco" in sys.modules else cause


def record(
    agent: "Agent",
    config: Config,
    *,
    seed: int,
    greedy: bool,
    most_steps: int,
    screens: bool,
    start: Snapshot | None = None,
) -> Recording:
    """Plays the same episode as `evaluate` does with this seed. With `screens`, the env's own picture is kept too."""
    rng = agent.action_generator(seed, "evaluation actions", greedy)
    factory = env_factory(config, "rgb_array" if screens else None, start=start)
    noise = (agent.draw_noise(rng, (1, 1)) for _ in range(most_steps))
    return _record(factory, agent.spec.observation, agent.actor, noise, agent, seed, screens)


def record_script(script: Script, agent: "Agent | None", most_steps: int | None, screens: bool = True) -> Recording:
    """Plays a kept game or a route again. The bonuses are those that `agent` gives its steps now."""
    factory = script.factory("rgb_array" if screens else None)
    spec = describe(factory)
    actions = script.actions[:most_steps, None, None]  # A uniform actor takes its noise for its actions.
    return _record(factory, spec.observation, UniformActor(spec.action), iter(actions), agent, 0, screens)


def _record(
    factory: EnvFactory,
    spec: ObservationSpec,
    actor: Actor,
    noise: Iterator[np.ndarray],
    agent: "Agent | None",
    seed: int,
    screens: bool,
) -> Recording:
    """Plays until the episode or the actor's `noise` ends. `agent` scores the steps, if it has a bonus."""
    channels = spec.frame.shape[-1]
    with contextlib.closing(factory()) as game:
        recording = Recording(game.metadata.get("render_fps") or _DEFAULT_FPS, spec)
    memories = agent.memories_for_playing() if agent else {}

    with InProcessVecEnv(factory, 1) as envs:
        envs.watch(agent.info_keys if agent else ())
        envs.reset(env_seeds(seed, "evaluation envs", 1))
        loop, unscored = ActingLoop(envs, actor), _Unscored()

        def note_decision(time: int, rows: slice, decision: Decision) -> None:
            if screens:
                recording.add_screen(envs.render(0))
            recording.frames.append(envs.observations[0, ..., -channels:].copy())
            unscored.add_observation(loop)
            unscored.actions.append(decision.actions[0])

        def note_outcome(time: int, rows: slice, step: Step) -> None:
            recording.rewards.append(float(step.rewards[0]))
            recording.ended = bool(step.episodes)
            unscored.infos.append(step.infos.get(0, {}))
            if step.terminated[0] or step.truncated[0]:
                unscored.finals.append(step.final_observations[0].copy())

        upcoming = next(noise, None)
        while upcoming is not None:
            loop.play(upcoming, note_decision, note_outcome)
            upcoming = None if recording.ended else next(noise, None)
            if upcoming is None or len(unscored.actions) == _SCORING_BATCH:
                unscored.add_observation(loop)
                if agent and agent.bonus is not None:
                    recording.bonuses += agent.score_steps(unscored.steps(spec), memories)[0].tolist()
                unscored = _Unscored()
    return recording


@dataclasses.dataclass
class _Unscored:
    """The latest steps, whose bonuses are yet to be computed. They are scored together, like a rollout in training."""

    observations: list[np.ndarray] = dataclasses.field(default_factory=list)
    starts: list[bool] = dataclasses.field(default_factory=list)
    actions: list[np.ndarray] = dataclasses.field(default_factory=list)
    finals: list[np.ndarray] = dataclasses.field(default_factory=list)
    infos: list[Info] = dataclasses.field(default_factory=list)

    def add_observation(self, loop: ActingLoop) -> None:
        self.observations.append(loop.envs.observations[0].copy())
        self.starts.append(bool(loop.starts[0]))

    def steps(self, spec: ObservationSpec) -> Steps:
        store = FrameStore.of(spec, np.array([self.observations]))
        finals = np.array(self.finals, spec.dtype).reshape(-1, *spec.shape)
        return Steps(store, np.array([self.actions]), np.array([self.starts]), finals, tabulated([self.infos]))


def _thumbnail(screen: Any) -> np.ndarray:
    size = round(screen.shape[1] * _HIGHLIGHT_HEIGHT / screen.shape[0]), _HIGHLIGHT_HEIGHT
    return cv2.resize(screen, size, interpolation=cv2.INTER_AREA)
