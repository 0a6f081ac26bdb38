"""Trust region policy optimisation (Schulman et al., 2015)."""

from ppo_db.learners.common.gradient_step import Minibatch
from ppo_db.learners.on_policy.npg import Npg

BACKTRACKS, BACKTRACK_FACTOR = 10, 0.8


class Trpo(Npg):
    """NPG with a backtracking line search: the step shrinks until it gains and stays within `max_kl`."""

    def update_actor(self, all_steps: Minibatch) -> dict[str, float]:
        proposal = self.natural_step.propose(all_steps)
        for backtracks in range(BACKTRACKS):
            size = BACKTRACK_FACTOR**backtracks
            surrogate, kl = self.natural_step.take(proposal, size)
            if kl <= self.config.max_kl and surrogate > proposal.surrogate:
                return {"policy_step_kl": kl, "policy_step_size": size}
        self.natural_step.undo(proposal)
        return {"policy_step_kl": 0.0, "policy_step_size": 0.0}
