"""The natural policy gradient (Kakade, 2001)."""

from collections.abc import Callable

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.gradient_step import Minibatch
from ppo_db.learners.on_policy.natural_step import NaturalStep
from ppo_db.learners.on_policy.update_rule import UpdateRule


class Npg(UpdateRule):
    """Moves the policy by one natural gradient step, with a KL divergence of `max_kl`, and then trains the critic."""

    minibatches_train_actor = False

    def __init__(self, agent: Agent, communicator: Communicator, progress: Callable[[], None]) -> None:
        super().__init__(agent, communicator, progress)
        self.natural_step = NaturalStep(agent, self.policy, communicator, progress)

    def update_actor(self, all_steps: Minibatch) -> dict[str, float]:
        proposal = self.natural_step.propose(all_steps)
        _, kl = self.natural_step.take(proposal, 1.0)
        return {"policy_step_kl": kl, "policy_step_size": 1.0}
