"""Count bonuses pay for states that were seldom visited (Strehl and Littman, 2008; Henaff et al., 2023)."""

import hashlib

import numpy as np

from ppo_db.bonuses.memory import MemoryBonus
from ppo_db.config.bonuses.memory import CountingSettings, CountSettings, EpisodicCountSettings
from ppo_db.models.layers import Layers
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts.episodic import episodic_counts
from ppo_db_rollouts.lifelong import lifelong_counts
from ppo_db_rollouts.play import Play, Stretch


class CountingBonus(MemoryBonus):
    """The base of bonuses that count visits. A state is a 64-bit hash of the observation, or of an `info` value."""

    def __init__(self, spec: EnvSpec, settings: CountingSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self.info_keys = [settings.count_key] if settings.count_key else []

    def visits_in_episode(self, play: Play) -> np.ndarray:
        """Counts the episode's visits to the state that each step reached, this visit included: [envs, steps]."""
        visits = np.ones(play.shape, np.int64)
        for stretch in play.stretches:
            first, reached = self._first_key(play, stretch), self._reached_keys(play, stretch)
            visits[stretch.steps] = episodic_counts(stretch.memory, first, reached, self.settings.episodic_memory)
        return visits

    def _first_key(self, play: Play, stretch: Stretch) -> np.ndarray:
        if self.settings.count_key:
            return np.zeros(0, np.uint64)  # An episode's first observation has no `info` to count.
        return self._hashed(play.observations_at(stretch.env, [stretch.times.start]))

    def _reached_keys(self, play: Play, stretch: Stretch) -> np.ndarray:
        if self.settings.count_key:
            return self._hashed(play.infos[self.settings.count_key][stretch.steps])
        return self._hashed(play.next_observations_at(*stretch.steps))

    def _hashed(self, values: np.ndarray) -> np.ndarray:
        rows = values.reshape(len(values), -1)
        if self.settings.count_width:
            rows = np.round(rows / self.settings.count_width)
        rows = rows + 0  # Turns −0.0 into 0.0, whose bytes differ.
        return np.frombuffer(b"".join(hashlib.sha1(row.tobytes()).digest()[:8] for row in rows), np.uint64)


class Count(CountingBonus):
    """Pays 1 / √(visits to the state in the whole run)."""

    Settings = CountSettings

    def score_play(self, play: Play) -> np.ndarray:
        keys = np.empty(play.shape, np.uint64)
        for stretch in play.stretches:
            keys[stretch.steps] = self._reached_keys(play, stretch)
        # Transposed, so that visits are counted in the order of time and not env by env.
        visits = np.ones(play.shape, np.int64)
        visits.T[play.valid.T] = lifelong_counts(play.lifelong, keys.T[play.valid.T], self.settings.count_capacity)
        return visits**-0.5


class EpisodicCount(CountingBonus):
    """Pays 1 / √(visits to the state in this episode). With `first_visit`, it pays 1 for a first visit, else 0."""

    Settings = EpisodicCountSettings

    def score_play(self, play: Play) -> np.ndarray:
        visits = self.visits_in_episode(play)
        return (visits == 1).astype(np.float64) if self.settings.first_visit else visits**-0.5
