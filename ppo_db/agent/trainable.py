"""The side of an agent that learners use: its networks, its bonus's memories, and moving rollouts to the device."""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.agent.actor import NoActor, PolicyActor
from ppo_db.bonuses.base import Bonus
from ppo_db.bonuses.scorer import Memories, Scorer
from ppo_db.compute.devices import set_up
from ppo_db.compute.engine import Engine, on_own_device
from ppo_db.compute.machine import place
from ppo_db.compute.seeds import generator
from ppo_db.config.bonuses.table import FACTORS, bonus_class, factor_settings
from ppo_db.config.environment import as_seen
from ppo_db.config.fields import validated
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError, described
from ppo_db.models.batch import RolloutTensors, Source, lend_to_device, to_device, to_device_with_finals
from ppo_db.models.layers import Layers
from ppo_db.models.module import Module
from ppo_db.models.patches import RepeatCheck
from ppo_db.models.scaling import Scaling
from ppo_db.models.scenes import SceneScaling
from ppo_db_envs.packing import pack, unpack
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts.actor import Actor, UniformActor
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.play import Steps


def _build_bonus(config: Config, spec: EnvSpec, layers: Layers) -> Bonus:
    kind = bonus_class(config.bonus)
    try:
        return kind(spec, validated(kind.Settings, config.bonus_settings), layers)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"cannot build the bonus {config.bonus}: {described(error)}. See docs/plugins.md.") from error


def _build_scaling(config: Config, spec: EnvSpec) -> Scaling:
    if config.input_scaling == "scenes":
        return SceneScaling(spec.observation)
    if config.input_scaling == "running":
        return Scaling(spec.observation.shape, limit=10.0, epsilon=1e-8, mask=spec.action.mask)
    scaling = Scaling(spec.observation.shape, mask=spec.action.mask)
    if config.input_scaling == "unit":
        scaling.fix(0.0, 255.0)
    return scaling


class TrainableAgent(Module):
    """Builds and holds all that a run trains. `Agent` extends it with the methods for users."""

    def __init__(self, config: Config, spec: EnvSpec, engine: Engine | None = None) -> None:
        """Without an `engine`, the agent is one to train, and sets TensorFlow up for the whole process."""
        self.config = config
        self.spec = spec = as_seen(config, spec)
        self.engine = engine or set_up(config, spec.observation.has_images, place())
        self.is_new = True
        """True until a learner has prepared the agent, or its weights have been set."""
        self._build(config, spec, self.engine)

    @on_own_device
    def _build(self, config: Config, spec: EnvSpec, engine: Engine) -> None:
        self.scaling = _build_scaling(config, spec)
        self.policy = self.build_policy(self.layers("policy"))
        self.bonus: Bonus | None = None
        self.factor: Bonus | None = None
        """The episodic factor: a second bonus, chosen with `--episodic`, which multiplies the first."""
        self.scorers: dict[str, Scorer] = {}
        """A scorer for the "bonus" and one for the "factor", where the agent has them."""

        if config.bonus != "none" and not config.algorithm.bonus_is_in_parts:
            self.bonus = _build_bonus(config, spec, self._bonus_layers("bonus"))
            self.scorers["bonus"] = Scorer(self.bonus, spec, self.scaling, engine)
            if config.episodic != "none":
                layers = self._bonus_layers("episodic factor")
                factor = FACTORS[config.episodic].load()(spec, factor_settings(config), layers)
                self.factor, self.scorers["factor"] = factor, Scorer(factor, spec, self.scaling, engine)

        self._repeat_check = RepeatCheck(self.scaling, engine)
        self.actor: Actor = UniformActor(spec.action, config.value_heads)
        if config.algorithm.learns:
            self.actor = PolicyActor(self.policy, self.scaling, engine)
        elif config.algorithm.searches:
            self.actor = NoActor()

    def layers(self, purpose: str) -> Layers:
        """Returns a maker of layers whose initial weights depend only on the run's seed and on `purpose`."""
        return Layers(generator(self.config.seed, purpose), self.engine.dtype)

    def build_policy(self, layers: Layers) -> Any:
        """Builds a new network of the kind that the algorithm names, such as the policy or a target network."""
        return pkgutil.resolve_name(self.config.algorithm.policy)(self.config, self.spec, layers)

    def policy_inputs(self, observations: Any) -> tf.Tensor:
        return self.policy.inputs(observations, self.scaling(observations))

    @on_own_device
    def get_state(self) -> dict[str, np.ndarray]:
        return super().get_state()

    @on_own_device
    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        for name, weight in self.named_weights().items():
            if name not in state or state[name].shape != tuple(weight.shape):
                raise UsageError(
                    f"the saved weights do not fit {name}, so that network's code has changed since they were saved. "
                    "Go back to the code that trained them, or train a new run."
                )
        super().set_state(state)
        self.is_new = False

    @property
    def parts(self) -> list[Any]:
        """The agents within a policy that is made of several, such as a team. Other policies have none."""
        return list(getattr(self.policy, "parts", ()))

    @property
    def remembers(self) -> bool:
        """Whether the bonus or the episodic factor keeps a memory of past steps."""
        return any(scorer.remembers for scorer in self.scorers.values())

    @property
    def info_keys(self) -> list[str]:
        """The keys of the env's `info` that the bonus reads."""
        return [key for scorer in self.scorers.values() for key in scorer.info_keys]

    def memories_for_playing(self) -> dict[str, Memories]:
        """Copies the bonus's lifelong memories, so that new episodes can be scored without changing them."""
        return {name: scorer.memories.without_episodes() for name, scorer in self.scorers.items()}

    def get_lifelong_memories(self) -> dict[str, Any]:
        """Returns the memories that outlast episodes, packed for a saved model."""
        scorers = self._all_scorers()
        return {name: pack(scorer.memories.lifelong) for name, scorer in scorers.items() if scorer.remembers}

    def set_lifelong_memories(self, packed: dict[str, Any]) -> None:
        for name, memory in packed.items():
            self._all_scorers()[name].memories = Memories(unpack(memory))

    @on_own_device
    def to_device(self, store: FrameStore, actions: np.ndarray) -> RolloutTensors:
        return to_device(self.spec, store, actions)

    @on_own_device
    def steps_to_device(self, steps: Steps) -> RolloutTensors:
        """Makes tensors of a rollout. They may share its memory, so they are valid only until the next is collected."""
        if self.remembers or (self.scorers and self.config.shows_final_observations):
            tensors = to_device_with_finals(self.spec, steps)
        else:
            tensors = lend_to_device(self.spec, steps.store, steps.actions)
        if self.engine.skips_repeats and self._repeat_check.finds_many(steps.store):
            return tensors._replace(repeats=True)
        return tensors

    def embed(self, tensors: RolloutTensors, seed: np.int64) -> None:
        """Runs the bonus's frozen networks on every observation, and keeps the results in `tensors.embeddings`."""
        self.scorers["bonus"].embed(tensors, seed)

    def score_rollout(self, tensors: RolloutTensors, seed: np.int64) -> np.ndarray:
        """Returns the bonus of each step, [envs, steps]. It works only for a bonus without memory."""
        return self.scorers["bonus"].score_transitions(tensors, seed)

    def source(self, tensors: RolloutTensors, seed: Any) -> Source:
        """Bundles a rollout with the input scaling and a noise seed, so that a graph can read batches from it."""
        return Source(tensors, self.spec, self.scaling, seed)

    def _bonus_layers(self, purpose: str) -> Layers:
        return dataclasses.replace(self.layers(purpose), size=self.config.bonus_network)

    def _all_scorers(self) -> dict[str, Scorer]:
        scorers = dict(self.scorers)
        for number, part in enumerate(self.parts):
            scorers |= {f"{number}/{name}": scorer for name, scorer in part.scorers.items()}
        return scorers
