"""`Agent` as users see it: it chooses actions and scores transitions, from NumPy arrays."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ppo_db.agent.trainable import TrainableAgent
from ppo_db.agent.translator import make_translator
from ppo_db.bonuses.base import Bonus
from ppo_db.bonuses.scorer import Memories
from ppo_db.compute.engine import on_own_device
from ppo_db.compute.seeds import generator
from ppo_db.errors import UsageError
from ppo_db.storage.model import NoPolicy
from ppo_db_envs.gymnasium.spaces import require_bytes
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.play import Steps


class Choice(NamedTuple):
    """What `Agent.act` returns. Each array has a row for each observation."""

    actions: np.ndarray
    log_probs: np.ndarray
    values: np.ndarray
    memory: np.ndarray


class Latent(NamedTuple):
    """What `Agent.latent` returns. Each array has a row for each observation, and a column for each dimension."""

    mean: np.ndarray
    std: np.ndarray | None = None  # None if the bonus has plain features, and not a Gaussian

    @property
    def kl(self) -> np.ndarray | None:
        """Each dimension's KL divergence from N(0, 1), in nats. The bonus of `db` is a row's sum."""
        return None if self.std is None else 0.5 * (self.mean**2 + self.std**2 - 1) - np.log(self.std)


class Agent(TrainableAgent):
    """A policy, its bonus and their input scaling. Its methods take raw observations, and scale them themselves."""

    def predict(
        self, observation: Any, memory: np.ndarray | None = None, deterministic: bool = False, *, info: Any = None
    ) -> tuple[Any, np.ndarray | None]:
        """Takes one observation as the env gives it. Returns an action for the env, and `memory` for the next call.

        `memory` is a recurrent policy's hidden state, and None for other policies. Leave it out at an episode's start.
        `info` is the one that came with the observation. It is needed only if the env's action mask is there.
        For a team, the observation, the info and the action are dicts with an entry for each agent.
        """
        translator = self._translator
        if info is None and (self.spec.members or [self.spec])[0].observation.has_mask_of_info:
            raise UsageError(f"{self.config.env} gives an action mask in its info. Pass that to predict, as info=.")
        try:
            encoded = translator.encode(observation, info)
        except (TypeError, ValueError) as error:
            raise UsageError(f"predict takes one observation of {self.config.env}, but {error}.") from error
        decision = self.act(encoded[None], None if deterministic else self._prediction_rng, memory)
        action = translator.decode(decision.actions[0], observation)
        return action, decision.memory if self.actor.memory_width else None

    def act(
        self, observations: np.ndarray, rng: np.random.Generator | None = None, memory: np.ndarray | None = None
    ) -> Choice:
        """Chooses actions for a batch of observations. It samples with `rng`, or else takes the most likely actions.

        Pass a recurrent policy the `memory` of its last decision, except at an episode's start.
        """
        observations = self._checked(observations)
        shape = len(observations), self.actor.memory_width
        memory = np.zeros(shape, np.float32) if memory is None else np.asarray(memory, np.float32)
        if memory.shape != shape:
            raise UsageError(f"memory has shape {memory.shape}, not {shape}. Pass on what the last call returned.")
        decision = self.actor.decide(observations, memory, self.draw_noise(rng, shape[:1]))
        return Choice(decision.actions, decision.log_probs, decision.values, decision.memory)

    @on_own_device
    def logits(self, observations: np.ndarray, memory: np.ndarray | None = None) -> np.ndarray:
        """Returns the parameters of the policy's distribution side by side: logits, Q values or a Gaussian's."""
        if self.config.algorithm.searches:
            raise NoPolicy
        observations = self._checked(observations)
        if memory is None:
            memory = np.zeros((len(observations), self.policy.memory_width), np.float32)
        return self.policy(self.policy_inputs(observations), memory).distribution.parameters.numpy()

    def draw_noise(self, rng: np.random.Generator | None, shape: tuple[int, ...]) -> np.ndarray:
        """Draws the actor's random numbers for `shape` decisions. Without `rng` they give the most likely actions."""
        if rng is None and self.config.algorithm.learns:
            return np.zeros_like(self.actor.draw_noise(np.random.default_rng(0), shape))
        return self.actor.draw_noise(rng or self._prediction_rng, shape)

    def action_generator(self, seed: int, purpose: str, greedy: bool) -> np.random.Generator | None:
        """The `rng` to play with. Random play has no most likely action, so it draws its actions even if `greedy`."""
        return None if greedy and self.config.algorithm.learns else generator(seed, purpose)

    def score(self, observations: np.ndarray, actions: np.ndarray, next_observations: np.ndarray) -> np.ndarray:
        """Returns the bonus of each transition. A bonus with memory treats each as the first step of an episode."""
        return self.score_store(*self._single_steps(observations, actions, next_observations))[:, 0]

    def latent(self, observations: np.ndarray, actions: np.ndarray) -> Latent:
        """Returns the code that the bonus makes of each observation and action, such as the bottleneck's z."""
        mean, std = self.latent_of_store(*self._single_steps(observations, actions, observations))
        return Latent(mean[:, 0], None if std is None else std[:, 0])

    @property
    def has_latent(self) -> bool:
        return self.bonus is not None and type(self.bonus).latent is not Bonus.latent

    @on_own_device
    def latent_of_store(self, store: FrameStore, actions: np.ndarray) -> Latent:
        """Returns the latents [episodes, steps, D] of stored episodes."""
        if not self.has_latent:
            raise UsageError(
                f"this agent's bonus, {self.config.bonus}, shows no latent. Use an agent with db or icm, "
                "or give your own bonus a method `latent`."
            )
        return Latent(**self.scorers["bonus"].latents(self.to_device(store, actions)))

    def score_store(
        self, store: FrameStore, actions: np.ndarray, infos: dict[str, np.ndarray] | None = None
    ) -> np.ndarray:
        """Returns the bonus [episodes, steps] of stored episodes, each from its start. The agent is not changed."""
        starts = np.zeros(store.index.shape[:2], bool)
        starts[:, 0] = True
        no_finals = np.zeros((0, *self.spec.observation.shape), self.spec.observation.dtype)
        return self.score_steps(Steps(store, actions, starts, no_finals, infos or {}), self.memories_for_playing())

    @on_own_device
    def score_steps(self, steps: Steps, memories: dict[str, Memories]) -> np.ndarray:
        """Returns the bonus [envs, steps] that training would give these steps. It changes only `memories`."""
        if self.bonus is None and self._all_scorers():
            raise UsageError("a team's bonuses belong to its agents. Score with one of agent.parts.")
        if self.bonus is None:
            raise UsageError("this agent has no bonus. Give a run that was trained with one.")
        tensors, seed = self.steps_to_device(steps), np.int64(0)
        self.embed(tensors, seed)
        factors = [scorer.score(steps, tensors, memories[name], seed) for name, scorer in self.scorers.items()]
        return np.prod(factors, axis=0)

    @functools.cached_property
    def _translator(self) -> Any:
        return make_translator(self.config, self.spec)

    @functools.cached_property
    def _prediction_rng(self) -> np.random.Generator:
        return generator(self.config.seed, "predicted actions")

    def _single_steps(self, observations: Any, actions: Any, next_observations: Any) -> tuple[FrameStore, np.ndarray]:
        """Makes an episode of one step from each transition."""
        pairs = np.stack([self._checked(observations), self._checked(next_observations)], axis=1)
        if not len(pairs):
            raise UsageError("the batch is empty. Give at least one observation.")
        shape = len(pairs), *self.spec.action.shape
        if np.size(actions) != math.prod(shape):
            raise UsageError(f"actions have shape {np.shape(actions)}, not {shape}. Give them as `act` does.")
        return FrameStore.of(self.spec.observation, pairs), np.reshape(actions, shape)[:, None]

    def _checked(self, observations: Any) -> np.ndarray:
        """Refuses a wrong shape or pixel type, which NumPy would silently broadcast or round."""
        spec, array = self.spec.observation, np.asarray(observations)
        if array.shape[1:] != spec.shape:
            raise UsageError(
                f"observations have shape {array.shape}, not (batch, {', '.join(map(str, spec.shape))}). "
                "Add a batch axis, or to act on one observation as the env gives it, use agent.predict."
            )
        try:
            if spec.is_image:
                require_bytes(array)
        except ValueError as error:
            raise UsageError(f"this agent takes raw images, but {error}.") from error
        return array.astype(spec.dtype, copy=False)
