"""Stable-Baselines3's PPO with one of ppo-db's bonuses, in a maze that has a noisy TV and no reward.

pip install stable-baselines3
python examples/stable_baselines3_bonus.py --bonus db-episodic
python examples/stable_baselines3_bonus.py --bonus none
"""

import argparse
from typing import Any

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

import ppo_db

MAZE, CELLS, SOLVED_AT = "ppo_db_envs:ppo-db/Maze-TV-v0", 183, 175


def stacked(observations: list[Any]) -> Any:
    if isinstance(observations[0], dict):
        return {key: np.stack([observation[key] for observation in observations]) for key in observations[0]}
    return np.stack(observations)


class AddBonus(BaseCallback):
    """Adds a bonus to the rewards of each rollout of PPO or A2C, and then trains the bonus. Copy it as it is."""

    def __init__(self, bonus: Any, weight: float) -> None:
        super().__init__()
        self.bonus = bonus
        self.weight = weight

    def _on_training_start(self) -> None:
        self.bonus.reset()

    def _on_rollout_start(self) -> None:
        self.reached: list[Any] = []
        self.dones: list[np.ndarray] = []
        self.infos: dict[str, list[Any]] = {key: [] for key in self.bonus.info_keys}

    def _on_step(self) -> bool:
        shown, dones, infos = self.locals["new_obs"], self.locals["dones"], self.locals["infos"]
        reached = []
        for env, info in enumerate(infos):
            own = {key: part[env] for key, part in shown.items()} if isinstance(shown, dict) else shown[env]
            # An env that is done already shows its next episode.
            reached.append(info["terminal_observation"] if dones[env] else own)
        self.reached.append(stacked(reached))
        self.dones.append(dones.copy())
        for key, values in self.infos.items():
            values.append([info[key] for info in infos])
        return True

    def _on_rollout_end(self) -> None:
        buffer = self.model.rollout_buffer
        actions = buffer.actions.reshape(*buffer.rewards.shape, *self.model.action_space.shape)
        scores = self.bonus.score(buffer.observations, actions, stacked(self.reached), self.dones, self.infos)
        game_returns = buffer.returns.copy()  # The bonus cb learns to predict these.
        buffer.rewards += self.weight * self.bonus.standardised(scores)
        # The buffer has just computed its returns, without the bonus.
        buffer.compute_returns_and_advantage(last_values=self.locals["values"], dones=self.dones[-1])
        for name, value in self.bonus.update(game_returns=game_returns).items():
            self.logger.record(f"bonus/{name}", value)


class CountCells(BaseCallback):
    """Counts the cells of the maze that any env has been to, and the actions that turned the TV on."""

    def __init__(self) -> None:
        super().__init__()
        self.cells: set[tuple[int, int]] = set()
        self.watched: list[float] = []
        self.solved_after: int | None = None

    def _on_step(self) -> bool:
        self.cells.update(info["position"] for info in self.locals["infos"])
        self.watched += [info["tv"] for info in self.locals["infos"]]
        if self.solved_after is None and len(self.cells) >= SOLVED_AT:
            self.solved_after = self.num_timesteps
        return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bonus", default="db-episodic", help="A bonus of ppo-db, or none. [db-episodic]")
    parser.add_argument("--weight", type=float, default=0.1, help="The standardised bonus's weight. [0.1]")
    parser.add_argument("--steps", type=int, default=100_000, help="[100000]")
    parser.add_argument("--seed", type=int, default=0, help="[0]")
    arguments = parser.parse_args()

    envs = make_vec_env(MAZE, n_envs=16, seed=arguments.seed)
    recipe = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "learning_rate": 1e-3, "ent_coef": 0.02}
    model = PPO("MlpPolicy", envs, seed=arguments.seed, device="cpu", **recipe)
    counter = CountCells()
    callbacks: list[BaseCallback] = [counter]
    if arguments.bonus != "none":
        # The model's own view of the envs, in which it has moved an image's channels to the front.
        bonus = ppo_db.make_bonus(arguments.bonus, model.get_env(), envs.num_envs, seed=arguments.seed)
        callbacks.append(AddBonus(bonus, arguments.weight))
    model.learn(arguments.steps, callback=callbacks)

    solved = f"after {counter.solved_after:,} steps" if counter.solved_after else "never"
    last_tenth = counter.watched[-len(counter.watched) // 10 :]
    print(
        f"{len(counter.cells)} of {CELLS} cells; {SOLVED_AT} {solved}; TV actions {np.mean(last_tenth):.0%} at the end"
    )


if __name__ == "__main__":
    main()
