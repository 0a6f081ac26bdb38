"""Runs under mpiexec for test_ranks.py. One job does all its work, because starting one is slow."""

import sys
from pathlib import Path

import numpy as np

import ppo_db
from ppo_db.compute.launcher import connect
from ppo_db.learners.base import Learner
from ppo_db.learners.common.gradient_step import GradientStep
from ppo_db.learners.offline import envelope
from ppo_db.learners.on_policy.rewards import RewardStreams
from ppo_db_rollouts import Trajectory
from tests.support import TINY_ATARI, TINY_CARTPOLE, TINY_MAZE, TINY_REPLAY, rewound, those_it_has

IMITATING = {"env": "Pendulum-v1", "max_episode_steps": 7, "demos": True}
SHORT = TINY_CARTPOLE | {"nsteps_per_seg": 4, "max_episode_steps": 7}
NOISY_ATARI = TINY_ATARI | {"sticky": True, "pixel_noise": True, "box_noise": True}
CASES = {
    "db": SHORT | {"bonus": "db", "db_grad_clip": 0, "max_grad_norm": 0, "nminibatches": 2, "target_kl": 1e-12},
    "atari": NOISY_ATARI | {"bonus": "none", "network": "mlp", "hidden": "4"},
    "memory": TINY_MAZE | {"bonus": "count", "episodic": "first-visit", "nsteps_per_seg": 4, "save_rollouts": 1},
    "trpo": SHORT | {"algo": "trpo", "hidden": "8"},
    "sac": TINY_REPLAY
    | {"env": "Pendulum-v1", "algo": "sac", "nsegs_per_env": 1, "max_episode_steps": 7, "replay_size": 16},
}
MORE_CASES = {
    "mappo": TINY_CARTPOLE | {"env": "tests.composite.teams:Cues", "algo": "mappo", "nsteps_per_seg": 4},
    "atari-db": NOISY_ATARI | {"aug": True},
    "rnd": SHORT | {"bonus": "rnd"},
    "db-episodic": TINY_MAZE | {"bonus": "db-episodic", "episodic": "e3b", "nsteps_per_seg": 4},
    "gail": TINY_CARTPOLE | IMITATING | {"bonus": "gail", "nsteps_per_seg": 4},
    "gmmil": TINY_CARTPOLE | IMITATING | {"bonus": "gmmil", "nsteps_per_seg": 4, "reference_steps": 5},
    "bail": IMITATING | {"algo": "bail", "batch_size": 4, "rounds_per_update": 2, "hidden": "8", "eval_episodes": 1},
    "hierarchy": TINY_CARTPOLE
    | {"env": "tests.composite.teams:Walk-v0", "algo": "hierarchical-ppo", "nsteps_per_seg": 4, "subgoal_steps": 3},
}


def estimates_of(rows, communicator):
    """Returns and advantages of these rows of a fixed rollout, whose later envs earn much more."""
    rng = np.random.default_rng(0)
    bonus, game_rewards = rng.random((2, 4, 6)) * np.arange(1, 5)[:, None] ** 3
    values, starts = rng.random((4, 7, 2)), rng.random((4, 7)) < 0.2
    trajectory = Trajectory(None, None, None, values[rows], game_rewards[rows], starts[rows], np.zeros((1, 1, 2)), None)
    streams = RewardStreams(ppo_db.configure(env="CartPole-v1", bonus="rnd"), len(bonus[rows]), communicator)
    estimates = streams.estimate(trajectory, bonus[rows])
    return {
        "returns": estimates.returns,
        "advantages": estimates.advantages,
        "scale": estimates.columns["reward_scale"],
    }


def main(out, cases):
    communicator, envelope._MOST_VALIDATIONS = connect(), 1
    own_rows = slice(2 * communicator.rank, 2 * communicator.rank + 2)
    np.savez(out / f"estimates-{communicator.rank}", **estimates_of(own_rows, communicator))
    annealed, gradient_step = Learner._annealed, GradientStep.__call__
    latest = {}

    def noting_agent(learner):
        latest["agent"] = learner.agent
        return annealed(learner)

    def noting_first_gradient_step(self, minibatch):
        GradientStep.__call__ = gradient_step
        tensors = {name: getattr(minibatch.tensors, name) for name in ("frames", "stacks", "actions")}
        tensors |= minibatch.tensors.targets._asdict()
        tensors |= {f"embeddings/{name}": value for name, value in minibatch.tensors.embeddings.items()}
        np.savez(out / f"batch-{communicator.rank}", **tensors, rows=minibatch.rows, seed=minibatch.seed)
        np.savez(out / f"initial-{communicator.rank}", **latest["agent"].get_state())
        metrics = gradient_step(self, minibatch)
        # After one step, Adam's first moment is a tenth of the gradient that it was given.
        np.savez(out / f"applied-{communicator.rank}", **{name: 10 * m for name, m in self.adam.first.items()})
        return metrics

    Learner._annealed, GradientStep.__call__ = noting_agent, noting_first_gradient_step
    for name, settings in cases.items():
        settings = settings | those_it_has(
            settings.get("algo", "ppo"), total_envs=4, num_timesteps=96, checkpoint_every=3
        )
        settings |= {"demos": out / "demos"} if "demos" in settings else {}
        ppo_db.train(out / name, **settings)
        np.savez(out / f"{name}-final-{communicator.rank}", **latest["agent"].get_state())
        if communicator.is_root:
            rewound(out / name, out / f"{name}-resumed")
        communicator.share(None)
        ppo_db.train(out / f"{name}-resumed", resume=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), globals()[sys.argv[2]])
