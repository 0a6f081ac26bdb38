"""A bonus that scores and learns from the steps of any learner, as NumPy arrays."""

import collections
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.engine import on_own_device
from ppo_db.compute.seeds import draw_seed, generator
from ppo_db.errors import UsageError, suggest
from ppo_db.learners.common.bonus_training import LEARNER_TARGETS, explaining_missing_targets
from ppo_db.learners.common.curiosity import Curiosity
from ppo_db.learners.common.epochs import Epochs, Trained
from ppo_db.standalone_bonus.arrays import Batch, BatchReader
from ppo_db.standalone_bonus.backlog import Backlog
from ppo_db.standalone_bonus.repeats import RepeatWatch
from ppo_db.storage.archive import read_archive, write_archive
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts import Moments, Trajectory
from ppo_db_rollouts.frame_store import FrameStore

_ADVICE = "which only your learner knows. Call update({target}=array), with an array of shape (steps, envs)."


class StandaloneBonus:
    """The bonus that `make_bonus` returns. `score` rates steps and keeps them, and `update` learns from those."""

    def __init__(self, agent: Agent, num_envs: int) -> None:
        self.config = agent.config
        self.num_envs = num_envs
        self.info_keys = agent.info_keys
        """The `info` values that `score` needs."""
        self.updates = 0
        self.engine = agent.engine
        self._agent = agent
        self._curiosity = Curiosity(agent, Communicator(), lambda: None)
        self._epochs = Epochs(agent, Communicator(), lambda: None)
        self._backlog = Backlog(num_envs)
        self._repeats = RepeatWatch(agent.config)
        self._scorings = 0
        self._starts = np.ones(num_envs, bool)
        self._reached = np.zeros((num_envs, *agent.spec.observation.shape), agent.spec.observation.dtype)
        self._first_observations = Moments.prior(agent.spec.observation.shape)
        self._scores = Moments.prior()

    @property
    def pending_steps(self) -> int:
        """The steps of the vector env that have been scored since the last update."""
        return self._backlog.steps

    @on_own_device
    def score(
        self,
        observations: Any,
        actions: Any,
        next_observations: Any,
        dones: Any,
        infos: Mapping[str, Any] | None = None,
        *,
        skip: Any = None,
    ) -> np.ndarray:
        """Returns the raw bonus of one step, [envs], or of consecutive steps, [steps, envs], in the shape of `dones`.

        `dones` is true where a step ended its episode, for whatever reason. `next_observations` must hold the
        episode's final observation there. `skip` marks steps that only reset an env: they score 0, and are not kept.
        """
        reader = BatchReader(self._agent.spec, self.num_envs, dones)
        batch = Batch(
            reader.observations("observations", observations),
            reader.actions(actions),
            reader.observations("next_observations", next_observations),
            reader.flags("dones", dones),
            {key: reader.info(infos, key) for key in self.info_keys},
        )
        played = np.ones_like(batch.ends) if skip is None else ~reader.flags("skip", skip)
        self._require_usable(batch, played)

        scores, steps = np.zeros(played.shape), played.shape[1]
        # A bonus takes equally many steps of each env, so those with gaps go one at a time.
        spans = [slice(0, steps)] if played.all() else [slice(time, time + 1) for time in range(steps)]
        for times in spans:
            envs = np.flatnonzero(played[:, times.start])
            if envs.size:
                scores[envs, times] = self._score(batch.pick(envs, times), envs)
            self._starts |= ~played[:, times.start]
            self._backlog.steps += times.stop - times.start
        return scores.T.reshape(reader.shape)

    def standardised(self, scores: np.ndarray) -> np.ndarray:
        """Centres and scales scores by the running moments of all so far, so that one weight suits every bonus."""
        return (scores - self._scores.mean) / (self._scores.std + 1e-8)

    @on_own_device
    def update(self, **targets: np.ndarray) -> dict[str, float]:
        """Trains on the steps that were scored since the last update, and returns the means of the loss's terms.

        `targets` are for a bonus whose loss reads the learner's, such as `game_returns`: [steps, envs] each.
        """
        if not self.pending_steps:
            raise UsageError("there is nothing to learn from. Call score first: update trains on the steps it got.")
        self._check_targets(targets)
        terms = self._train(targets) if self._backlog else {}
        self._backlog = Backlog(self.num_envs)
        self._scores = self._scores.faded(self.config.scale_momentum)
        self.updates += 1
        return terms

    def reset(self, mask: Any = None) -> None:
        """Ends the episodes of all envs, or of those where `mask` is true. Call it when you reset envs yourself."""
        if mask is not None and np.shape(mask) != (self.num_envs,):
            raise UsageError(f"mask has shape {np.shape(mask)}, not ({self.num_envs},). Give a flag for each env.")
        self._starts |= True if mask is None else np.asarray(mask, bool)

    @on_own_device
    def get_state(self) -> dict[str, Any]:
        """Returns all that is needed to resume exactly: weights, optimiser, memories and pending steps."""
        weights = {name: value for name, value in self._agent.get_state().items() if not name.startswith("policy/")}
        return {
            "bonus_weights": weights,
            "adam": self._epochs.gradient_step.adam.get_state(),
            "memories": self._curiosity.get_state(),
            "backlog": self._backlog.get_state(),
            "updates": self.updates,
            "scorings": self._scorings,
            "starts": self._starts.copy(),
            "reached": self._reached.copy(),
            "first_observations": list(self._first_observations),
            "scores": list(self._scores),
        }

    @on_own_device
    def set_state(self, state: dict[str, Any]) -> None:
        self._agent.set_state(self._agent.get_state() | state["bonus_weights"])
        self._epochs.gradient_step.adam.set_state(state["adam"])
        self._curiosity.set_state(state["memories"])
        self._backlog.set_state(state["backlog"])
        self.updates, self._scorings = state["updates"], state["scorings"]
        self._starts, self._reached = state["starts"].copy(), state["reached"].copy()
        self._first_observations, self._scores = Moments(*state["first_observations"]), Moments(*state["scores"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the bonus's state to one npz file."""
        file = Path(path).expanduser()
        content = {"settings": self._settings(), "spec": self._agent.spec.to_dict(), "portable": self.get_state()}
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            write_archive(file, content)
        except OSError as error:
            raise UsageError(f"cannot write {file}: {error.strerror}. Give a file that can be written.") from error

    def load(self, path: str | os.PathLike[str]) -> None:
        """Restores the state that `save` wrote. This bonus must have been made with the same arguments."""
        file = Path(path).expanduser()
        if not file.is_file() or "portable" not in (content := read_archive(file)):
            raise UsageError(f"{file} is not a saved bonus. Give a file that bonus.save wrote.")
        if (spec := EnvSpec.from_dict(content["spec"])) != self._agent.spec:
            raise UsageError(f"{file} is of an env with other spaces. Give make_bonus the env that it was saved with.")
        saved = content["settings"] | {"pad_images": spec.observation.padded}
        own = self._settings() | {"pad_images": self._agent.spec.observation.padded}
        for name in own:
            if name in saved and saved[name] != own[name]:
                raise UsageError(
                    f"{file} was saved with {name} {saved[name]!r}, not {own[name]!r}. Give make_bonus the same."
                )
        self.set_state(content["portable"])

    def _settings(self) -> dict[str, Any]:
        """Returns the settings that a saved state must match, the most important first, as JSON would store them."""
        config = self.config
        chosen = {"bonus": config.bonus, "num_envs": self.num_envs, "episodic": config.episodic}
        chosen |= config.model_dump(include={"seed", "episodic_settings", "input_scaling", "scale_actions"})
        return json.loads(json.dumps(chosen | config.bonus_settings))

    def _require_usable(self, batch: Batch, played: np.ndarray) -> None:
        """Refuses steps that do not follow from one another, before anything is remembered of them."""
        for key, values in batch.infos.items():
            if np.isnan(values[played]).any():
                raise UsageError(f"the bonus reads the info value {key!r}, which a step lacks. Give it at every step.")
        # Only a bonus with memory needs each call to continue where the last one ended.
        reached, carries_on = self._reached, ~self._starts & self._agent.remembers
        for time in range(played.shape[1]):
            differs = (batch.observations[:, time] != reached).reshape(self.num_envs, -1).any(axis=1)
            if (broken := np.flatnonzero(differs & carries_on & played[:, time])).size:
                raise UsageError(
                    f"env {broken[0]} goes on from another observation than its last step led to, though that step "
                    "was not done. Give the steps in order, with dones true at time-outs too, and call reset() "
                    "when you reset the envs yourself."
                )
            reached, carries_on = batch.next_observations[:, time], played[:, time] & ~batch.ends[:, time]

    def _score(self, batch: Batch, envs: np.ndarray) -> np.ndarray:
        """Scores the steps of some envs, and returns [len(envs), steps]. The bonus sees only those envs' episodes."""
        self._repeats.see(batch)
        trajectory = self._trajectory(batch, self._starts[envs])
        if not self.updates:
            self._warm_up(trajectory.store)

        remembering = [scorer.memories for scorer in self._agent.scorers.values() if scorer.remembers]
        all_episodes = [memories.episodes or [{} for _ in self._starts] for memories in remembering]
        for memories, episodes in zip(remembering, all_episodes, strict=True):
            memories.episodes = [episodes[env] for env in envs]
        try:
            scored = self._curiosity.score(trajectory, generator(self.config.seed, "bonus", 0, self._scorings))
        finally:
            for memories, episodes in zip(remembering, all_episodes, strict=True):
                for env, episode in zip(envs, memories.episodes, strict=True):
                    episodes[env] = episode
                memories.episodes = episodes

        notes = {name: note.numpy() for name, note in scored.tensors.notes.items()}
        self._backlog.add(batch, envs, self._backlog.steps, notes)
        latest = Moments.of(scored.bonus.ravel())
        # The prior's variance of 1 would drown a small bonus.
        self._scores = self._scores.merge(latest) if self._scorings else latest
        self._starts[envs], self._reached[envs] = batch.ends[:, -1], batch.next_observations[:, -1]
        self._scorings += 1
        return scored.bonus

    def _trajectory(self, batch: Batch, starts: np.ndarray) -> Trajectory:
        """Wraps the steps as a trajectory. The policy's outputs are left blank, since scoring does not read them."""
        observations = np.concatenate([batch.observations, batch.next_observations[:, -1:]], axis=1)
        blank = np.zeros(batch.ends.shape, np.float32)
        return Trajectory(
            store=FrameStore.of(self._agent.spec.observation, observations),
            actions=batch.actions,
            starts=np.concatenate([starts[:, None], batch.ends], axis=1),
            final_observations=batch.next_observations[batch.ends],
            infos=batch.infos,
            log_probs=blank,
            values=blank,
            game_rewards=blank,
            end_values=blank,
            memory=blank,
        )

    def _warm_up(self, store: FrameStore) -> None:
        """Fits the input scaling to the steps before the first update, as `train` does to random play."""
        agent = self._agent
        if self.config.input_scaling == "running":
            agent.scaling.update(store.moments())
        elif self.config.input_scaling == "fixed":
            seen = self._first_observations = self._first_observations.merge(store.moments())
            agent.scaling.fix(seen.mean, seen.std.mean())
        if agent.bonus is not None and agent.bonus.warmup_steps and not self._scorings:
            agent.bonus.observe(Moments.of(store.newest_frames()))

    def _check_targets(self, targets: dict[str, np.ndarray]) -> None:
        expected = self.pending_steps, self.num_envs
        for name, target in targets.items():
            if name not in LEARNER_TARGETS:
                raise UsageError(f"update takes no {name}. {suggest(name, LEARNER_TARGETS)}")
            if np.shape(target) != expected:
                raise UsageError(f"{name} has shape {np.shape(target)}, not {expected}. Give one for each scored step.")

    def _train(self, targets: dict[str, np.ndarray]) -> dict[str, float]:
        agent, rows = self._agent, self._backlog.rows(self.config.nminibatches)
        store = FrameStore.of(agent.spec.observation, rows["pairs"])
        tensors = agent.to_device(store, rows["actions"])
        tensors.notes.update({name: tf.identity(note) for name, note in rows["notes"].items()})
        by_row = {name: np.ravel(targets[name]).astype(np.float32)[rows["places"]] for name in sorted(targets)}
        if "returns" in by_row:
            by_row["returns"] = by_row["returns"][:, None]  # Of one value head.
        named: Any = collections.namedtuple("Targets", by_row)  # type: ignore[misc]
        tensors = tensors._replace(targets=named(*map(tf.identity, by_row.values())))

        steps: list[dict[str, float]] = []
        if self._epochs.gradient_step.weights:
            rng = generator(self.config.seed, "training", 0, self.updates)
            agent.embed(tensors, draw_seed(rng))
            with explaining_missing_targets(self.config.bonus, _ADVICE):
                steps, _ = self._epochs.run(tensors, rng, 1.0)
        if self.config.input_scaling == "running" and self.updates:
            agent.scaling.update(store.moments())  # Only now, so that training sees the observations as scoring did.
        return Trained.of(steps, {}).columns
