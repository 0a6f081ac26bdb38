import functools

import numpy as np
import pytest

from ppo_db_envs import AtariEnv, AtariOptions, InProcessVecEnv
from ppo_db_envs.vector.buffers import Episode
from ppo_db_rollouts import Rollout
from ppo_db_rollouts.actor import UniformActor
from ppo_db_rollouts.episodes import EpisodeStatistics, PlayReport
from tests.toys import Counter


class CountingActor(UniformActor):
    """Values an observation at its step count, and remembers how many steps it has taken."""

    def __init__(self, spec):
        super().__init__(spec, memory_width=1)

    def decide(self, observations, memory, noise):
        decision = super().decide(observations, memory, noise)
        return decision._replace(actions=noise % 2, values=observations[:, :1].copy(), memory=memory + 1)


@pytest.mark.parametrize(("lumps", "padding"), [(1, "repeat"), (2, "zeros")])
def test_stored_frames_rebuild_what_the_envs_showed(lumps, padding):
    options = AtariOptions(box_noise=True, max_episode_steps=5, stack_padding=padding)
    factory = functools.partial(AtariEnv, "Pong", options)
    with InProcessVecEnv(factory, 2, lumps=lumps) as envs, InProcessVecEnv(factory, 2) as twin:
        envs.reset([0, 1])
        twin.reset([0, 1])
        rollout = Rollout(envs, UniformActor(envs.spec.action), steps=7)
        for update in range(3):
            trajectory = rollout.collect(np.random.default_rng(update))
            np.testing.assert_array_equal(trajectory.store.observations(0), twin.observations)
            for time, actions in enumerate(trajectory.actions.T, start=1):
                np.testing.assert_array_equal(trajectory.store.observations(time), twin.step(actions).observations)


def test_scores_do_not_leak_across_time_outs():
    with InProcessVecEnv(functools.partial(Counter, limit=10), 3) as envs:
        envs.reset(range(3))
        rollout = Rollout(envs, CountingActor(envs.spec.action), steps=8)
        trajectories = [rollout.collect(np.random.default_rng(update)) for update in range(5)]
    recount = np.hstack([trajectory.actions for trajectory in trajectories]).reshape(3, 4, 10).sum(axis=2)
    logged = [episode[:3] for trajectory in trajectories for _, episode in trajectory.episodes]
    assert logged == [(env, recount[env, number], 10) for number in range(4) for env in range(3)]


@pytest.mark.parametrize(("bootstrap", "beyond"), [(True, 3), (False, 0)])
def test_memory_restarts_with_episodes_and_time_outs_can_be_valued(bootstrap, beyond):
    with InProcessVecEnv(functools.partial(Counter, limit=3), 1) as envs:
        envs.reset([0])
        rollout = Rollout(envs, CountingActor(envs.spec.action), steps=4, bootstrap_timeouts=bootstrap)
        first, second = (rollout.collect(np.random.default_rng(0)) for _ in range(2))
    assert (first.memory.ravel().tolist(), second.memory.ravel().tolist()) == ([0, 1, 2, 0], [1, 2, 0, 1])
    assert first.starts.tolist() == [[True, False, False, True, False]]
    assert first.end_values.ravel().tolist() == [0, 0, beyond, 0]


@pytest.mark.parametrize("lumps", [1, 2])
def test_time_outs_are_told_from_terminations_and_final_observations_are_kept(lumps):
    class Scripted(UniformActor):
        def draw_noise(self, rng, shape):
            return np.int32([[0, 2], [0, 0], [0, 0], [0, 2], [0, 0]])

    with InProcessVecEnv(functools.partial(Counter, limit=3), 2, lumps=lumps) as envs:
        envs.reset([0, 1])
        trajectory = Rollout(envs, Scripted(envs.spec.action), steps=4).collect(None)
    assert trajectory.truncated.astype(int).tolist() == [[0, 0, 1, 0], [0, 0, 0, 0]]
    assert trajectory.terminated.astype(int).tolist() == [[0, 0, 0, 0], [1, 0, 0, 1]]  # The last also times out.
    labels = [trajectory.store.observations(time)[env, 1] for env, time in np.argwhere(trajectory.ends)]
    assert trajectory.final_observations.T.tolist() == [[3, 1, 3], labels]


def test_episode_statistics_pool_the_ranks():
    statistics = EpisodeStatistics()
    assert statistics.columns()["eprew"] is None
    reports = [
        PlayReport([(3, Episode(0, 4.0, 10, (1,), 7))], {1: (0, 1)}, (3, 0)),
        PlayReport([(1, Episode(0, 2.0, 30, (1, 2), 9))], {1: (0, 0), 2: (1, 1), 5: (3, 0)}, (1, 1)),
    ]
    statistics.add(reports, steps_before=100, total_envs=4)
    assert [finished.step for finished in statistics.latest] == [108, 116]
    assert statistics.discoveries == [
        *[("record", 108, 1, 1, 0), ("record", 116, 3, 0, 0), ("room-1", 104, 0, 0, 1)],
        *[("room-2", 108, 1, 1, 1), ("room-5", 116, 3, 1, 0), ("first-reward", 108, 1, 1, 1)],
    ]
    assert statistics.columns() == {
        **{"epcount": 2, "eprew": 3, "eplen": 20, "eprew_recent": 3, "recent_best_ext_ret": 4, "best_ext_ret": 4},
        **{"first_reward_step": 108, "visited_rooms": 2, "pos_count": 8, "rooms_seen": 3},
    }
    statistics.add([PlayReport([(0, Episode(0, 1.0, 5))] * 100, {}, (0, 0))], steps_before=200, total_envs=4)
    columns = statistics.columns()
    assert (columns["eprew"], columns["best_ext_ret"], columns["first_reward_step"]) == (1, 4, 108)
