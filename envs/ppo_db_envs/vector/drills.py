"""Drills: short episodes that begin at a saved state, and end once they have earned a few points or failed to.

A curriculum gives each env a list of them before every rollout. A drill is not a game, so it has no `Episode`.
"""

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
    cut_after: int | None = None  # It ends after this many steps, with neither a pass nor a failure.
    wait_from: int = 0
    wait_until: int = 0
    """Between these steps, the player stands still, whatever the policy chooses."""


class Risk(NamedTuple):
    """A state up to 30 steps before a death, with the points and the steps that its drill had left there."""

    state: bytes
    points: float
    steps: int
    steps_to_death: int


class DrillResult(NamedTuple):
    label: tuple[int, ...]
    passed: bool
    arrival: bytes | None  # The state after a pass, unless the game is over there
    before_death: Risk | None = None
    after_death: tuple[bytes, float] | None = None  # If the game goes on then, its state and the points still to earn


class Driller:
    """Plays drills in one env, in the order of its list, and starts the list again if it runs out."""

    def __init__(self, env: ArrayEnv) -> None:
        self._env = env
        self._drills: list[Drill] = []
        self._drill: Drill | None = None
        self._step, self._points_left, self._fewest_lives = 0, 0.0, 0
        self._trail: list[tuple[bytes, float, int]] = []
        self._results: list[DrillResult] = []

    @property
    def is_idle(self) -> bool:
        return self._drill is None

    @property
    def must_wait(self) -> bool:
        return self._drill is not None and self._drill.wait_from <= self._step < self._drill.wait_until

    def assign(self, drills: list[Drill], seed: int) -> None:
        """A drill in progress goes on. `seed` decides the env's randomness from here on, so no state need hold that."""
        self._drills = drills
        self._env.reseed(seed)

    def begin_next(self) -> np.ndarray:
        """Returns the first observation of the next drill."""
        drill, *later = self._drills
        self._drills, self._drill = [*later, drill], drill
        observation = self._env.restore(decompressed(drill.state))
        self._step, self._points_left, self._fewest_lives = 0, drill.points, lives_of(self._env) - drill.spare_lives
        self._trail = [(drill.state, drill.points, 0)]
        return observation

    def judge(self, reward: float, terminated: bool, truncated: bool, is_game_over: bool) -> tuple[bool, bool]:
        """Takes a step's outcome, and returns its `terminated` and `truncated` under the drill's rules.

        A failure is final. A pass that leads on counts as a time-out, so the policy learns which of two equal rewards
        is on the way. Any other pass is final, since nothing would correct the critic's guess beyond it.
        """
        drill = self._drill
        assert drill is not None
        has_goal = drill.points > 0
        self._points_left -= max(reward, 0) * has_goal
        self._step += 1
        is_dead = lives_of(self._env) < self._fewest_lives
        passed = has_goal and self._points_left < _ROUNDING
        has_died = (is_dead or terminated) and not passed
        is_out_of_time = self._step >= drill.steps
        if not (passed or has_died or is_game_over or is_out_of_time or self._step == drill.cut_after):
            if has_goal and self._step % _TRAIL_SPACING == 0:
                self._trail = [*self._trail, (self._state(), self._points_left, self._step)][-_TRAIL_STATES:]
            return terminated, truncated
        arrival = self._state() if passed and not is_game_over else None
        risk = self._risk(drill) if has_goal and has_died else None
        after_death = (self._state(), self._points_left) if has_goal and has_died and not is_game_over else None
        self._results.append(DrillResult(drill.label, passed, arrival, risk, after_death))
        self._drill = None
        is_final = terminated or is_dead or (not drill.leads_on if passed else has_goal and is_out_of_time)
        return is_final, not is_final

    def take_results(self) -> list[DrillResult]:
        results, self._results = self._results, []
        return results

    def get_state(self) -> dict[str, Any]:
        # Outside Atari, `get_state` replays an episode from its reset, which a drill does not have.
        env = self._env.get_state() if isinstance(self._env, AtariEnv) else self._state()
        progress = self._step, self._points_left, self._fewest_lives
        return {"env": env, "drill": self._drill, "progress": progress, "trail": self._trail}

    def set_state(self, state: dict[str, Any]) -> np.ndarray | None:
        self._drill, self._trail = Drill(*state["drill"]), state["trail"]
        self._step, self._points_left, self._fewest_lives = state["progress"]
        if isinstance(self._env, AtariEnv):
            return self._env.set_state(state["env"])
        self._env.reset(seed=0)
        return self._env.restore(decompressed(state["env"]))

    def _risk(self, drill: Drill) -> Risk | None:
        """A death that a forced wait may have caused is not the policy's."""
        state, points, step = self._trail[0]
        return Risk(state, points, drill.steps - step, self._step - step) if step >= drill.wait_until else None

    def _state(self) -> bytes:
        return compressed(self._env.snapshot())


def lives_of(env: ArrayEnv) -> int:
    return env.ale.lives() if isinstance(env, AtariEnv) else 0
