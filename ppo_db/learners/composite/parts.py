"""One of the PPO agents that a team or a hierarchy is made of."""

from typing import Any

import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.seeds import draw_seed, generator
from ppo_db.config.run_config import Config
from ppo_db.learners.on_policy.ppo import Ppo
from ppo_db.learners.on_policy.targets import Targets
from ppo_db.models.batch import Transitions
from ppo_db.models.policies import PolicyOutput
from ppo_db_envs.spec import EnvSpec


def part_agent(config: Config, spec: EnvSpec, number: int, **changes: Any) -> Agent:
    """The first part has the run's own seed, so that alone it is the agent that PPO would make."""
    seed = int(draw_seed(generator(config.seed, "parts", number))) if number else config.seed
    return Agent(config.model_copy(update={"algo": "ppo", "algo_settings": {}, "seed": seed} | changes), spec)


class PartPpo(Ppo):
    """PPO on only some rows of a rollout. If its policy has a `central_critic`, that reads the rows' notes."""

    valid: np.ndarray | None = None
    """[N, T], the rows of the next rollout to train on. Without it, all."""

    def minibatches(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows are repeated to fill the usual size, which needs no other graph."""
        minibatches = super().minibatches(count, rng)
        if self.valid is None:
            return minibatches
        return np.resize(minibatches[self.valid.ravel()[minibatches]], minibatches.shape)

    def _run_policy(self, batch: Transitions[Targets]) -> PolicyOutput:
        output = super()._run_policy(batch)
        critic = getattr(self.policy, "central_critic", None)
        return output if critic is None else output._replace(values=critic(batch.targets.notes).values)
