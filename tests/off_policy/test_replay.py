"""The ring, against a list of everything that was played."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppo_db
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.replay_files import ReplayFiles
from ppo_db_rollouts import Rollout
from ppo_db_rollouts.actor import UniformActor
from ppo_db_rollouts.replay import Replay
from tests.toys import Counter

ENVS = {
    "vectors": {"env": "tests.toys:Counter-v0"},
    "stacks": {"env": "Breakout", "max_episode_steps": 5, "pixel_noise": True},
    "stacks of zeros": {"env": "Breakout", "max_episode_steps": 3, "pixel_noise": True, "stack_padding": "zeros"},
}


@functools.cache
def play(kind):
    """Eight rounds of three steps of two envs, and what each (env, time) saw, did and led to."""
    config = ppo_db.configure(**ENVS[kind], envs_per_process=2, nminibatches=1, workers=0)
    rounds, steps = [], {}
    with ppo_db.make_envs(config) as envs:
        envs.reset([1, 2])
        rollout, rng = Rollout(envs, UniformActor(envs.spec.action, 0), 3), np.random.default_rng(0)
        for number in range(8):
            played = rollout.collect(rng)
            played.store = played.store.copy()
            seen, finals = played.store.stacked(played.store.index), iter(played.final_observations)
            for env, time in np.ndindex(2, 3):
                outcome = next(finals) if played.ends[env, time] else seen[env, time + 1]
                flags = played.terminated[env, time], played.ends[env, time]
                steps[env, 3 * number + time] = seen[env, time], outcome, played.actions[env, time], *flags
            rounds.append(played)
        return envs.spec.observation, rounds, steps


def filled(kind, rounds, capacity=7, spare=0):
    spec, played, _ = play(kind)
    replay = Replay(spec, 2, capacity, spare)
    for number, trajectory in enumerate(played[:rounds]):
        envs, times = np.indices((2, 3))
        replay.add(trajectory, {"env": envs, "time": times + 3 * number})
    return replay


def assert_samples_are_true(replay, kind, times):
    steps = play(kind)[2]
    store, fields, continues = replay.sample(np.random.default_rng(0), 150, 3)
    assert set(fields["time"][:, 0]) == set(times)
    observations = store.stacked(store.index).reshape(150, 3, 2, *store.spec.shape)
    for row, place in np.ndindex(150, 3):
        time = fields["time"][row, place]
        seen, outcome, action, terminated, ends = steps[fields["env"][row, 0], time]
        assert time == min(fields["time"][row, 0] + place, times[-1])
        assert np.array_equal(observations[row, place], [seen, outcome])
        assert (fields["actions"][row, place], fields["terminated"][row, place]) == (action, terminated)
        assert continues[row, place] == (place < 2 and time < times[-1] and not ends)


@pytest.mark.parametrize("kind", ENVS)
@pytest.mark.parametrize("rounds", [1, 3, 8])
def test_no_stack_or_sequence_crosses_the_write_position_an_episodes_start_or_two_envs(kind, rounds):
    assert_samples_are_true(filled(kind, rounds), kind, range(max(0, 3 * rounds - 7), 3 * rounds))


def test_the_play_has_terminals_and_time_outs():
    assert {step[3:] for step in play("vectors")[2].values()} == {(False, False), (False, True), (True, True)}


def test_a_step_that_both_terminates_and_times_out_is_a_terminal():
    config = ppo_db.configure(env=(factory := lambda: Counter(limit=1, action_taken=2)), algo="dqn", nsegs_per_env=1)
    with ppo_db.make_envs(config, factory) as envs:
        learner = ppo_db.ReplayOptimizer(ppo_db.Agent(config, envs.spec), envs)
        learner.step()
    assert learner.replay.newest(4).fields["terminated"].all()


@given(st.sampled_from(list(ENVS)), st.integers(3, 12), st.sets(st.integers(1, 6)))
def test_files_written_at_any_moments_restore_the_ring_as_it_was_a_round_ago(tmp_path_factory, kind, capacity, saves):
    spec, played, _ = play(kind)
    folder, replay = RunFolder(tmp_path_factory.mktemp("run")), Replay(spec, 2, capacity, spare=3)
    files, (envs, times) = ReplayFiles(replay, 0), np.indices((2, 3))
    for number, trajectory in enumerate(played):
        replay.add(trajectory, {"env": envs, "time": times + 3 * number})
        if number in saves | {7}:
            names = files.write(folder, 3 * number, lambda: None)
    restored = Replay(spec, 2, capacity, spare=3)
    ReplayFiles(restored, 0).read(folder, names, lambda: None)
    assert_samples_are_true(restored, kind, range(21 - capacity, 21))


@pytest.mark.parametrize("kind", ENVS)
def test_another_number_of_ranks_takes_over_the_steps_of_every_env(kind, tmp_path):
    """Two envs go from one rank to two, and back."""
    spec, folder = play(kind)[0], RunFolder(tmp_path)
    names = ReplayFiles(filled(kind, 8), 0).write(folder, 24, lambda: None)
    (tmp_path / "two").mkdir()
    of_two, names_of_two = RunFolder(tmp_path / "two"), []
    for rank in range(2):
        ReplayFiles(replay := Replay(spec, 1, 7), rank, 2).read(folder, names, lambda: None)
        assert set(replay.newest(7).fields["env"].flat) == {rank}
        names_of_two += ReplayFiles(replay, rank, 2).write(of_two, 24, lambda: None)
    ReplayFiles(joined := Replay(spec, 2, 7), 0).read(of_two, names_of_two, lambda: None)
    assert joined.newest(7).fields["env"].tolist() == [[0] * 7, [1] * 7]
    assert_samples_are_true(joined, kind, range(17, 24))


def test_a_frame_is_stored_once_as_bytes():
    assert filled("stacks", 1).bytes_per_time() / 2 == pytest.approx(84 * 84, abs=40)
