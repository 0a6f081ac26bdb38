"""`--route`: collects rollouts in which most envs drill the legs of a route, and the others play whole games."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.base import Columns
from ppo_db.models.scenes import SceneScaling
from ppo_db.storage.found_routes import FoundRoute, course_of, find_route
from ppo_db_envs import VecEnv
from ppo_db_rollouts import Trajectory
from ppo_db_rollouts.curriculum import Curriculum, leg_ends

ENVS_PER_WHOLE_GAME = 16
"""One env in this many plays whole games, which alone count in scores."""
_STEPS_PER_DRILL = 8
"""An env gets a drill for every so many steps of a rollout. If they end sooner, it plays them again."""


class RoutePractice:
    """Call `begin` or `set_state` before the first rollout. `collect` plays a rollout in the envs as they are."""

    def __init__(self, agent: Agent, envs: VecEnv, communicator: Communicator) -> None:
        self._agent, self._envs, self._communicator = agent, envs, communicator
        whole_games = math.ceil(envs.num_envs / ENVS_PER_WHOLE_GAME) if agent.config.curriculum else envs.num_envs
        self._drilling = range(whole_games, envs.num_envs)

    def begin(self) -> None:
        config, communicator = self._agent.config, self._communicator
        self._follow(communicator.broadcast(communicator.agree(lambda: find_route(config), root_only=True)))

    def fit_scaling(self) -> None:
        """Takes the backgrounds of the input scaling from the route. A parent's weights keep theirs as well."""
        if isinstance(scaling := self._agent.scaling, SceneScaling):
            (scaling.extend if self._agent.config.init_from else scaling.fit)(self.course.play.frames)

    def collect(self, play: Callable[[], Trajectory], rng: np.random.Generator) -> Trajectory:
        if not self._drilling:
            return play()
        count = math.ceil(self._agent.config.rollout_steps / _STEPS_PER_DRILL)
        drills = {env: (self.curriculum.draw(count, rng), int(rng.integers(2**32))) for env in self._drilling}
        self._envs.assign_drills(drills)
        trajectory = play()
        trajectory.drilling = self._drilling
        self.curriculum.learn(itertools.chain(*self._communicator.share(self._envs.drill_results())))
        return trajectory

    def steps_to_imitate(self) -> np.ndarray:
        """Returns the steps of the route that self-imitation mixes with the policy's own."""
        return self.curriculum.steps_to_imitate() if self._drilling else np.arange(len(self.course.rewards))

    def columns(self) -> Columns:
        return self.curriculum.columns() if self._drilling else {}

    def summary(self) -> dict[str, Any]:
        """Returns what run.json says of the route."""
        route, rewards = self.route, self.course.rewards
        facts = {"address": route.address, "earlier_steps": route.earlier_steps}
        return facts | {"steps": len(rewards), "score": float(rewards.sum()), "leg_ends": leg_ends(rewards)}

    def get_state(self) -> dict[str, Any]:
        """The state holds the route itself, so that a resume does not need the run that found it."""
        return {"route": self.route.get_state(), "legs": self.curriculum.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._follow(FoundRoute.from_state(state["route"]))
        self.curriculum.set_state(state["legs"])

    def _follow(self, route: FoundRoute) -> None:
        config = self._agent.config
        self.route = route
        self.course = self._communicator.agree(lambda: course_of(route, config, self._envs.factory, self._agent.spec))
        self.curriculum = Curriculum(
            self.course,
            goes_beyond=config.bonus != "none",
            may_wait=config.self_imitation and self._agent.spec.is_atari,
        )
