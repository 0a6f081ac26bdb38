"""n-step Q learning (Mnih et al., 2016), with synchronous workers."""

import functools

import numpy as np

from ppo_db.compute.seeds import generator
from ppo_db.learners.off_policy.q_learning import QLearning

FINAL_EPSILONS = {0.1: 0.4, 0.01: 0.3, 0.5: 0.3}
"""The final values of ε that the paper draws for its workers, each with its probability."""


class NStepQLearning(QLearning):
    """Learns only from the newest round. Each step's return runs to the end of the round, or of its episode."""

    replays = False
    learns_from_fresh_play = True

    def final_epsilon(self) -> np.ndarray:
        return self._drawn_epsilons if self.settings.mixed_epsilons else super().final_epsilon()

    @functools.cached_property
    def _drawn_epsilons(self) -> np.ndarray:
        rng = generator(self.config.seed, "final epsilons", self._communicator.rank)
        envs = self.config.envs_per_rank(self._communicator.size)
        return rng.choice(list(FINAL_EPSILONS), envs, p=list(FINAL_EPSILONS.values()))
