"""A policy and its bonus, with the input scaling that they share."""

import dataclasses
import functools
import math
import os
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.base import Bonus
from ppo_db.bonuses.scorer import Memories, Scorer
from ppo_db.compute.devices import set_up
from ppo_db.compute.engine import Engine, rows_of
from ppo_db.compute.machine import place
from ppo_db.compute.seeds import generator
from ppo_db.config.bonuses.table import FACTORS, bonus_class, factor_settings
from ppo_db.config.environment import as_seen, env_spec
from ppo_db.config.fields import validated
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError, described
from ppo_db.models.batch import RolloutTensors, Source, lend_to_device, to_device, to_device_with_finals
from ppo_db.models.layers import Layers
from ppo_db.models.module import Module
from ppo_db.models.patches import RepeatCheck
from ppo_db.models.policy import Policy
from ppo_db.models.scaling import Scaling
from ppo_db.storage.model import SavedModel
from ppo_db.storage.trust import vet_modules
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.gymnasium.spaces import ActionCodec, ObservationCodec, require_bytes
from ppo_db_envs.spec import EnvSpec
from ppo_db_envs.teams.layout import TeamLayout
from ppo_db_rollouts.actor import Actor, Decision, NotedDecision, UniformActor
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.packing import pack, unpack
from ppo_db_rollouts.play import Steps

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
        raise UsageError(f"cannot build the bonus {config.bonus}: {described(error)}. See docs/plugins.md.") from error


def _build_factor(config: Config, spec: EnvSpec, engine: Engine) -> Bonus:
    layers = Layers(generator(config.seed, "episodic factor"), engine.dtype)
    return FACTORS[config.episodic].load()(spec, factor_settings(config), layers)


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
        self.spec = spec = as_seen(config, spec)
        self.engine = engine = engine or set_up(config, spec.observation.has_images, place())
        self.is_new = True
        """True until a learner has prepared it, or it has been given weights."""
        self.scaling = _build_scaling(config, spec)
        make_policy = pkgutil.resolve_name(config.algorithm.policy)
        self.policy = make_policy(config, spec, self.layers("policy"))
        has_bonus = config.bonus != "none" and not config.algorithm.bonus_is_in_parts
        self.bonus = _build_bonus(config, spec, engine) if has_bonus else None
        self.factor = None if config.episodic == "none" or not has_bonus else _build_factor(config, spec, engine)
        """The episodic factor that multiplies the bonus."""
        parts = {"bonus": self.bonus, "factor": self.factor}
        self.scorers = {
            name: Scorer(part, spec, self.scaling, engine) for name, part in parts.items() if part is not None
        }
        self._repeat_check = RepeatCheck(self.scaling, engine)
        self._predicting = generator(config.seed, "predicted actions")

        learns = config.algorithm.learns
        self.actor: Actor = PolicyActor(self) if learns else UniformActor(spec.action, config.value_heads)

    def layers(self, purpose: str) -> Layers:
        """Makes layers whose first weights depend on the seed and the purpose alone."""
        return Layers(generator(self.config.seed, purpose), self.engine.dtype)

    def policy_inputs(self, observations: Any) -> tf.Tensor:
        return self.policy.inputs(observations, self.scaling(observations))

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        super().set_state(state)
        self.is_new = False

    def logits(self, observations: np.ndarray, memory: np.ndarray | None = None) -> np.ndarray:
        """For raw observations [B, ...]. Continuous actions give means, then log standard deviations."""
        observations = self._checked(observations)
        if memory is None:
            memory = np.zeros((len(observations), self.policy.memory_width), np.float32)
        return self.policy(self.policy_inputs(observations), memory).distribution.parameters.numpy()

    def act(
        self,
        observations: np.ndarray,
        rng: np.random.Generator | None = None,
        memory: np.ndarray | None = None,
    ) -> Decision:
        """Samples actions with `rng`, or takes the most likely ones without it.

        Pass a recurrent policy the `memory` of its last decision, except at an episode's start.
        """
        observations = self._checked(observations)
        shape = len(observations), self.actor.memory_width
        memory = np.zeros(shape, np.float32) if memory is None else np.asarray(memory, np.float32)
        if memory.shape != shape:
            raise UsageError(f"memory has shape {memory.shape}, not {shape}. Pass on what the last call returned.")
        return self.actor.decide(observations, memory, self.draw_noise(rng, shape[:1]))

    def predict(
        self, observation: Any, memory: np.ndarray | None = None, deterministic: bool = False
    ) -> tuple[Any, np.ndarray | None]:
        """From one observation as the env gives it to an action that the env takes, and the next call's `memory`.

        Leave `memory` out at an episode's start. A policy that is not recurrent returns None for it.
        A team takes and gives dicts by agent.
        """
        observations, actions = self._codecs
        team = self._team
        try:
            encoded = (team or observations).encode(observation)
        except (TypeError, ValueError) as error:
            raise UsageError(f"predict takes one observation of {self.config.env}, but {error}.") from error
        decision = self.act(encoded[None], None if deterministic else self._predicting, memory)
        action = team.decode(decision.actions[0], observation) if team else actions.decode(decision.actions[0])
        return action, decision.memory if self.actor.memory_width else None

    @functools.cached_property
    def _team(self) -> TeamLayout | None:
        return TeamLayout(self.spec.members) if self.spec.members else None

    @functools.cached_property
    def _codecs(self) -> tuple[ObservationCodec, ActionCodec]:
        spec = self.spec if self.spec.observation.parts else env_spec(self.config)
        return ObservationCodec(spec.observation), ActionCodec(spec.action)

    def _checked(self, observations: Any) -> np.ndarray:
        """NumPy would broadcast or round many a wrong array into nonsense."""
        spec, array = self.spec.observation, np.asarray(observations)
        if array.shape[1:] != spec.shape:
            raise UsageError(
                f"observations have shape {array.shape}, not (batch, {', '.join(map(str, spec.shape))}). "
                "For one observation as the env gives it, use agent.predict."
            )
        try:
            if spec.is_image:
                require_bytes(array)
        except ValueError as error:
            raise UsageError(f"this agent takes raw images, but {error}.") from error
        return array.astype(spec.dtype, copy=False)

    def draw_noise(self, rng: np.random.Generator | None, shape: tuple[int, ...]) -> np.ndarray:
        """The actor's noise for `shape` decisions. Without `rng`, the noise that gives the most likely actions."""
        noise = self.actor.draw_noise(rng or np.random.default_rng(0), shape)
        if rng is None and isinstance(self.actor, PolicyActor):
            noise[:] = 0
        return noise

    def score(self, observations: np.ndarray, actions: np.ndarray, next_observations: np.ndarray) -> np.ndarray:
        """The bonus of B transitions, from raw observations. To a bonus with memory, each starts an episode."""
        pairs = np.stack([self._checked(observations), self._checked(next_observations)], axis=1)
        shape = len(pairs), *self.spec.action.shape
        if np.size(actions) != math.prod(shape):
            raise UsageError(f"actions have shape {np.shape(actions)}, not {shape}. Give them as `act` does.")
        return self.score_store(FrameStore.of(self.spec.observation, pairs), np.reshape(actions, shape)[:, None])[:, 0]

    def score_store(
        self, store: FrameStore, actions: np.ndarray, infos: dict[str, np.ndarray] | None = None
    ) -> np.ndarray:
        """The bonus of N episodes from their start: actions [N, T, ...] -> [N, T]. Nothing is remembered of them."""
        starts = np.zeros(store.index.shape[:2], bool)
        starts[:, 0] = True
        no_finals = np.zeros((0, *self.spec.observation.shape), self.spec.observation.dtype)
        return self.score_steps(Steps(store, actions, starts, no_finals, infos or {}), self.memories_for_playing())

    def score_steps(self, steps: Steps, memories: dict[str, Memories]) -> np.ndarray:
        """The bonus that training would pay for these steps, [N, T]. Only `memories` changes."""
        if self.bonus is None and self._all_scorers():
            raise UsageError("a team's bonuses belong to its agents. Score with one of agent.parts.")
        if self.bonus is None:
            raise UsageError("this agent has no bonus. Give a run that was trained with one.")
        tensors, seed = self.steps_to_device(steps), np.int64(0)
        self.embed(tensors, seed)
        parts = [scorer.score(steps, tensors, memories[name], seed) for name, scorer in self.scorers.items()]
        return np.prod(parts, axis=0)

    def memories_for_playing(self) -> dict[str, Memories]:
        """Copies of the bonus's lifelong memories, with no episode in progress."""
        return {name: scorer.memories.without_episodes() for name, scorer in self.scorers.items()}

    def get_lifelong_memories(self) -> dict[str, Any]:
        """As a saved model holds them."""
        return {
            name: pack(scorer.memories.lifelong) for name, scorer in self._all_scorers().items() if scorer.remembers
        }

    def set_lifelong_memories(self, packed: dict[str, Any]) -> None:
        for name, memory in packed.items():
            self._all_scorers()[name].memories = Memories(unpack(memory))

    @property
    def parts(self) -> list["Agent"]:
        """The agents that its policy is made of, if it is a team or a hierarchy."""
        return list(getattr(self.policy, "parts", ()))

    def _all_scorers(self) -> dict[str, Scorer]:
        of_parts = {f"{n}/{name}": own for n, part in enumerate(self.parts) for name, own in part.scorers.items()}
        return self.scorers | of_parts

    @property
    def remembers(self) -> bool:
        """Whether its bonus has a memory or an episodic factor."""
        return any(scorer.remembers for scorer in self.scorers.values())

    @property
    def info_keys(self) -> list[str]:
        """The `info` values that its bonus reads."""
        return [key for scorer in self.scorers.values() for key in scorer.info_keys]

    def to_device(self, store: FrameStore, actions: np.ndarray) -> RolloutTensors:
        return to_device(self.spec, store, actions)

    def steps_to_device(self, steps: Steps) -> RolloutTensors:
        """Like the steps' own observations, these last until the next rollout is collected."""
        if self.remembers or (self.scorers and self.config.shows_final_observations):
            tensors = to_device_with_finals(self.spec, steps)
        else:
            tensors = lend_to_device(self.spec, steps.store, steps.actions)
        if self.engine.skips_repeats and self._repeat_check.finds_many(steps.store):
            return tensors._replace(repeats=True)
        return tensors

    def embed(self, tensors: RolloutTensors, seed: np.int64) -> None:
        """Brings the rollout's embeddings up to date, in place. Episodic factors have none."""
        self.scorers["bonus"].embed(tensors, seed)

    def score_rollout(self, tensors: RolloutTensors, seed: np.int64) -> np.ndarray:
        """[N, T], for a bonus without memory."""
        return self.scorers["bonus"].score_transitions(tensors, seed)

    def source(self, tensors: RolloutTensors, seed: Any) -> Source:
        return Source(tensors, self.spec, self.scaling, seed)


class PolicyActor:
    """Lets the collector, which knows only NumPy, run an agent's policy, or another on the agent's inputs."""

    def __init__(self, agent: Agent, policy: Policy | None = None) -> None:
        self._policy = policy = policy or agent.policy
        self._scaling = agent.scaling
        # One slice is too little work to hand to another thread.
        for_few = for_many = dataclasses.replace(agent.engine, lanes=1)
        if agent.engine.fewest_slices > 1:
            for_few = dataclasses.replace(for_few, fewest_slices=1, direct_calls=True)
            for_many = dataclasses.replace(agent.engine, slice_size=_LARGEST_ACTING_SLICE)
        self._decide_few, self._decide_many = self._compile(for_few), self._compile(for_many)
        self.value_heads, self.memory_width, self.note_width = (
            policy.value_heads,
            policy.memory_width,
            policy.note_width,
        )

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self._policy.draw_noise(rng, shape)

    def decide(self, observations: np.ndarray, memory: np.ndarray, noise: np.ndarray) -> Decision:
        graph = self._decide_few if len(observations) <= _LARGEST_UNSLICED_DECISION else self._decide_many
        parts = [part.numpy() for part in graph(observations, memory, noise)]
        if not self.note_width:
            return Decision(*parts)
        decision = NotedDecision(*parts[:-1])
        decision.notes = parts[-1]
        return decision

    def _compile(self, engine: Engine) -> Callable[..., tuple[tf.Tensor, ...]]:
        def decide_graph(*inputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
            def decide_slice(first: tf.Tensor, size: int) -> tuple[tf.Tensor, ...]:
                observations, memory, noise = (rows_of(tensor, first, size) for tensor in inputs)
                seen = self._policy.inputs(observations, self._scaling(observations))
                return self._policy.decide(seen, memory, noise)

            return engine.map(decide_slice, inputs[0].shape[0])

        return engine.compile(decide_graph)


def agent_of(model: SavedModel) -> Agent:
    config = model.config.model_copy(update={"eager": False})
    agent = Agent(config, model.spec, set_up(config, model.spec.observation.has_images, place(), insist=False))
    agent.set_state(model.weights)
    agent.set_lifelong_memories(model.memories)
    return agent


def load_agent(source: str | os.PathLike[str], *, trust: bool = False, env: EnvFactory | None = None) -> Agent:
    """The agent of a run folder, or of one model file such as best.npz.

    With `trust`, it may import code that lies inside that folder. `env` is the run's factory, which `predict`
    needs only if the model does not say in what form its env gives observations.
    """
    model = SavedModel.read(source)
    vet_modules(model.config.stored(), source, trust=trust)
    if env is not None:
        spec = env_spec(model.config, env)
        if spec != model.spec:
            raise UsageError(f"env has other spaces than {model.config.env} had in training. Give the run's own.")
        model = dataclasses.replace(model, spec=spec)
    return agent_of(model)
