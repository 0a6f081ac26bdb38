"""Plays one episode, and keeps what a video shows of it."""

import contextlib
import dataclasses
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from ppo_db.config.environment import env_factory
from ppo_db.config.schema import Config
from ppo_db.runtime.seeds import env_seeds, generator
from ppo_db_envs.adapter import open_env

if TYPE_CHECKING:
    from ppo_db.agent import Agent

_SCORING_BATCH = 32
_HIGHLIGHTS = 6
_HIGHLIGHT_HEIGHT = 210
_STEPS_BETWEEN_HIGHLIGHTS = 8
_USUAL_FPS = 30


@dataclasses.dataclass
class Recording:
    """Entry t is the moment at which the agent chose action t."""

    fps: float
    screens: list[np.ndarray] = dataclasses.field(default_factory=list)  # As PNG: raw ones would fill gigabytes.
    frames: list[np.ndarray] = dataclasses.field(default_factory=list)  # The newest part of each observation.
    rewards: list[float] = dataclasses.field(default_factory=list)
    bonuses: list[float] = dataclasses.field(default_factory=list)
    ended: bool = False

    def screen(self, step: int) -> np.ndarray | None:
        return cv2.imdecode(self.screens[step], cv2.IMREAD_COLOR) if self.screens else None

    def highlights(self) -> list[dict[str, Any]]:
        """The steps of highest bonus, kept apart so that they do not all show one event."""
        steps: list[int] = []
        for step in np.argsort(self.bonuses, kind="stable")[::-1].tolist() if self.screens else ():
            if len(steps) < _HIGHLIGHTS and all(abs(step - other) >= _STEPS_BETWEEN_HIGHLIGHTS for other in steps):
                steps.append(step)
        return [{"step": t, "bonus": self.bonuses[t], "image": _thumbnail(self.screen(t))} for t in steps]


def why_no_screen(config: Config) -> str:
    """Empty if the env can draw itself."""
    try:
        with contextlib.closing(open_env(env_factory(config, "rgb_array"))) as env:
            env.reset(seed=0)
            return "" if np.ndim(env.render()) == 3 else "it has no rgb_array mode"
    except Exception as error:  # Each env has its own way to say that it lacks a library or a display.
        return str(error).strip().rstrip(".") or type(error).__name__


def record(agent: "Agent", config: Config, *, seed: int, greedy: bool, most_steps: int, screens: bool) -> Recording:
    """Plays the episode that an evaluation of one episode with this seed scores."""
    rng = None if greedy else generator(seed, "evaluation actions")
    channels = agent.spec.observation.frame.shape[-1]
    unscored: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    game = env_factory(config, "rgb_array" if screens else None)()
    recording = Recording(game.metadata.get("render_fps") or _USUAL_FPS)
    with contextlib.closing(open_env(lambda: game)) as env:
        observation, memory = env.reset(seed=env_seeds(seed, "evaluation envs", 1)[0])[0], None
        while not recording.ended and len(recording.rewards) < most_steps:
            if screens:
                recording.screens.append(cv2.imencode(".png", np.asarray(env.render(), np.uint8))[1])
            recording.frames.append(observation[..., -channels:].copy())
            decision = agent.act(observation[None], rng, memory)
            following, reward, terminated, truncated, info = env.step(decision.actions[0])
            recording.rewards.append(reward)
            unscored.append((observation, decision.actions[0], following))
            observation, memory = following, decision.memory
            if info.get("game_continues"):
                observation, memory = env.reset()[0], None
            else:
                recording.ended = terminated or truncated
            if len(unscored) == _SCORING_BATCH:
                recording.bonuses += _bonuses(agent, unscored)
                unscored = []
    recording.bonuses += _bonuses(agent, unscored)
    return recording


def _bonuses(agent: "Agent", transitions: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> list[float]:
    if agent.bonus is None or not transitions:
        return []
    padded = transitions + transitions[-1:] * (_SCORING_BATCH - len(transitions))  # One size needs one graph.
    return agent.score(*map(np.stack, zip(*padded, strict=True)))[: len(transitions)].tolist()


def _thumbnail(screen: Any) -> np.ndarray:
    size = round(screen.shape[1] * _HIGHLIGHT_HEIGHT / screen.shape[0]), _HIGHLIGHT_HEIGHT
    return cv2.resize(screen, size, interpolation=cv2.INTER_AREA)
