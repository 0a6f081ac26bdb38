"""`ppo-db explore`, through real emulators and processes."""

import json
import os
import shutil
import signal
import subprocess

import gymnasium
import numpy as np
import pytest

import ppo_db
from ppo_db.cli.main import main
from ppo_db.config.bonuses.table import BUILT_IN
from ppo_db.storage.archive import read_archive
from ppo_db.storage.kept_episodes import episodes_of, named
from ppo_db_envs.adapter import open_env
from ppo_db_envs.atari.replaying import replay
from tests.search.worlds import Corridor, Drifting, Heavy, Opaque
from tests.support import (
    ATARI_BONUSES,
    MPIEXEC,
    PPO_DB,
    assert_documented,
    environment,
    flags,
    read_rows,
    rewound,
    run,
    untimed_rows,
    wait_until,
)

SMALL = {"total_envs": 4, "update_steps": 600, "workers": 0, "checkpoint_every": 1}
GAME = SMALL | {"env": "PrivateEye", "num_timesteps": 4200, "seed": 1, "shortening_share": 0.006}
MAZE = SMALL | {"env": "ppo-db/Maze-v0", "num_timesteps": 400, "update_steps": 200, "scaling_steps": 50}


def explore(out, **settings):
    return ppo_db.train(out, algo="explore", quiet=True, **settings).folder


def assert_same_search(one, other):
    assert len(untimed_rows(one / "progress.csv")) > 1
    assert untimed_rows(one / "progress.csv") == untimed_rows(other / "progress.csv")
    for pattern in ("episodes/*.npz", "route.npz", "visits.npz"):
        ours, theirs = ([read_archive(path) for path in sorted(run.glob(pattern))] for run in (one, other))
        np.testing.assert_equal(ours, theirs)
    ours, theirs = (read_archive(max(run.glob("checkpoints/*")))["optimizer"] for run in (one, other))
    np.testing.assert_equal(ours, theirs)


def assert_routes_replay(search):
    episodes = episodes_of(str(search))[0]
    for episode in episodes:
        played = replay(episode.tape)
        assert played.score == episode.tape.score
        assert episode.tape.last_frame in (played.last_frame, None)
    last = read_rows(search / "progress.csv")[-1]
    best = named(episodes)["best"]
    assert (best.tape.score, best.steps) == (float(last["best_score"]), int(last["best_route_steps"]))
    return episodes


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    return explore(tmp_path_factory.mktemp("search") / "run", **GAME)


def test_every_route_replays_and_there_is_one_to_each_room(search):
    episodes, last = assert_routes_replay(search), read_rows(search / "progress.csv")[-1]
    rooms = {int(name[5:]): episode for name, episode in named(episodes).items() if name.startswith("room-")}
    assert len(rooms) == int(last["rooms_seen"]) > 1
    for room, episode in rooms.items():
        assert (search / f"rooms/room-{room:03d}.png").exists() and episode.tape.last_frame is not None
    # Sticky actions did delay some moves.
    assert any((np.repeat(one.tape.actions, 4) != one.tape.executed).any() for one in episodes)
    assert "eprew" not in last and int(last["coverage"]) == len(read_archive(search / "visits.npz")["values"])
    assert_documented(search)


@pytest.mark.exhaustive
def test_a_search_that_was_killed_ends_as_an_unbroken_one(search, tmp_path):
    kill_and_resume(tmp_path, PPO_DB)
    assert_same_search(search, tmp_path)


def test_two_ranks_that_were_killed_end_as_one_unbroken_rank(search, tmp_path):
    whole = tmp_path / "whole"
    kill_and_resume(whole, [*MPIEXEC, "-n", "2", *PPO_DB], checkpoint_every=2)
    assert_same_search(search, whole)
    assert_same_search(search, explore(rewound(whole, tmp_path / "on one rank"), resume=True))


def kill_and_resume(out, program, **settings):
    command = [*program, "explore", "--out", str(out), "--resume", *flags(**GAME | settings)]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL) as job:
        wait_until(lambda: (out / "progress.csv").exists() and len(read_rows(out / "progress.csv")) >= 3)
        os.kill(json.loads((out / "status.json").read_text())["pid"], signal.SIGKILL)
        assert job.wait(60) != 0
    result = run(*command)
    assert result.returncode == 0 and "Resuming after" in result.stdout, result
    # The kill may fall between the model and its checkpoint, which a resume rightly reports.
    assert result.stdout.count("Warning") == result.stdout.count("Warning: the checkpoint has"), result


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "Breakout", "box_noise": True, "fire_at_reset": True, "protocol": "db", "workers": 2},
        pytest.param({"env": "Venture", "cells": "position"}, marks=pytest.mark.exhaustive),
        pytest.param({"env": "Skiing", "max_episode_steps": 60}, marks=pytest.mark.exhaustive),
        pytest.param({"env": "Pong", "bonus": "rnd", "scaling_steps": 20}, marks=pytest.mark.exhaustive),
        pytest.param({"env": "Qbert", "bonus": "db-episodic", "scaling_steps": 20}, marks=pytest.mark.exhaustive),
    ],
    ids=lambda settings: settings["env"],
)
def test_routes_replay_under_other_settings(tmp_path, settings):
    assert_routes_replay(explore(tmp_path, **GAME | {"num_timesteps": 1500} | settings))


def _compasses():
    for bonus in [
        *BUILT_IN,
        "none",
        "examples.episodic_bonus:NewPlaces",
        "examples.autoencoder_bonus:AutoencoderBonus",
    ]:
        if bonus not in ATARI_BONUSES:
            yield pytest.param(bonus, marks=() if bonus == "db-episodic" else pytest.mark.exhaustive)


@pytest.mark.parametrize("bonus", list(_compasses()))
def test_any_bonus_is_a_compass_and_resumes_exactly(tmp_path, bonus):
    settings = {"cb": {"cb_game_rewards": False}}.get(bonus, {})
    whole = explore(tmp_path / "whole", **MAZE, bonus=bonus, batch_size=16, **settings)
    assert_same_search(whole, explore(rewound(whole, tmp_path / "resumed"), resume=True))
    rows = read_rows(whole / "progress.csv")
    assert ("bonus_mean" in rows[-1]) == (bonus != "none") and int(rows[-1]["coverage"]) > 10


def test_a_bonus_that_names_cells_must_not_be_negative(tmp_path):
    with pytest.raises(ppo_db.TrainingFailure, match="must not be negative, but it scored -1"):
        explore(tmp_path, **MAZE, bonus="tests.toy_bonuses:NegativeCells")


def test_the_route_through_a_maze_reaches_its_goal(tmp_path):
    settings = {"env": "ppo-db/Maze-Noise-v0", "env_kwargs": {"goal_reward": 1}, "cells": "position"}
    stored = read_archive(explore(tmp_path, **settings, num_timesteps=15_000) / "route.npz")
    env, rewards = open_env(lambda: gymnasium.make(settings["env"], goal_reward=1)), []
    env.reset(seed=stored["seed"])
    for move in stored["moves"]:
        env.reseed(int(move["seed"]))
        rewards += [env.step(move["action"])[1] for _ in range(move["steps"])]
    assert (sum(rewards), rewards[-1], len(rewards)) == (stored["score"], 1, stored["steps"])
    assert 70 <= stored["steps"] <= 150


def test_a_better_route_from_after_the_checkpoint_is_not_lost(search, tmp_path):
    copy = rewound(search, tmp_path / "copy")
    late = max((copy / "episodes").iterdir())
    shutil.copy(late, late.with_name("episode-000000999999.npz"))
    explore(copy, resume=True)
    assert late.with_name("episode-000000999999.npz").exists()


def test_the_defaults():
    game = ppo_db.configure(algo="explore", env="Venture")
    assert (game.bonus, game.sticky, game.noop_max, game.max_episode_steps) == ("sprite-count", True, 0, 27_000)
    by_key = ppo_db.configure(algo="explore", env="Venture", cells="position", protocol="db")
    assert (by_key.bonus, by_key.sticky, by_key.algo_settings["cell_size"]) == ("none", False, [8, 8, 1])
    assert ppo_db.configure(algo="explore", env="ppo-db/Maze-v0").bonus == "rnd"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--env CartPole-v1", "it has no get_state method"),
        ("--env Pong --wrapper ClipReward(min_reward=0)", "Leave --wrapper out"),
        ("--env Pong --cells position", "has no 'position' in the info"),
        ("--env Pitfall --cells postion", "Did you mean position?"),
        ("--env Pitfall --cells position --cell_size 8,8", "one for each of 3 elements"),
        ("--env Pitfall --cells position --bonus rnd", "Give only one"),
        ("--env Pitfall --cells position --cell_size 8", "would merge rooms. Give 8,8,1"),
        ("--env Pitfall --cell_size 8", "Give --cells KEY"),
        ("--env Pitfall --archive_size 1e7", "Lower --archive_size"),
        ("--env Pitfall --bonus gail", "not for novelty"),
        ("--env Pitfall --bonus cb", "--cb_game_rewards 0"),
        ("--env Pitfall --algo dqn", "takes no --algo"),
        ("--env Pitfall --gamma 0.9", "not of explore"),
        ("--env Pitfall --shortest_move 13", "exceeds longest_move"),
        ("--env Pitfall --moves_per_expedition 1", "no state would be saved"),
        ("--env ppo-db/Maze-v0 --bonus sprite-count", "reads Atari screens"),
        ("--env ppo-db/Maze-v0 --wrapper FrameStackObservation(stack_size=3)", "wrapper that remembers"),
    ],
)
def test_bad_input_is_refused_before_start_up(tmp_path, capsys, words, cause):
    assert main(["explore", *words.split(), "--num_timesteps", "1", "--out", str(tmp_path / "run")]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "run").exists()


@pytest.mark.parametrize(("env", "cause"), [(Drifting, "played out differently"), (Opaque, "cannot be stored")])
def test_an_env_with_a_faulty_state_is_refused(tmp_path, env, cause):
    with pytest.raises(ppo_db.UsageError, match=cause):
        explore(tmp_path, env=env, cells="position", num_timesteps=1)


def test_states_that_do_not_fit_in_memory_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("ppo_db.jobs.probing.memory_limit", lambda: 8e9)
    with pytest.raises(ppo_db.UsageError, match=r"10,000 of them, at 0.8 MB each, do not fit into 4.0 GB"):
        explore(tmp_path, env=Heavy, cells="position", num_timesteps=1)


@pytest.mark.parametrize(
    ("options", "score", "is_marked"),
    [
        ({"rewards": {2: -1, 9: 5}}, 4, True),
        ({"rewards": {9: 5}}, 5, False),
        ({"rewards": {5000: 0}, "step_cost": 1}, None, True),
    ],
)
def test_a_score_that_the_game_could_take_back_is_marked(tmp_path, capsys, options, score, is_marked):
    explore(tmp_path, env=lambda: Corridor(**options), cells="position", num_timesteps=2000, update_steps=1000)
    assert main(["stats", str(tmp_path), "--json"]) == 0
    (run,) = json.loads(capsys.readouterr().out)
    assert (run["best_score"], "could still take points back" in str(run["notes"])) == (score, is_marked)


def test_an_env_from_a_function_is_searched(tmp_path):
    out = explore(tmp_path, env=lambda: Corridor({30: 5}), cells="position", num_timesteps=3000, update_steps=1000)
    assert float(read_rows(out / "progress.csv")[-1]["best_score"]) == 5
