"""BAIL (Chen et al., 2020): cloning of only the best steps, those whose returns come nearest to an upper envelope."""

import math
from collections.abc import Callable

import numpy as np

from ppo_db.compute.seeds import generator
from ppo_db.datasets.demonstrations import Demonstrations
from ppo_db.learners.common.survey import InputSurvey
from ppo_db.learners.offline.cloning import Cloning
from ppo_db.learners.offline.envelope import Envelope
from ppo_db_rollouts.windows import window_returns

_ENVELOPE_ERROR = 0.25
"""How far the envelope is taken to err, as a share of the standard deviation of its values."""


class Bail(Cloning):
    """Chooses the steps to clone once, before the first update."""

    def start(self, survey: InputSurvey | None = None) -> None:
        super().start(survey)
        self.communicator.on_root(self._choose_rows, lambda: self.progress("envelope"))
        self.rows = self.communicator.broadcast(self.rows)

    def _choose_rows(self, keep_up: Callable[[], None]) -> None:
        config, rows = self.agent.config, self.rows
        returns = completed_returns(self.data, config.gamma)[rows]
        envelope = Envelope(self.agent, lambda chosen: self.transitions(chosen).observations.scaled)
        envelope.fit(rows, returns, self.settings.envelope_weight, generator(config.seed, "envelope steps"), keep_up)
        values, share = envelope.values(rows), self.settings.kept_share
        kept = best_steps(returns, values, share)
        if self.settings.keep_good_episodes:
            episodes = np.searchsorted([episode.stop for episode in self.data.episodes], rows, side="right")
            kept = np.union1d(kept, steps_of_good_episodes(returns, values, episodes, share))
        self.rows = rows[kept]


def completed_returns(data: Demonstrations, gamma: float) -> np.ndarray:
    """Returns each step's discounted return. Episodes that timed out are extended, to be fair to their late steps.

    Such an episode continues as it did from the earlier state that is nearest to its last one. That state must have at
    least as many steps after it as the step in question has before it.
    """
    returns = []
    for rows, terminated in zip(data.episodes, data.terminated, strict=True):
        count, always = len(rows), np.ones((1, len(rows)), bool)
        own = window_returns(data.rewards[None, rows], ~always, always, gamma).returns[0]
        if not terminated:
            last = np.float32(data.pairs(rows[-1:])[0, 1])
            distances = np.array(
                [np.square(data.pairs(rows[row : row + 1])[0, 0] - last).sum() for row in range(count)]
            )
            is_nearest_so_far = distances == np.minimum.accumulate(distances)
            nearest = np.maximum.accumulate(np.where(is_nearest_so_far, np.arange(count), 0))
            left = count - np.arange(count)
            own = own + gamma**left * own[nearest[np.minimum(left, count - 1)]]
        returns.append(own)
    return np.concatenate(returns)


def best_steps(returns: np.ndarray, values: np.ndarray, share: float) -> np.ndarray:
    """Returns the best steps' indices. It ranks by return / value, as the paper does, unless any is not positive."""
    merits = returns / values if min(returns.min(), values.min()) > 0 else returns - values
    return np.sort(np.argsort(-merits, kind="stable")[: math.ceil(share * len(merits))])


def steps_of_good_episodes(returns: np.ndarray, values: np.ndarray, episodes: np.ndarray, share: float) -> np.ndarray:
    """Returns the steps of the episodes whose median step is among the best `share`, up to the envelope's error.

    Among equally good steps, that error alone decides the ranking. The best of them would then all lie where the
    envelope is easy to fit, such as at a goal, and none on the way there. `episodes` numbers each step's episode.
    """
    shortfalls = values - returns
    allowed = np.quantile(shortfalls, share) + _ENVELOPE_ERROR * values.std()
    by_episode = np.split(shortfalls, np.flatnonzero(np.diff(episodes)) + 1)
    return np.flatnonzero(np.concatenate([np.full(len(own), np.median(own) <= allowed) for own in by_episode]))
