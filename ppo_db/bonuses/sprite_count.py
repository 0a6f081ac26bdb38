"""`sprite-count` pays for a sprite in a place where it has seldom been. It has no networks, and is this project's own.

Counting whole screens would multiply the player's places by those of every enemy. Counting each sprite alone adds them.
"""

import itertools

import numpy as np

from ppo_db.bonuses.memory import MemoryBonus
from ppo_db.bonuses.sprites import PAIR_MASK, SPRITE_BITS, find_scene, find_sprites, pairs_of
from ppo_db.config.bonuses.memory import SpriteCountSettings
from ppo_db_rollouts.lifelong import lifelong_counts
from ppo_db_rollouts.play import Play
from ppo_db_rollouts.search.compasses import count_novelty


class SpriteCount(MemoryBonus):
    """Counts each (scene, tile, shade) of a sprite, in the episode and in the run. A step pays for its rarest.

    Pairs of sprites are counted too, and pay less. They tell two rooms apart that differ only in their enemies.
    """

    Settings = SpriteCountSettings

    def score_play(self, play: Play) -> np.ndarray:
        bonus, play.cells = np.zeros(play.shape), np.zeros(play.shape, np.int64)
        capacity = self.settings.count_capacity
        for stretch in play.stretches:
            by_step = [self._keys(play, observation) for observation in play.next_observations_at(*stretch.steps)]
            keys = np.concatenate(by_step)
            in_episode = lifelong_counts(stretch.memory, keys, capacity)
            in_run = lifelong_counts(play.lifelong.setdefault("counts", {}), keys, capacity)
            novelty = count_novelty(in_episode, in_run, self.settings.lifelong_power)
            novelty[keys & PAIR_MASK > 0] *= self.settings.pair_weight
            firsts = np.cumsum([0, *map(len, by_step)])
            rarest = [first + novelty[first:stop].argmax() for first, stop in itertools.pairwise(firsts)]
            scenes = firsts[1:] - 1
            scene_factor = (in_episode[scenes] * in_run[scenes]) ** -self.settings.scene_power
            bonus[stretch.steps], play.cells[stretch.steps] = novelty[rarest] * scene_factor, keys[rarest]
        return bonus

    def _keys(self, play: Play, observation: np.ndarray) -> np.ndarray:
        """Returns a key for each sprite and each pair, and last one for the scene itself."""
        frames = np.ascontiguousarray(np.moveaxis(observation, -1, 0))
        scene = find_scene(play.lifelong.setdefault("scenes", {}), frames, self.settings.scenes)
        sprites = find_sprites(frames, scene)
        return scene.number << SPRITE_BITS | np.concatenate([sprites, pairs_of(sprites), [0]])
