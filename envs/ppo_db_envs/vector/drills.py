"""Drills: short episodes that begin at a saved state, and end once they have earned a few points or failed to.

A curriculum gives each env a list of them before every rollout. A drill is not a game, so it has no `Episode`.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ppo_db_envs.adapter import ArrayEnv
from ppo_db_envs.atari.env import AtariEnv
from ppo_db_envs.packing import compressed, decompressed

_ROUNDING = 1e-9
_TRAIL_STATES, _TRAIL_SPACING = 3, 10
"""A drill keeps its last few states, some steps apart. The oldest is early enough to avoid most deaths."""


class Drill(NamedTuple):
    state: bytes  # A compressed snapshot of the env
    points: float  # The drill is passed once its positive rewards add up to this. With 0, it only plays.
    steps: int  # It fails after this many steps.
    spare_lives: int  # It fails if it loses more lives than this.
    label: tuple[int, ...] = ()  # Tells the curriculum which drill a result is of.
    leads_on: bool = False  # Whether other drills begin where this one passes


class DrillResult(NamedTuple):
    label: tuple[int, ...]
    passed: bool
    arrival: bytes | None  # The state after a pass, unless the game is over there
    before_death: bytes | None = None  # If it failed by dying, its state 20 to 30 steps earlier
    after_death: tuple[bytes, float] | None = None  # If the game goes on then, its state and the points still to earn


@dataclasses.dataclass
class _Attempt:
    """What is left of a drill's limits."""

    points: float
    steps: int
    fewest_lives: int
    label: tuple[int, ...]
    leads_on: bool


class Driller:
    """Plays drills in one env, in the order of its list, and starts the list again if it runs out."""

    def __init__(self, env: ArrayEnv) -> None:
        self._env = env
        self._drills: list[Drill] = []
        self._attempt: _Attempt | None = None
        self._trail: list[bytes] = []
        self._results: list[DrillResult] = []

    @property
    def is_idle(self) -> bool:
        return self._attempt is None

    def assign(self, drills: list[Drill], seed: int) -> None:
        """A drill in progress goes on. `seed` decides the env's randomness from here on, so no state need hold that."""
        self._drills = drills
        self._env.reseed(seed)

    def begin_next(self) -> np.ndarray:
        """Returns the first observation of the next drill."""
        drill, *later = self._drills
        self._drills = [*later, drill]
        observation = self._env.restore(decompressed(drill.state))
        self._attempt = _Attempt(
            drill.points, drill.steps, lives_of(self._env) - drill.spare_lives, drill.label, drill.leads_on
        )
        self._trail = []
        return observation

    def judge(self, reward: float, terminated: bool, truncated: bool, is_game_over: bool) -> tuple[bool, bool]:
        """Takes a step's outcome, and returns its `terminated` and `truncated` under the drill's rules.

        A failure is final. A pass that leads on counts as a time-out, so the policy learns which of two equal rewards
        is on the way. Any other pass is final, since nothing would correct the critic's guess beyond it.
        """
        attempt = self._attempt
        assert attempt is not None
        has_goal = attempt.points > 0
        attempt.points -= max(reward, 0) * has_goal
        attempt.steps -= 1
        is_dead = lives_of(self._env) < attempt.fewest_lives
        passed = has_goal and attempt.points < _ROUNDING
        if not (passed or is_dead or is_game_over or attempt.steps <= 0):
            if has_goal and attempt.steps % _TRAIL_SPACING == 0:
                self._trail = [*self._trail, compressed(self._env.snapshot())][-_TRAIL_STATES:]
            return terminated, truncated
        arrival = compressed(self._env.snapshot()) if passed and not is_game_over else None
        before_death = self._trail[0] if self._trail and (is_dead or terminated) and not passed else None
        goes_on = has_goal and is_dead and not (passed or is_game_over)
        after_death = (compressed(self._env.snapshot()), attempt.points) if goes_on else None
        self._results.append(DrillResult(attempt.label, passed, arrival, before_death, after_death))
        self._attempt = None
        is_final = terminated or is_dead or (has_goal and not (passed and attempt.leads_on))
        return is_final, not is_final

    def take_results(self) -> list[DrillResult]:
        results, self._results = self._results, []
        return results

    def get_state(self) -> dict[str, Any]:
        assert self._attempt is not None
        # Outside Atari, `get_state` replays an episode from its reset, which a drill does not have.
        env = self._env.get_state() if isinstance(self._env, AtariEnv) else compressed(self._env.snapshot())
        return {"env": env, "attempt": vars(self._attempt).copy(), "trail": self._trail}

    def set_state(self, state: dict[str, Any]) -> np.ndarray | None:
        self._attempt = _Attempt(**state["attempt"] | {"label": tuple(state["attempt"]["label"])})
        self._trail = state["trail"]
        if isinstance(self._env, AtariEnv):
            return self._env.set_state(state["env"])
        self._env.reset(seed=0)
        return self._env.restore(decompressed(state["env"]))


def lives_of(env: ArrayEnv) -> int:
    return env.ale.lives() if isinstance(env, AtariEnv) else 0
