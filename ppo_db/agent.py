"""A policy and its bonus, with the input scaling that they share."""

import dataclasses
import os
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.base import Bonus
from ppo_db.config.bonus_settings import bonus_class
from ppo_db.config.schema import Config
from ppo_db.config.sources import validated
from ppo_db.errors import UsageError
from ppo_db.models.batch import Observations, RolloutTensors, Source, Transitions
from ppo_db.models.layers import Layers
from ppo_db.models.module import Module
from ppo_db.models.scaling import Scaling
from ppo_db.runs.model import SavedModel
from ppo_db.runtime.devices import set_up
from ppo_db.runtime.engine import Engine, rows_of
from ppo_db.runtime.machine import place
from ppo_db.runtime.seeds import generator
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts.actor import Actor, Decision, UniformActor
from ppo_db_rollouts.frame_store import FrameStore

_LARGEST_ACTING_SLICE = 64
_LARGEST_UNSLICED_DECISION = 16
"""Up to this many images, reading the weights a second time costs more than a second core saves."""


def _build_bonus(config: Config, spec: EnvSpec, engine: Engine) -> Bonus:
    kind, layers = bonus_class(config.bonus), Layers(generator(config.seed, "bonus"), engine.dtype)
    try:
        return kind(spec, validated(kind.Settings, config.bonus_settings), layers)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"cannot build the bonus {config.bonus}: {type(error).__name__}: {error}. See docs/plugins.md."
        ) from error


def _build_scaling(config: Config, spec: EnvSpec) -> Scaling:
    if config.input_scaling == "running":
        return Scaling(spec.observation.shape, limit=10.0, epsilon=1e-8)
    scaling = Scaling(spec.observation.shape)
    if config.input_scaling == "unit":
        scaling.fix(0.0, 255.0)
    return scaling


class Agent(Module):
    """A policy, its bonus and their input scaling. The policy's initial weights depend on the seed alone."""

    def __init__(self, config: Config, spec: EnvSpec, engine: Engine | None = None) -> None:
        self.config = config
        self.spec = spec
        self.engine = engine = engine or set_up(config, spec.observation.has_images, place())
        self.is_new = True
        """True until a learner has prepared it, or it has been given weights."""
        self.scaling = _build_scaling(config, spec)
        make_policy = pkgutil.resolve_name(config.algorithm.policy)
        self.policy = make_policy(config, spec, Layers(generator(config.seed, "policy"), engine.dtype))
        self.bonus = None if config.bonus == "none" else _build_bonus(config, spec, engine)

        learns = config.algorithm.learns
        self.actor: Actor = PolicyActor(self) if learns else UniformActor(spec.action, config.value_heads)
        self._embed = engine.compile(self._embed_graph)
        self._score = engine.compile(self._score_graph)

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        super().set_state(state)
        self.is_new = False

    def logits(self, observations: np.ndarray, memory: np.ndarray | None = None) -> np.ndarray:
        """For raw observations [B, ...]. Continuous actions give means, then log standard deviations."""
        if memory is None:
            memory = np.zeros((len(observations), self.policy.memory_width), np.float32)
        return self.policy(self.scaling(observations), memory).distribution.parameters.numpy()

    def act(
        self,
        observations: np.ndarray,
        rng: np.random.Generator | None = None,
        memory: np.ndarray | None = None,
    ) -> Decision:
        """Samples actions with `rng`, or takes the most likely ones without it.

        Pass a recurrent policy the `memory` of its last decision, except at an episode's start.
        """
        count = len(observations)
        noise = self.draw_noise(rng, (count,))
        if memory is None:
            memory = np.zeros((count, self.actor.memory_width), np.float32)
        return self.actor.decide(np.asarray(observations, self.spec.observation.dtype), memory, noise)

    def draw_noise(self, rng: np.random.Generator | None, shape: tuple[int, ...]) -> np.ndarray:
        """The actor's noise for `shape` decisions. Without `rng`, the noise that gives the most likely actions."""
        noise = self.actor.draw_noise(rng or np.random.default_rng(0), shape)
        if rng is None and isinstance(self.actor, PolicyActor):
            noise[:] = 0
        return noise

    def score(self, observations: np.ndarray, actions: np.ndarray, next_observations: np.ndarray) -> np.ndarray:
        """The bonus of B transitions, from raw observations."""
        store = FrameStore.of(self.spec.observation, np.stack([observations, next_observations], axis=1))
        return self.score_store(store, np.asarray(actions)[:, None])[:, 0]

    def score_store(self, store: FrameStore, actions: np.ndarray) -> np.ndarray:
        """The bonus of stored play: actions [N, T, ...] -> [N, T]."""
        if self.bonus is None:
            raise UsageError("this agent has no bonus. Give a run that was trained with one.")
        tensors = self.to_device(store, actions)
        self.embed(tensors, np.int64(0))
        return self.score_rollout(tensors, np.int64(0))

    def to_device(self, store: FrameStore, actions: np.ndarray) -> RolloutTensors:
        action = self.spec.action
        rows = actions.reshape(-1, *action.shape).astype(action.dtype)
        return RolloutTensors(tf.identity(store.frames), tf.identity(store.index), tf.identity(rows), embeddings={})

    def embed(self, tensors: RolloutTensors, seed: np.int64) -> None:
        """Brings the rollout's embeddings up to date, in place."""
        tensors.embeddings.clear()  # Frees the old ones first.
        tensors.embeddings.update(self._embed(tensors._replace(embeddings={}, targets=()), seed))

    def score_rollout(self, tensors: RolloutTensors, seed: np.int64) -> np.ndarray:
        return self._score(tensors, seed).numpy().reshape(tensors.stacks.shape[0], -1)

    def source(self, tensors: RolloutTensors, seed: Any) -> Source:
        return Source(tensors, self.spec, self.scaling, seed)

    def _embed_graph(self, tensors: RolloutTensors, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        source, bonus = self.source(tensors, seed), self.bonus
        assert bonus is not None
        count = tensors.stacks.shape[:2].num_elements()
        return self.engine.map(lambda first, size: bonus.embed(Observations(source, first + tf.range(size))), count)

    def _score_graph(self, tensors: RolloutTensors, seed: tf.Tensor) -> tf.Tensor:
        source, bonus = self.source(tensors, seed), self.bonus
        assert bonus is not None
        count = tensors.actions.shape[0]
        return self.engine.map(lambda first, size: bonus.score(Transitions(source, first + tf.range(size))), count)


class PolicyActor:
    """Lets the collector, which knows only NumPy, run an agent's policy."""

    def __init__(self, agent: Agent) -> None:
        self._policy = agent.policy
        self._scaling = agent.scaling
        for_few = for_many = agent.engine
        if agent.engine.fewest_slices > 1:
            # A direct call saves time on one slice, but measures a fifth slower on several.
            for_few = dataclasses.replace(agent.engine, fewest_slices=1, direct_calls=True)
            for_many = dataclasses.replace(agent.engine, slice_size=_LARGEST_ACTING_SLICE)
        self._decide_few, self._decide_many = self._compile(for_few), self._compile(for_many)
        self.value_heads = agent.policy.value_heads
        self.memory_width = agent.policy.memory_width

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self._policy.draw_noise(rng, shape)

    def decide(self, observations: np.ndarray, memory: np.ndarray, noise: np.ndarray) -> Decision:
        graph = self._decide_few if len(observations) <= _LARGEST_UNSLICED_DECISION else self._decide_many
        return Decision(*(part.numpy() for part in graph(observations, memory, noise)))

    def _compile(self, engine: Engine) -> Callable[..., tuple[tf.Tensor, ...]]:
        def decide_graph(*inputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
            def decide_slice(first: tf.Tensor, size: int) -> tuple[tf.Tensor, ...]:
                observations, memory, noise = (rows_of(tensor, first, size) for tensor in inputs)
                return self._policy.decide(self._scaling(observations), memory, noise)

            return engine.map(decide_slice, inputs[0].shape[0])

        return engine.compile(decide_graph)


def agent_of(model: SavedModel) -> Agent:
    agent = Agent(model.config.model_copy(update={"eager": False}), model.spec)
    agent.set_state(model.weights)
    return agent


def load_agent(source: str | os.PathLike[str]) -> Agent:
    """The agent of a run folder, or of one model file such as best.npz."""
    return agent_of(SavedModel.read(source))
