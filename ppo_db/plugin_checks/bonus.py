"""Checks on a few transitions that a bonus keeps the contract in docs/plugins.md."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent, guest_agent
from ppo_db.bonuses.base import Bonus, BonusLoss
from ppo_db.bonuses.learned.base import LearnedReward
from ppo_db.bonuses.memory import MemoryBonus
from ppo_db.bonuses.scorer import Memories
from ppo_db.compute.engine import differentiate
from ppo_db.config.bonuses.table import is_learned_reward
from ppo_db.config.environment import env_factory, env_spec
from ppo_db.config.plug_ins import reference
from ppo_db.config.resolve import configure
from ppo_db.learners.on_policy.targets import Targets
from ppo_db.models.batch import RolloutTensors, Transitions
from ppo_db.plugin_checks.rules import (
    HIDDEN_WEIGHT_ADVICE,
    checking,
    require,
    require_no_hidden_weights,
    require_pure,
    require_same_weights,
    require_tensor,
)
from ppo_db.vector_envs import open_side_envs
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.survey import random_actions
from ppo_db_rollouts import Moments, Rollout
from ppo_db_rollouts.actor import UniformActor
from ppo_db_rollouts.frame_store import FrameStore

_ENVS, _STEPS = 2, 3


def check_bonus(bonus: type[Bonus] | str, env: Any = "Breakout", **settings: Any) -> None:
    """Raises UsageError, which names the fault, unless the class works with `env`. Call it in your tests."""
    if is_learned_reward(reference(bonus) if isinstance(bonus, type) else bonus):
        settings = {"demos": "its own example"} | settings
    config = configure(env=env, bonus=bonus, **settings)
    check_agent_bonus(guest_agent(config, env_spec(config, env)), env_factory(config, given=env))


def check_agent_bonus(agent: Agent, factory: EnvFactory) -> None:
    """Raises UsageError if the agent's bonus breaks the contract. The agent is left as it was."""
    with checking(agent, f"the bonus {agent.config.bonus}"):
        _look_for_hidden_weights(agent, _exercise(agent, factory))


def _exercise_memory(agent: Agent, factory: EnvFactory) -> RolloutTensors:
    """Scores two rollouts of random play, and the second once more from its saved memories."""
    scorer, memories, seed = agent.scorers["bonus"], Memories(), np.int64(0)
    with open_side_envs(agent.config, factory, agent.spec, _ENVS) as envs:
        envs.watch(agent.info_keys)
        envs.reset(range(_ENVS))
        rollout = Rollout(envs, UniformActor(agent.spec.action), _STEPS)
        for number in range(2):
            steps = rollout.collect(np.random.default_rng(number)).steps()
            tensors, saved = agent.steps_to_device(steps), memories.get_state()
            scores = scorer.score(steps, tensors, memories, seed)
    require(np.isfinite(scores).all(), "its score holds NaN or infinity")
    require(
        np.array_equal(scores, scorer.score(steps, tensors, Memories.from_state(saved), seed)),
        "its score is stateful or random: the same play and memories give another. "
        "Keep state in stretch.memory or play.lifelong, and draw noise from play.rng",
    )
    return tensors


def _exercise(agent: Agent, factory: EnvFactory) -> Callable[[], tf.Tensor]:
    """Checks the score and the loss on made-up transitions. Returns a function that computes that loss again."""
    bonus, spec, rng, count = agent.bonus, agent.spec, np.random.default_rng(0), _ENVS * _STEPS
    require(isinstance(bonus, Bonus), "it does not extend ppo_db.Bonus")
    assert bonus is not None
    shape = (_ENVS, _STEPS + 1, *spec.observation.shape)
    observations = rng.integers(256, size=shape) if spec.observation.is_image else rng.standard_normal(shape)
    store = FrameStore.of(spec.observation, observations)
    agent.scaling.fix(observations.mean(), observations.std())
    if bonus.observes_frames:
        bonus.observe(Moments.of(store.newest_frames()))
    tensors = agent.to_device(store, random_actions(spec.action, rng, (_ENVS, _STEPS)))
    state = agent.get_state()
    if isinstance(bonus, MemoryBonus):
        tensors = _exercise_memory(agent, factory)
    if isinstance(bonus, LearnedReward):
        bonus.learn_from(tensors.only_play())
    agent.embed(tensors, np.int64(0))
    ones, memory = tf.ones(count), tf.zeros((count, agent.actor.memory_width))
    returns = tf.ones((count, agent.config.value_heads))
    tensors = tensors._replace(targets=Targets(ones, ones, memory, ones, returns, ones))

    def batch() -> Transitions:
        return Transitions(agent.source(tensors, np.int64(0)), tf.range(count))

    def loss() -> tuple[tf.Tensor, Any]:
        result = bonus.loss(batch())
        require(isinstance(result, BonusLoss), f"loss returns a {type(result).__name__}, not a BonusLoss")
        require(result.features is None or result.features.shape[:-1] == (count,), "features are not [B, D]")
        return result.total, (result.total, result.terms)

    if not isinstance(bonus, MemoryBonus):
        scores = require_pure(
            bonus,
            lambda: agent.engine.compile(lambda: bonus.score(batch()))(),
            "its score",
            if_stateful="To remember what it has seen, extend ppo_db.MemoryBonus",
            if_random="Draw noise with batch.normal or batch.uniform, and keep state only in a ppo_db.MemoryBonus",
        )
        require_tensor("its score", scores, (count,))
    weights = bonus.trainable_weights() or agent.policy.trainable_weights()
    gradients, (total, terms) = agent.engine.compile(lambda: differentiate(loss, weights))()
    for name, value in {"its loss": total, **terms}.items():
        require_tensor(name, value, ())
    for name in terms:
        require(re.fullmatch(r"\w+", name), f"{name!r} cannot be a column. Use a name of letters, digits and _")
    require(all(np.isfinite(gradient).all() for gradient in gradients), "its gradients hold NaN or infinity")
    require_same_weights(agent, state, "scoring or the loss changes")
    return lambda: bonus.loss(batch()).total


def _look_for_hidden_weights(agent: Agent, loss: Callable[[], tf.Tensor]) -> None:
    bonus = agent.scorers["bonus"].bonus
    hidden = {name: weight.numpy() for name, weight in bonus.hidden_weights().items()}
    agent.engine.compile(bonus.end_epoch)()
    changed = [name for name, weight in bonus.hidden_weights().items() if (weight.numpy() != hidden[name]).any()]
    require(not changed, f"end_epoch changes {', '.join(changed)}, {HIDDEN_WEIGHT_ADVICE}")
    require_no_hidden_weights(bonus, loss, "its loss")
