"""Trains the bonus on samples of the replay, at a batch size and a period of its own."""

import contextlib
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import draw_seed
from ppo_db.errors import UsageError
from ppo_db.learners.common.bonus_training import BonusTraining
from ppo_db.learners.common.curiosity import Scored
from ppo_db.learners.common.gradient_step import GradientStep, Metrics, Minibatch
from ppo_db.learners.common.reward_scales import GAME_REWARDS
from ppo_db.models.batch import Transitions
from ppo_db_rollouts import Trajectory
from ppo_db_rollouts.replay import Replay
from ppo_db_rollouts.windows import window_returns

STEPS_PER_EPOCH = 8
"""Gradient steps between calls of the bonus's `end_epoch`: as many as an epoch of PPO has by default."""
_NOTE = "note/"
_OF_ON_POLICY_LEARNERS = ("advantages", "returns", "log_probs")


class BonusTargets(NamedTuple):
    game_returns: tf.Tensor  # [B], up to the end of the round in which the step was played


class BonusSchedule:
    """Does nothing for an agent whose bonus has no weights to train."""

    def __init__(self, agent: Agent, communicator: Communicator, progress: Callable[[], None]) -> None:
        self._agent = agent
        self._settings: Any = agent.config.learner_settings
        self._progress = progress
        self._steps: list[dict[str, float]] = []  # The metrics since `take_columns`
        self._step: GradientStep | None = None
        if agent.bonus is not None:
            self._bonus = BonusTraining(agent, agent.bonus, communicator)
            step = GradientStep(agent, self._objective, self._bonus.groups, communicator, BonusTraining.summarise)
            self._step = step if step.weights else None

    def extras(self, trajectory: Trajectory, scored: Scored) -> dict[str, np.ndarray]:
        """What the replay must keep with these steps for the bonus's loss."""
        config, shape = self._agent.config, trajectory.game_rewards.shape
        game = GAME_REWARDS[config.game_reward](trajectory.game_rewards)
        extras = {"game_returns": np.float32(window_returns(game, trajectory.ends, ~trajectory.ends, config.gamma)[0])}
        for name, note in scored.tensors.notes.items():
            extras[_NOTE + name] = note.numpy().reshape(*shape, *note.shape[1:])
        return extras  # type: ignore[return-value]

    def train(self, replay: Replay, before: int, after: int, rng: np.random.Generator, remaining: float) -> None:
        """The gradient steps that the run's steps from `before` to `after` pay for."""
        every = self._settings.bonus_every
        for number in range(before // every + 1, after // every + 1):
            if self._step:
                self._progress()
                self._steps.append(self._step(self._minibatch(replay, rng, remaining)))
            if self._agent.bonus is not None and number % STEPS_PER_EPOCH == 0:
                self._bonus.end_epoch()

    def take_columns(self, replay: Replay, rng: np.random.Generator) -> tuple[dict[str, float], dict[str, float]]:
        """Means over the gradient steps since the last call, and the bonus's own columns on one more sample."""
        steps, self._steps = self._steps, []
        if not self._step:
            return {}, {}
        with self._explaining_what_it_lacks():
            terms = self._bonus.terms(self._minibatch(replay, rng, 1.0))
        names = [name for name in (steps[0] if steps else ()) if name not in terms]
        return {name: fmean(step[name] for step in steps) for name in names}, terms

    def get_state(self) -> dict[str, np.ndarray]:
        return self._step.adam.get_state() if self._step else {}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        if self._step:
            self._step.adam.set_state(state)

    def _minibatch(self, replay: Replay, rng: np.random.Generator, remaining: float) -> Minibatch:
        store, fields, _ = replay.sample(rng, self._settings.bonus_batch_size)
        tensors = self._agent.to_device(store, fields["actions"])
        self._agent.embed(tensors, draw_seed(rng))
        notes = {name.removeprefix(_NOTE): fields[name][:, 0] for name in fields if name.startswith(_NOTE)}
        tensors = tensors._replace(notes=notes, targets=BonusTargets(fields["game_returns"][:, 0]))
        return Minibatch(tensors, np.arange(len(store.index), dtype=np.int32), draw_seed(rng), np.float32(remaining))

    def _objective(self, batch: Transitions, remaining: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        with self._explaining_what_it_lacks():
            return self._bonus.objective(batch)

    @contextlib.contextmanager
    def _explaining_what_it_lacks(self) -> Iterator[None]:
        try:
            yield
        except KeyError as error:
            if error.args[0] not in _OF_ON_POLICY_LEARNERS:
                raise
            config = self._agent.config
            raise UsageError(
                f"the bonus {config.bonus} learns from {error.args[0]}, which {config.algo} does not estimate. "
                "Use an on-policy --algo, such as ppo."
            ) from None
