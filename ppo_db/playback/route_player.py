"""Plays the route of a search outside Atari again, as `TapePlayer` plays a kept game."""

import copy
from collections.abc import Iterator
from typing import Any, cast

import gymnasium
import numpy as np

from ppo_db.storage.route import StoredRoute
from ppo_db_envs.adapter import EnvFactory, open_env
from ppo_db_envs.gymnasium.replaying import GymnasiumAdapter


class RoutePlayer(gymnasium.Env):
    """An env in which every episode is the route. It takes the route's actions, whatever `step` is given."""

    def __init__(self, factory: EnvFactory, route: StoredRoute) -> None:
        # The search seeded and stepped the env through this adapter, so only the adapter can repeat its draws.
        self._adapter = cast(GymnasiumAdapter, open_env(factory))
        self._adapter.env = self._tap = tap = _Tap(self._adapter.env)
        # Whoever opens this env seeds its spaces, which must not disturb those of the inner one.
        self.observation_space, self.action_space = copy.deepcopy((tap.observation_space, tap.action_space))
        self.metadata = tap.metadata
        self._route = route
        self._actions: Iterator[np.ndarray] = iter(())

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._adapter.reset(seed=self._route.seed)
        self._actions = self._seeded_actions()
        return self._tap.latest

    def step(self, action: Any) -> Any:
        self._adapter.step(next(self._actions))
        return self._tap.latest

    def render(self) -> Any:
        return self._adapter.render()

    def close(self) -> None:
        self._adapter.close()

    def _seeded_actions(self) -> Iterator[np.ndarray]:
        for move in self._route.moves:
            self._adapter.reseed(int(move["seed"]))
            yield from [move["action"]] * int(move["steps"])


class _Tap(gymnasium.Wrapper):
    """Keeps what the env last returned, in the env's own format."""

    latest: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.latest = self.env.reset(seed=seed)
        return self.latest

    def step(self, action: Any) -> Any:
        self.latest = self.env.step(action)
        return self.latest
