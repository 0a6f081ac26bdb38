"""Steps many envs in one process, and keeps their scores."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ppo_db_envs.adapter import ArrayEnv, EnvFactory, open_env
from ppo_db_envs.atari.env import NOOP, AtariEnv
from ppo_db_envs.atari.screenshots import RoomCamera, Screenshot
from ppo_db_envs.atari.tapes import Tape
from ppo_db_envs.errors import EnvFailure
from ppo_db_envs.gymnasium.wrapped import WrappedGame
from ppo_db_envs.infos import Info, chosen
from ppo_db_envs.teams.joint import AGENT_SCORES
from ppo_db_envs.vector.buffers import NO_ROOM, Episode, Fate, StepBuffers, StepReport
from ppo_db_envs.vector.drills import Drill, Driller, DrillResult
from ppo_db_envs.vector.expeditions import Expedition, Journey, travel

Result = TypeVar("Result")


class EnvBatch:
    """The envs at `indices` of a vector env. They read and write their own rows of `buffers`."""

    def __init__(self, factory: EnvFactory, indices: Iterable[int], buffers: StepBuffers) -> None:
        self._indices = list(indices)
        self._buffers = buffers
        with contextlib.ExitStack() as opened:  # If one cannot be made, the others are closed.
            self._envs: dict[int, ArrayEnv] = self._each(
                lambda index: opened.enter_context(contextlib.closing(open_env(factory, index)))
            )
            opened.pop_all()
        # A subclass of AtariEnv may override `step`, so it does not take the faster path in two halves.
        self._games = {index: env for index, env in self._envs.items() if type(env) is AtariEnv}
        AtariEnv.step_together(self._games.values())
        wrapped = {index: env.game for index, env in self._envs.items() if isinstance(env, WrappedGame)}
        self._consoles = wrapped | {index: env for index, env in self._envs.items() if isinstance(env, AtariEnv)}
        """Every Atari game, with or without wrappers around it."""
        self._camera = RoomCamera()
        self._scores = dict.fromkeys(self._indices, 0.0)
        self._lengths = dict.fromkeys(self._indices, 0)
        self._watched: list[str] = []
        self._averaged: list[str] = []
        self._infos: dict[int, Info] = {}
        self._tapes: dict[int, Tape] = {}
        self._step_limit = math.inf
        self._drillers: dict[int, Driller] = {}
        """The envs that play drills, and not whole episodes."""

    def watch(self, keys: list[str], averaged: list[str]) -> None:
        self._watched, self._averaged = keys, averaged

    def limit_episodes(self, steps: int) -> None:
        self._step_limit = steps

    def reset(self, seeds: list[int]) -> None:
        self._drillers = {}
        self._each(lambda index: self._restart(index, seeds[index]))

    def step(self, first: int, stop: int) -> StepReport:
        """Steps this batch's envs from `first` up to `stop`."""
        self._infos, self._tapes = {}, {}
        indices = [index for index in self._indices if first <= index < stop]
        for index, driller in self._drillers.items():
            if first <= index < stop and driller.must_wait:
                self._buffers.actions[index] = NOOP
        games = [index for index in indices if index in self._games]
        self._each(lambda index: self._games[index].begin_step(self._buffers.actions[index]), games)
        outcomes = self._each(self._step, indices)
        return StepReport([episode for episode in outcomes.values() if episode], self._infos, self._tapes)

    def snapshots(self, indices: list[int]) -> dict[int, dict[str, Any]]:
        return self._each(lambda index: self._envs[index].snapshot(), [one for one in indices if one in self._envs])

    def set_out(self, expeditions: list[Expedition]) -> dict[int, Journey]:
        """Lets each env play the expedition with its index, if there is one."""

        def play(index: int) -> Journey:
            watch_room = functools.partial(self._camera.watch, index)
            return travel(self._envs[index], expeditions[index], self._watched, watch_room)

        return self._each(play, [index for index in self._indices if index < len(expeditions)])

    def assign_drills(self, drills: dict[int, tuple[list[Drill], int]]) -> None:
        def assign(index: int) -> None:
            driller = self._drillers.setdefault(index, Driller(self._envs[index]))
            driller.assign(*drills[index])
            if driller.is_idle:
                self._buffers.observations[index] = driller.begin_next()

        self._each(assign, [index for index in drills if index in self._envs])

    def drill_results(self) -> dict[int, list[DrillResult]]:
        return {index: driller.take_results() for index, driller in self._drillers.items()}

    def games_in_progress(self, indices: list[int]) -> dict[int, tuple[int, Tape | None]]:
        own = [index for index in indices if index in self._consoles]
        return {index: (self._lengths[index], self._consoles[index].tape()) for index in own}

    def new_screenshots(self) -> list[Screenshot]:
        return self._camera.take_new()

    def get_state(self) -> dict[int, dict[str, Any]]:
        def state(index: int) -> dict[str, Any]:
            if driller := self._drillers.get(index):
                return {"drill": driller.get_state()}
            return {"env": self._envs[index].get_state(), "score": self._scores[index], "length": self._lengths[index]}

        return self._each(state)

    def set_state(self, states: list[dict[str, Any]]) -> list[int]:
        """Restores the envs. Returns the indices of those that could not be restored, and began a new episode."""
        self._drillers = {}
        restored = self._each(lambda index: self._restore(index, states[index]))
        return [index for index, succeeded in restored.items() if not succeeded]

    def render(self, index: int) -> Any:
        return self._envs[index].render()

    def close(self) -> None:
        self._each(lambda index: self._envs[index].close())

    def _each(self, work: Callable[[int], Result], indices: list[int] | None = None) -> dict[int, Result]:
        """Calls `work` with each env's index. An error is raised again as an `EnvFailure` that names the env."""
        results = {}
        for index in self._indices if indices is None else indices:
            try:
                results[index] = work(index)
            except Exception as error:
                raise EnvFailure(f"env {index} failed: {type(error).__name__}: {error}") from error
        return results

    def _restart(self, index: int, seed: int | None) -> None:
        self._buffers.observations[index] = self._envs[index].reset(seed=seed)[0]
        self._scores[index], self._lengths[index] = 0.0, 0

    def _restore(self, index: int, state: dict[str, Any]) -> bool:
        if "drill" in state:
            self._drillers[index] = Driller(self._envs[index])
            self._buffers.observations[index] = self._drillers[index].set_state(state["drill"])
            return True
        observation = self._envs[index].set_state(state["env"])
        if observation is None:
            self._restart(index, None)
            return False
        self._buffers.observations[index] = observation
        self._scores[index], self._lengths[index] = state["score"], state["length"]
        return True

    def _step(self, index: int) -> Episode | None:
        env, buffers = self._envs[index], self._buffers
        if index in self._games:
            outcome = self._games[index].finish_step(out=buffers.observations[index])
        else:
            outcome = env.step(buffers.actions[index])
        observation, reward, terminated, truncated, info = outcome
        if not math.isfinite(reward):
            raise ValueError(f"its reward is {reward}")
        if buffers.frame_stack > 1 and isinstance(env, WrappedGame):
            env.require_own_frames()
        atari_info = info if env.plays_atari else {}  # In another env, the same keys may mean anything.
        is_over = (terminated or truncated) and not atari_info.get("game_continues")
        fate_if_alive = Fate.ALIVE
        if driller := self._drillers.get(index):
            fate_if_alive = Fate.WAITING if driller.must_wait else Fate.ALIVE
            terminated, truncated = driller.judge(reward, terminated, truncated, is_over)
        is_cut = not is_over and self._lengths[index] + 1 >= self._step_limit
        buffers.rewards[index] = reward
        buffers.terminated[index], buffers.truncated[index] = terminated, truncated or is_cut
        buffers.rooms[index] = atari_info.get("room", NO_ROOM)
        if env.plays_atari:
            buffers.fates[index] = Fate.of(info) or fate_if_alive
        if "room" in atari_info:
            self._camera.watch(index, self._consoles[index], info["room"], info.get("dying", False))
        if self._watched:
            self._infos[index] = chosen(info, self._watched, self._averaged)
        self._scores[index] += reward
        self._lengths[index] += 1
        if not (terminated or truncated or is_cut):
            buffers.observations[index] = observation
            return None

        buffers.final_observations[index] = observation
        if driller and driller.is_idle:
            buffers.observations[index] = driller.begin_next()
            return None
        if not (is_over or is_cut):  # Only a life was lost, so the score keeps counting.
            buffers.observations[index] = env.reset()[0]
            return None
        if console := self._consoles.get(index):
            if is_cut:
                console.abandon_game()
            if tape := console.tape():
                self._tapes[index] = tape
        rooms, positions = atari_info.get("rooms", ()), atari_info.get("positions", 0)
        by_agent = info.get(AGENT_SCORES, ())
        is_cut = is_cut or not terminated  # The env's own limit counts too.
        episode = Episode(index, self._scores[index], self._lengths[index], rooms, positions, is_cut, by_agent)
        self._restart(index, None)
        return episode
