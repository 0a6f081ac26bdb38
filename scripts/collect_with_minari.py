"""Writes tests/data/minari/ with Minari's own collector. A linear rule plays CartPole.

It imports nothing of ppo-db, and runs in an environment of its own, with MINARI_DATASETS_PATH set to that folder:

    pip install "minari[create,hdf5]" pillow
"""

import gymnasium
import minari

if __name__ == "__main__":
    env = minari.DataCollector(gymnasium.make("CartPole-v1", max_episode_steps=150))
    for seed in range(3):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            observation, _, terminated, truncated, _ = env.step(int(observation @ [0.1, 0.5, 5, 1] > 0))
            ended = terminated or truncated
    env.create_dataset("balance-v0", algorithm_name="A linear rule", description="For the tests of ppo-db")
