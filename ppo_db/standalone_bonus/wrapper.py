"""A Gymnasium vector wrapper that adds a bonus to the rewards, and trains it as it goes."""

import copy
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from ppo_db.errors import UsageError
from ppo_db.learners.common.rewards import GAME_REWARDS
from ppo_db_rollouts import generalized_advantages

if TYPE_CHECKING:
    from ppo_db.standalone_bonus.bonus import StandaloneBonus


class BonusWrapper(VectorWrapper):
    """Adds `weight` × the standardised bonus to each reward, and updates the bonus every `update_every` steps.

    `info["bonus"]` holds the raw bonus. A step that only resets an env is neither rewarded nor learned from.
    """

    def __init__(self, env: VectorEnv, bonus: "StandaloneBonus", weight: float = 0.01, update_every: int = 128) -> None:
        if not isinstance(env, VectorEnv):
            raise UsageError(f"env cannot be {env!r}. Give a Gymnasium vector env, as gymnasium.make_vec makes.")
        if getattr(bonus, "num_envs", None) != env.num_envs:
            raise UsageError(f"the bonus is not one for {env.num_envs} envs. Give make_bonus(name, env, env.num_envs).")
        if not math.isfinite(weight) or update_every < 1:
            raise UsageError(
                f"weight is {weight} and update_every is {update_every}. Give a finite weight, and at least 1 step."
            )
        super().__init__(env)
        self.bonus = bonus
        self.weight = weight
        self.update_every = update_every
        self.terms: dict[str, float] = {}
        """What the bonus's last update returned."""
        self._mode = _autoreset_mode(env)
        self.metadata = env.metadata | {"autoreset_mode": self._mode}
        self._observations: Any = None
        self._outcomes: list[tuple[np.ndarray, np.ndarray]] = []  # The rewards and dones since the bonus's last update
        self._resetting = np.zeros(env.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))  # First, since the env removes it.
        observations, infos = self.env.reset(seed=seed, options=options)
        self.bonus.reset(mask)
        self._resetting = self._resetting & ~mask
        self._observations = copy.deepcopy(observations)  # The env may write the next ones into the same arrays.
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._observations is None:
            raise UsageError("the wrapper has seen no observation yet. Call its reset before its first step.")
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        dones, skip = terminated | truncated, self._resetting
        # These envs already show their next episode, and the end of the last one is in `infos`.
        restarted = dones & (self._mode == AutoresetMode.SAME_STEP)
        reached = self._with_finals(observations, infos, restarted) if restarted.any() else observations
        values = {key: _info_values(infos, key, restarted) for key in self.bonus.info_keys}

        scores = self.bonus.score(self._observations, actions, reached, dones, values, skip=skip)
        self._outcomes.append((np.array(rewards, float), dones | skip))
        rewards = rewards + np.where(skip, 0.0, self.weight * self.bonus.standardised(scores))
        if self.bonus.pending_steps >= self.update_every:
            self.terms = self.bonus.update(game_returns=self._take_game_returns())

        self._observations = copy.deepcopy(observations)
        self._resetting = dones & (self._mode == AutoresetMode.NEXT_STEP)
        return observations, rewards, terminated, truncated, infos | {"bonus": scores, "_bonus": ~skip}

    def _take_game_returns(self) -> np.ndarray:
        """Returns the env's discounted returns [steps, envs] up to the present step, for a bonus that predicts them."""
        steps, config = self.bonus.pending_steps, self.bonus.config
        unseen = [(np.zeros(self.num_envs), np.ones(self.num_envs, bool))] * steps  # A loaded bonus brings steps along.
        rewards, ends = (np.stack(part, axis=1) for part in zip(*(unseen + self._outcomes)[-steps:], strict=True))
        self._outcomes = []
        rewards, no_values = GAME_REWARDS[config.game_reward](rewards), np.zeros((self.num_envs, steps + 1))
        return generalized_advantages(rewards, no_values, config.gamma, 1.0, ends).T

    def _with_finals(self, observations: Any, infos: dict[str, Any], restarted: np.ndarray) -> Any:
        each = list(iterate(self.observation_space, observations))
        for env in np.flatnonzero(restarted):
            each[env] = infos["final_obs"][env]
        batch: Any = create_empty_array(self.single_observation_space, self.num_envs)
        return concatenate(self.single_observation_space, each, batch)


def _autoreset_mode(env: VectorEnv) -> AutoresetMode:
    """Prefers the env's attribute to its metadata, which is often one dict that all envs of a class overwrite."""
    declared = env.metadata.get("autoreset_mode")
    if declared and declared != env.unwrapped.metadata.get("autoreset_mode"):  # A wrapper has declared its own mode.
        return AutoresetMode(declared)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared) or AutoresetMode.NEXT_STEP)


def _info_values(infos: dict[str, Any], key: str, restarted: np.ndarray) -> list[Any]:
    """Returns each env's info value for the step that it took, or NaN where it gave none."""
    found = {}
    for env, has_restarted in enumerate(restarted):
        source = infos.get("final_info", infos) if has_restarted else infos
        if key in source and (f"_{key}" not in source or source[f"_{key}"][env]):
            found[env] = source[key][env]
    blank = np.full(np.shape(next(iter(found.values()), 0)), np.nan)
    return [found.get(env, blank) for env in range(len(restarted))]
