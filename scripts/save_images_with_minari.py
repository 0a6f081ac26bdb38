"""Writes tests/data/minari/tiles-v0 with the last Minari that stored raw images. A faint tile moves to the right.

It imports nothing of ppo-db, and runs in an environment of its own, with MINARI_DATASETS_PATH set to tests/data/minari:

    pip install "minari[hdf5]==0.5.2"
"""

import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

if __name__ == "__main__":
    tiles = np.zeros((3, 40, 40), np.uint8)
    tiles[range(3), 20, [12, 20, 28]] = 5
    ends = {"terminations": [False, True], "truncations": [False, False]}
    minari.create_dataset_from_buffers(
        "tiles-v0",
        [EpisodeBuffer(observations=tiles, actions=np.array([0, 1]), rewards=[1.0, 1.0], **ends)],
        observation_space=spaces.Box(0, 255, (40, 40), np.uint8),
        action_space=spaces.Discrete(2),
        description="For the tests of ppo-db",
    )
