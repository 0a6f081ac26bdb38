"""The gradient steps that one rollout pays for.

ppo and a2c train everything in minibatches. vpg, npg and trpo first move the policy once, on the
whole rollout, and their minibatches train only the critic and the bonus.
"""

from collections.abc import Callable
from statistics import fmean

import numpy as np

from ppo_db.agent import Agent
from ppo_db.learning.gradient_step import GradientStep, WeightGroup, require_finite
from ppo_db.learning.natural_step import NaturalStep
from ppo_db.learning.objective import Metrics, Minibatch, joint_objective, policy_objective
from ppo_db.models.batch import RolloutTensors
from ppo_db.models.module import Module
from ppo_db.runtime.communicator import Communicator
from ppo_db.runtime.seeds import draw_seed


def minibatch_rows(count: int, unit: int, minibatches: int, rng: np.random.Generator | None) -> np.ndarray:
    """Splits `count` rows, in runs of `unit` that stay together: [minibatches, rows]. `rng` shuffles the runs."""
    runs = np.arange(count, dtype=np.int32).reshape(-1, unit)
    return (runs if rng is None else rng.permutation(runs)).reshape(minibatches, -1)


class UpdateRule(Module):
    """Its weights, as a module, are the state of its Adams."""

    def __init__(self, agent: Agent, communicator: Communicator, progress: Callable[[], None]) -> None:
        self._agent = agent
        self._communicator = communicator
        self._progress = progress
        config, bonus = agent.config, agent.bonus
        actor, critic = agent.policy.split_weights()
        trained = actor + critic if config.algo in ("ppo", "a2c") else critic
        groups = [WeightGroup("policy_grad_norm", trained, config.max_grad_norm)]
        if bonus is not None:
            groups.append(WeightGroup("bonus_grad_norm", bonus.trainable_weights(), bonus.max_gradient_norm))
        self.gradient_step = GradientStep(agent, joint_objective, groups, communicator)
        self.adam = self.gradient_step.adam

        self.policy_step: GradientStep | NaturalStep | None = None
        if config.algo == "vpg":
            groups = [WeightGroup("policy_step_grad_norm", actor, config.max_grad_norm)]
            self.policy_step = GradientStep(agent, policy_objective, groups, communicator)
            self.policy_adam = self.policy_step.adam
        elif config.algo in ("npg", "trpo"):
            self.policy_step = NaturalStep(agent, communicator, progress)
        self._bonus_terms = agent.engine.compile(self._bonus_terms_graph)
        self._end_epoch = agent.engine.compile(bonus.end_epoch) if bonus is not None else lambda: None

    def __call__(self, tensors: RolloutTensors, rng: np.random.Generator, remaining: float) -> dict[str, float]:
        """Returns means over the gradient steps, but the bonus's own terms as they are at the end."""
        config, bonus = self._agent.config, self._agent.bonus
        count = tensors["actions"].shape[0]
        unit = 1 if config.shuffle == "samples" else config.nsteps_per_seg

        def minibatch(rows: np.ndarray) -> Minibatch:
            return Minibatch(tensors, rows, draw_seed(rng), np.float32(remaining))

        columns = self.policy_step(minibatch(np.arange(count, dtype=np.int32))) if self.policy_step else {}
        steps = []
        for epoch in range(config.nepochs):
            if epoch and bonus is not None and bonus.embeds_every_epoch:
                self._agent.embed(tensors, draw_seed(rng))
            for rows in minibatch_rows(count, unit, config.nminibatches, None if config.shuffle == "none" else rng):
                self._progress()
                steps.append(self.gradient_step(minibatch(rows)))
            self._end_epoch()
            # The metrics are averages over ranks, so all ranks stop together.
            if 0 < config.target_kl < fmean(step["opt_approxkl"] for step in steps[-config.nminibatches :]):
                break

        columns |= {name: fmean(step[name] for step in steps) for name in steps[0]}
        if bonus is not None and (terms := self._bonus_terms(minibatch(rows))):
            final = self._communicator.mean(np.array([terms[name] for name in sorted(terms)]))
            columns |= dict(zip(sorted(terms), final.tolist(), strict=True))
        require_finite(columns)
        return columns | {"gradient_steps": len(steps), "lr": config.lr * remaining}

    def _bonus_terms_graph(self, minibatch: Minibatch) -> Metrics:
        agent, bonus = self._agent, self._agent.bonus
        assert bonus is not None
        return agent.engine.mean(
            lambda first, size: bonus.loss(minibatch.slice(agent, first, size)).terms, minibatch.rows.shape[0]
        )
