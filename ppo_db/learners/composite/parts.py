"""The parts of a team or a hierarchy, each of which is a PPO agent."""

from typing import Any

import numpy as np

from ppo_db.agent import Agent, guest_agent
from ppo_db.compute.seeds import draw_seed, generator
from ppo_db.config.run_config import Config
from ppo_db.learners.on_policy.ppo import Ppo
from ppo_db.learners.on_policy.targets import Targets
from ppo_db.models.batch import Transitions
from ppo_db.models.policies import PolicyOutput
from ppo_db_envs.spec import EnvSpec


def part_agent(config: Config, spec: EnvSpec, number: int, **changes: Any) -> Agent:
    """Builds one part. The first has the run's own seed, so that a team of one equals plain PPO."""
    seed = int(draw_seed(generator(config.seed, "parts", number))) if number else config.seed
    own = config.model_copy(update={"algo": "ppo", "algo_settings": {}, "seed": seed} | changes)
    return guest_agent(own, spec, insist=False)


class PartPpo(Ppo):
    """Runs PPO on only the valid rows of a rollout. A `central_critic` gets its inputs from the rows' notes."""

    valid: np.ndarray | None = None
    """[envs, steps], true at the steps of the next rollout to train on. None means all."""

    def minibatches(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Valid rows are repeated to fill minibatches of the usual size, so that no other graph is traced."""
        minibatches = super().minibatches(count, rng)
        if self.valid is None:
            return minibatches
        return np.resize(minibatches[self.valid.ravel()[minibatches]], minibatches.shape)

    def _run_policy(self, batch: Transitions[Targets]) -> PolicyOutput:
        output = super()._run_policy(batch)
        critic = getattr(self.policy, "central_critic", None)
        return output if critic is None else output._replace(values=critic(batch.targets.notes).values)
