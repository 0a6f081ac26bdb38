"""Presents a PettingZoo parallel env as one Gymnasium env, so that other code needs no special case for teams."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from ppo_db_envs.errors import UnusableEnv
from ppo_db_envs.gymnasium.masks import JoinsMasks, MaskSource, masked_specs
from ppo_db_envs.spec import Member
from ppo_db_envs.teams.layout import TeamLayout

OUTCOMES = "team outcomes"
"""The `info` key of a [2, agents] array, which holds each agent's reward and whether it has terminated."""
AGENT_SCORES = "agent scores"
"""The `info` key of a pair for each agent: its name, and its score so far in this episode."""
_INSTALL_HINT = 'Teams need PettingZoo. In your ppo-db checkout, run: pip install ".[teams]"'


class JointEnv(JoinsMasks):
    """A team as one env. The reward is the mean over `possible_agents`. An episode ends when no agent is left.

    An agent has left once it has terminated or been truncated, even if the env keeps it in `agents`.
    """

    def __init__(self, env: Any) -> None:
        _require_parallel(env)
        self.env = env
        self._agents = list(env.possible_agents)
        self.take_masks_from("none")
        self.metadata, self.render_mode = dict(getattr(env, "metadata", {})), getattr(env, "render_mode", None)
        self._finished: set[Any] = set()
        """The agents that have left, but are still in `env.agents`. They get actions, in case the env needs any."""
        self._scores = np.zeros(len(self._agents))
        self.agent_infos: Any = {}
        """The agents' latest infos."""

    def take_masks_from(self, source: MaskSource) -> None:
        """Lays the joint spaces out. Masks from the agents' infos widen the joint observation."""
        env = self.env
        self.team_members = tuple(
            Member(str(agent), *masked_specs(env.observation_space(agent), env.action_space(agent), source))
            for agent in self._agents
        )
        self.layout = TeamLayout(self.team_members)
        self.mask_columns = self.layout.mask_columns()
        self.observation_space, self.action_space = self.layout.observation_space(), self.layout.action_space()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._finished, self._scores = set(), np.zeros(len(self._agents))
        observations, self.agent_infos = self.env.reset(seed=seed, options=options)
        return self._observe(observations), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        actions = self.layout.decode(np.asarray(action), self.env.agents)
        observations, rewards, terminations, truncations, self.agent_infos = self.env.step(actions)
        outcomes = np.array([[part.get(agent, 0) for agent in self._agents] for part in (rewards, terminations)], float)
        outcomes[:, [agent in self._finished for agent in self._agents]] = 0
        self._scores += outcomes[0]
        observations = {agent: seen for agent, seen in observations.items() if agent not in self._finished}
        all_terminated = all(terminations.get(agent) for agent in actions if agent not in self._finished)
        self._finished = {
            agent
            for agent in self.env.agents
            if agent in self._finished or terminations.get(agent) or truncations.get(agent)
        }
        is_over = self._finished.issuperset(self.env.agents)
        info = {OUTCOMES: outcomes, AGENT_SCORES: tuple(zip(self.layout.names, self._scores.tolist(), strict=True))}
        reward = float(outcomes[0].mean())
        return self._observe(observations), reward, is_over and all_terminated, is_over and not all_terminated, info

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _observe(self, observations: dict[Any, Any]) -> np.ndarray:
        """Joins the agents' observations. One that has just left shows its final observation, but counts as absent."""
        present = [agent in self.env.agents and agent not in self._finished for agent in self._agents]
        joint = np.zeros(self.layout.presence.stop, np.float32)
        if observations:
            joint = self.layout.encode(observations, self.agent_infos, is_final=not any(present))
        joint[self.layout.presence] = present
        return joint


def members_of(env: gymnasium.Env) -> tuple[Member, ...]:
    """Returns a team's agents, or nothing for any other env. A team may have no wrapper but a time limit."""
    core, layer = env.unwrapped, env
    if not isinstance(core, JointEnv):
        return ()
    while isinstance(layer, gymnasium.wrappers.TimeLimit):
        layer = layer.env
    if layer is not core:
        raise UnusableEnv(
            f"{type(layer).__name__} cannot go around a team, since it knows nothing of its agents. "
            "Use PettingZoo's wrappers, inside the function that makes the env."
        )
    return core.team_members


def _require_parallel(env: Any) -> None:
    if not importlib.util.find_spec("pettingzoo"):
        raise UnusableEnv(_INSTALL_HINT)
    import pettingzoo

    if isinstance(env, pettingzoo.AECEnv):
        raise UnusableEnv(
            f"the agents of {env} take turns, but a team's must act at once. Give its module's parallel_env, if it "
            "has one, or a function that wraps it in pettingzoo.utils.turn_based_aec_to_parallel."
        )
    if not isinstance(env, pettingzoo.ParallelEnv):
        raise UnusableEnv(
            f"module:function must make a PettingZoo parallel env, not a {type(env).__name__}. "
            "Register a Gymnasium env, and give module:Id."
        )


def team_function(env_id: str) -> Callable[..., Any] | None:
    """Returns the function that `module:function` names, or None if `env_id` is a Gymnasium id."""
    module, _, name = env_id.rpartition(":")
    if not (module and name.isidentifier()):
        return None
    try:
        function = getattr(importlib.import_module(module), name, None)
    except ModuleNotFoundError as error:
        if error.name in ("pettingzoo", "mpe2"):
            raise UnusableEnv(_INSTALL_HINT) from error
        raise
    is_an_id = any(registered.name == name for registered in gymnasium.registry.values())
    return function if callable(function) and not is_an_id else None


def make_team(function: Callable[..., Any], max_episode_steps: int | None = None, **keywords: Any) -> gymnasium.Env:
    env = JointEnv(function(**keywords))
    return gymnasium.wrappers.TimeLimit(env, max_episode_steps) if max_episode_steps else env
