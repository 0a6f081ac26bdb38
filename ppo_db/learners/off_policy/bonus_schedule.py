"""Trains the bonus on samples of the replay, with a batch size and a frequency of its own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.seeds import draw_seed
from ppo_db.learners.common.bonus_training import BonusTraining, explaining_missing_targets
from ppo_db.learners.common.curiosity import Scored
from ppo_db.learners.common.epochs import Trained
from ppo_db.learners.common.gradient_step import GradientStep, Minibatch
from ppo_db.learners.common.rewards import GAME_REWARDS
from ppo_db_rollouts import Trajectory
from ppo_db_rollouts.replay import Replay
from ppo_db_rollouts.windows import window_returns

STEPS_PER_EPOCH = 8
"""The bonus's `end_epoch` is called after this many gradient steps, as it is in PPO by default."""
_NOTE = "note/"


class BonusTargets(NamedTuple):
    game_returns: tf.Tensor  # [B], up to the end of the round in which the step was played


class BonusSchedule:
    """Takes a gradient step of the bonus every `bonus_every` env steps, if the bonus has weights to train."""

    def __init__(self, agent: Agent, communicator: Communicator, progress: Callable[[], None]) -> None:
        self._agent = agent
        self._settings: Any = agent.config.learner_settings
        self._progress = progress
        self._steps: list[dict[str, float]] = []  # The metrics since `take_columns`
        self._bonus = bonus = BonusTraining(agent, communicator)
        step = GradientStep(agent, lambda batch, _: bonus.objective(batch), bonus.groups, communicator, bonus.summarise)
        self._step = step if step.weights else None
        self._advice = f"which {agent.config.algo} does not estimate. Use an on-policy --algo, such as ppo."

    def extras(self, trajectory: Trajectory, scored: Scored) -> dict[str, np.ndarray]:
        """Returns the arrays that the replay must store with these steps, for the bonus's loss."""
        config, shape = self._agent.config, trajectory.game_rewards.shape
        game = GAME_REWARDS[config.game_reward](trajectory.game_rewards)
        returns = window_returns(game, trajectory.ends, ~trajectory.ends, config.gamma).returns
        extras = {"game_returns": returns.astype(np.float32)}
        for name, note in scored.tensors.notes.items():
            extras[_NOTE + name] = note.numpy().reshape(*shape, *note.shape[1:])
        return extras

    def train(self, replay: Replay, before: int, after: int, rng: np.random.Generator, remaining: float) -> None:
        """Takes the gradient steps that fall due as the run's step count goes from `before` to `after`."""
        every = self._settings.bonus_every
        for number in range(before // every + 1, after // every + 1):
            if self._step:
                self._progress()
                with explaining_missing_targets(self._agent.config.bonus, self._advice):
                    self._steps.append(self._step(self._minibatch(replay, rng, remaining)))
            if number % STEPS_PER_EPOCH == 0:
                self._bonus.end_epoch()

    def take_columns(self, replay: Replay, rng: np.random.Generator) -> Trained:
        """Returns the means of the gradient steps since the last call, and the loss's terms on one more sample."""
        steps, self._steps = self._steps, []
        if not self._step:
            return Trained({}, {})
        with explaining_missing_targets(self._agent.config.bonus, self._advice):
            return Trained.of(steps, self._bonus.terms(self._minibatch(replay, rng, 1.0)))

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
