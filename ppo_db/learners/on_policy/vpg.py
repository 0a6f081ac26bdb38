"""The vanilla policy gradient (Williams, 1992), with a learned baseline."""

from collections.abc import Callable

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.adam import WeightGroup
from ppo_db.learners.common.gradient_step import GradientStep, Minibatch
from ppo_db.learners.on_policy.update_rule import UpdateRule


class Vpg(UpdateRule):
    """Takes one Adam step of the policy network on the whole rollout, and then trains the critic."""

    minibatches_train_actor = False

    def __init__(self, agent: Agent, communicator: Communicator, progress: Callable[[], None]) -> None:
        super().__init__(agent, communicator, progress)
        actor, _ = self.policy.split_weights()
        group = WeightGroup("policy_step_grad_norm", actor, self.config.max_grad_norm)
        self._actor_step = GradientStep(agent, self.policy_objective, [group], communicator)
        self.optimisers.policy_adam = self._actor_step.adam

    def update_actor(self, all_steps: Minibatch) -> dict[str, float]:
        return self._actor_step(all_steps)
