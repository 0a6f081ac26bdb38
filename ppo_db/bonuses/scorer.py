"""Runs one bonus over a rollout: in a graph or, if the bonus has a memory, in NumPy."""

import dataclasses
import functools
from typing import Any

import numpy as np
import tensorflow as tf
from threadpoolctl import ThreadpoolController

from ppo_db.bonuses.base import Bonus
from ppo_db.bonuses.memory import MemoryBonus
from ppo_db.compute.engine import Engine
from ppo_db.errors import TrainingFailure
from ppo_db.models.batch import Observations, RolloutTensors, Source, Transitions, to_device
from ppo_db.models.scaling import Scaling
from ppo_db_envs.packing import pack, unpack
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.play import Codes, Memory, Play, Steps

_OBSERVATIONS_AT_ONCE = 512
"""Observations from outside the rollout are encoded in batches of this one size, so that one graph serves all."""

_thread_pools = functools.cache(ThreadpoolController)  # Finding the libraries takes milliseconds.


@dataclasses.dataclass
class Memories:
    """All that one bonus remembers on one rank."""

    lifelong: Memory = dataclasses.field(default_factory=dict)
    episodes: list[Memory] = dataclasses.field(default_factory=list)  # One for each env's current episode

    def get_state(self) -> dict[str, Any]:
        return {"lifelong": pack(self.lifelong), "episodes": pack(self.episodes)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Memories":
        return cls(unpack(state["lifelong"]), unpack(state["episodes"]))

    def without_episodes(self) -> "Memories":
        """Returns a copy of the lifelong memory, with no episode in progress."""
        return Memories(unpack(pack(self.lifelong)))


class Scorer:
    """Holds the graphs and the memories of one bonus."""

    def __init__(self, bonus: Bonus, spec: EnvSpec, scaling: Scaling, engine: Engine) -> None:
        self.bonus = bonus
        self.memories = Memories()
        """The memories that training uses. Evaluations and recordings work on copies."""
        self.remembers = isinstance(bonus, MemoryBonus)
        self.info_keys = list(bonus.info_keys) if isinstance(bonus, MemoryBonus) else []
        self.cells: np.ndarray | None = None
        """The places that the bonus named for the steps that it scored last, if it names any. A search reads them."""
        self._spec = spec
        self._scaling = scaling
        self._engine = engine
        self._embed = engine.compile(self._embed_graph)
        self._encode = engine.compile(self._encode_graph)
        self._score = engine.compile(lambda tensors, seed: self._for_each_transition(bonus.score, tensors, seed))
        self._latent = engine.compile(lambda tensors, seed: self._for_each_transition(bonus.latent, tensors, seed))

    def embed(self, tensors: RolloutTensors, seed: np.int64) -> None:
        """Runs the bonus's `embed` on every observation, and keeps the results in `tensors.embeddings`."""
        tensors.embeddings.clear()  # Frees the old ones first.
        tensors.embeddings.update(self._embed(tensors.only_play(), seed))

    def score_transitions(self, tensors: RolloutTensors, seed: np.int64) -> np.ndarray:
        """Returns the scores [envs, steps] of a bonus without memory."""
        return self._score(tensors._replace(notes={}), seed).numpy().reshape(tensors.stacks.shape[0], -1)

    def latents(self, tensors: RolloutTensors) -> dict[str, np.ndarray]:
        """Returns the parts of the bonus's `latent`, each [envs, steps, D]."""
        parts = self._latent(tensors, np.int64(0))
        return {name: part.numpy().reshape(tensors.stacks.shape[0], -1, part.shape[1]) for name, part in parts.items()}

    def score(self, steps: Steps, tensors: RolloutTensors, memories: Memories, seed: np.int64) -> np.ndarray:
        """Returns the scores [envs, steps]. It also updates `memories`, and adds the bonus's notes to `tensors`."""
        if not isinstance(self.bonus, MemoryBonus):
            return self.score_transitions(tensors, seed)
        self._require_infos(steps)
        if not memories.episodes:
            memories.episodes = [{} for _ in steps.actions]
        codes, rng = functools.partial(self._codes, tensors, seed), np.random.default_rng(seed)
        play = Play(steps, memories.episodes, memories.lifelong, codes, lambda raw: self._encode_raw(raw, seed), rng)
        # Several threads would take the other ranks' CPUs, and add in an order that depends on their number.
        with _thread_pools().limit(limits=1, user_api="blas"):
            scores = np.asarray(self.bonus.score_play(play), np.float64)
        if scores.shape != play.shape:
            raise TrainingFailure(f"score_play returned shape {scores.shape}, not {play.shape}")
        self.cells = None if play.cells is None else np.asarray(play.cells, np.int64).reshape(play.shape)
        for name, note in play.notes.items():
            tensors.notes[name] = tf.identity(note.reshape(scores.size, *note.shape[2:]).astype(np.float32))
        return np.where(play.valid, scores, 0.0)

    def _require_infos(self, steps: Steps) -> None:
        for key in self.info_keys:
            if key not in steps.infos or np.isnan(steps.infos[key]).any():
                raise TrainingFailure(
                    f"the bonus reads the info value {key!r}, which a step lacked. Give it at every step"
                )

    def _codes(self, tensors: RolloutTensors, seed: np.int64) -> dict[str, Codes]:
        envs, count = tensors.stacks.shape[0], tensors.actions.shape[0]
        before, after = (np.reshape(rows, (envs, -1)) for rows in tensors.observation_rows(tf.range(count)))
        codes = {name: code.numpy() for name, code in self._encode(tensors.only_play(), seed).items()}
        return {name: Codes(code[before], code[after]) for name, code in codes.items()}

    def _encode_raw(self, observations: np.ndarray, seed: np.int64) -> dict[str, np.ndarray]:
        count, batches = len(observations), []
        for first in range(0, max(count, 1), _OBSERVATIONS_AT_ONCE):
            batch = np.resize(
                observations[first:][:_OBSERVATIONS_AT_ONCE], (_OBSERVATIONS_AT_ONCE, *observations.shape[1:])
            )
            tensors = to_device(self._spec, FrameStore.of(self._spec.observation, batch[None]), np.zeros(0))
            batches.append(self._encode(tensors, seed))
        return {name: np.concatenate([batch[name] for batch in batches])[:count] for name in batches[0]}

    def _for_each_observation(self, function: Any, tensors: RolloutTensors, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        source = Source(tensors, self._spec, self._scaling, seed)
        return self._engine.map(
            lambda first, size: function(Observations(source, first + tf.range(size))), tensors.observation_count
        )

    def _embed_graph(self, tensors: RolloutTensors, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        return self._for_each_observation(self.bonus.embed, tensors, seed)

    def _encode_graph(self, tensors: RolloutTensors, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        assert isinstance(self.bonus, MemoryBonus)
        codes = self._for_each_observation(self.bonus.encode, tensors, seed)
        return {name: tf.cast(code, tf.float32) if code.dtype.is_floating else code for name, code in codes.items()}

    def _for_each_transition(self, function: Any, tensors: RolloutTensors, seed: tf.Tensor) -> Any:
        source, count = Source(tensors, self._spec, self._scaling, seed), tensors.actions.shape[0]
        return self._engine.map(lambda first, size: function(Transitions(source, first + tf.range(size))), count)
