"""`--route` and `--self_imitation`, through real searches, emulators and processes."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

import ppo_db
from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.reading.methods import name_methods
from ppo_db.cli.main import main
from ppo_db.jobs.request import resolved_config
from ppo_db.storage.archive import read_archive, write_archive
from ppo_db.storage.kept_episodes import KeptEpisode, episodes_of, find_episode
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import plan_tasks
from ppo_db_envs.atari.replaying import replay
from ppo_db_envs.vector.buffers import Episode
from tests.analysis.synthetic import command
from tests.search.worlds import Corridor
from tests.support import (
    MPIEXEC,
    PPO_DB,
    TINY_CARTPOLE,
    assert_documented,
    assert_same_run,
    flags,
    read_rows,
    rewound,
    run,
)

SEARCH = {"algo": "explore", "total_envs": 4, "update_steps": 600, "num_timesteps": 1200, "workers": 0, "quiet": True}
TINY = {"envs_per_process": 4, "nsteps_per_seg": 24, "nminibatches": 2, "cloning_steps": 2, "workers": 0}
TINY |= {"eval_episodes": 2}
MAZE = {"env": "ppo-db/Maze-v0", "env_kwargs": {"goal_reward": 1}}


def steps_of(folder):
    return int(read_rows(folder / "progress.csv")[-1]["tcount"])


def train(out, route, updates=4, **settings):
    tiny = {name: value for name, value in TINY.items() if not (name == "cloning_steps" and "init_from" in settings)}
    total = steps_of(route) + updates * TINY["envs_per_process"] * TINY["nsteps_per_seg"]
    return ppo_db.train(out, **{"route": str(route), "num_timesteps": total, "quiet": True} | tiny | settings).folder


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    return ppo_db.train(tmp_path_factory.mktemp("search") / "qbert-1", **SEARCH, env="Qbert", seed=1).folder


@pytest.fixture(scope="module")
def learned(search, tmp_path_factory):
    """Its games are cut before Q*bert can move, so they score nothing, however much the drills earn."""
    route = shutil.copytree(search, tmp_path_factory.mktemp("route") / "search")
    settings = {"max_episode_steps": 20, "checkpoint_every": 1, "save_rollouts": 4}
    out = train(tmp_path_factory.mktemp("learned") / "run", route, **settings)
    shutil.rmtree(route)
    return out


@pytest.fixture(scope="module")
def maze(tmp_path_factory):
    return ppo_db.train(
        tmp_path_factory.mktemp("maze"), algo="explore", **MAZE, num_timesteps=15_000, quiet=True
    ).folder


def test_a_far_goal_is_searched_and_learned_where_plain_ppo_fails(maze, tmp_path):
    def score(name, **settings):
        agent = ppo_db.load_agent(ppo_db.train(tmp_path / name, **settings, num_timesteps=75_000, quiet=True))
        return np.mean([episode.score for episode in ppo_db.evaluate(agent, episodes=20)])

    assert score("route", route=str(maze)) >= 0.9
    assert score("plain", **MAZE, envs_per_process=16) == 0


def test_only_whole_games_count_and_the_steps_include_the_searchs(search, learned):
    rows, games = read_rows(learned / "progress.csv"), read_rows(learned / "monitor.csv")
    assert [int(row["tcount"]) - steps_of(search) for row in rows] == [96, 192, 288, 384]
    assert [float(row["lr"]) for row in rows] == pytest.approx([8e-4, 6e-4, 4e-4, 2e-4])
    assert float(rows[-1]["route_learned"]) > float(rows[0]["route_learned"])  # So drills did earn rewards.
    assert [(float(game["r"]), int(game["l"])) for game in games] == [(0, 20)] * 6  # One env's four, and two evaluated
    assert int(rows[-1]["epcount"]) == 6 and ppo_db.load_rollouts(learned)[0].drilling == [1, 2, 3]
    assert (float(rows[-1]["best_ext_ret"]), rows[-1]["first_reward_step"]) == (0, "")
    for episode in episodes_of(str(learned))[0]:
        assert episode.tape.is_whole_game and replay(episode.tape).score == 0
    assert_documented(learned)


def test_a_resume_is_exact_and_does_not_need_the_search(learned, tmp_path):
    gone = ppo_db.load_agent(learned).config.route  # A requeued job repeats its whole command.
    assert_same_run(learned, ppo_db.train(rewound(learned, tmp_path / "run"), route=gone, resume=True).folder)


def test_the_final_score_is_that_of_the_finished_policy(maze, tmp_path, monkeypatch):
    monkeypatch.setattr("ppo_db.jobs.trainer.evaluate", lambda *_, **__: [Episode(0, score, 9) for score in (3, 4, 8)])
    out = train(tmp_path, maze, 8, max_episode_steps=150)
    (evaluation,), rows = read_rows(out / "eval.csv"), read_rows(out / "progress.csv")
    assert ([row["epcount"] for row in rows[-2:]], evaluation["tcount"]) == (["1", "4"], rows[-1]["tcount"])
    summary = ppo_db.load_runs(out).summary
    assert (summary.final_score.item(), summary.score.item()) == (5, 5)


def test_the_seeds_of_a_method_are_pooled_although_their_searches_differ(tmp_path):
    lengths = set()
    for seed in (1, 2):
        found = ppo_db.train(tmp_path / f"{seed}/search", **SEARCH, env="Qbert", seed=seed).folder
        lengths.add(steps_of(found))
        settings = TINY | {"route": f"{found}:best@{read_rows(found / 'progress.csv')[-1]['best_route_steps']}"}
        config = resolved_config(None, None, settings | {"seed": seed})
        assert (config.num_timesteps, config.anneal_steps, config.max_episode_steps) == (801_200, 801_200, 4500)
    assert len(lengths) == 2
    runs = [Run(None, game="Qbert", method="route") for _ in range(2)]
    for seed, one in enumerate(runs, 1):
        one.set_settings(config.flat() | {"seed": seed, "route": f"runs/{seed}/search:room-7@600"})
    name_methods(runs)
    assert [one.method for one in runs] == ["route", "route"]


def test_a_long_route_gets_the_protocols_whole_limit(search, monkeypatch):
    monkeypatch.setattr("ppo_db.storage.found_routes.SLACK", 4500)
    assert resolved_config(None, None, {"route": search}).max_episode_steps == 27_000
    assert resolved_config(None, None, {"route": search, "max_episode_steps": 999}).max_episode_steps == 999


def test_marks_pass_on_through_routes_exports_and_fine_tuning(tmp_path):
    found = ppo_db.train(tmp_path / "search", algo="explore", **MAZE, cells="position", num_timesteps=15_000).folder
    assert command("export", train(tmp_path / "first", found, 1), "--out", tmp_path / "agent").status == 0
    assert "privileged knowledge" in (tmp_path / "agent/README.md").read_text()
    tuned = ppo_db.train(tmp_path / "tuned", **MAZE, init_from=tmp_path / "agent", num_timesteps=1, workers=0).folder
    table, evaluation = command("stats", tuned, "--by-method").out, command("eval", tuned, "--episodes", 1).out
    for mark in ("restores states", "privileged knowledge of position", "earlier steps not counted"):
        assert mark in table
    for words in ("rests on a route", "privileged knowledge", "whose steps are not counted"):
        assert words in evaluation


def test_two_ranks_resume_exactly(maze, tmp_path):
    settings = TINY | {"route": maze, "num_timesteps": steps_of(maze) + 1536, "checkpoint_every": 1, "workers": 1}
    first = run(*MPIEXEC, "-n", "2", *PPO_DB, "train", "--out", tmp_path / "whole", *flags(**settings))
    assert first.returncode == 0, first.stderr
    copy = rewound(tmp_path / "whole", tmp_path / "resumed")
    second = run(*MPIEXEC, "-n", "2", *PPO_DB, "train", "--out", copy, "--resume")
    assert second.returncode == 0, second.stderr
    assert_same_run(tmp_path / "whole", copy)


def test_the_agent_plays_and_exports_without_its_route(learned, tmp_path):
    assert "sticky actions" in command("eval", learned, "--episodes", 1).out
    assert command("export", learned, "--out", tmp_path / "agent", "--episodes", 1).status == 0
    assert "rests on a route" in (tmp_path / "agent/README.md").read_text()
    assert not any(b"/route" in path.read_bytes() for path in (tmp_path / "agent").iterdir() if path.is_file())
    assert command("export", learned, "--out", tmp_path / "policy.onnx").status == 0  # It compares the outputs.
    seen = np.random.default_rng(0).integers(256, size=(2, 84, 84, 4), dtype=np.uint8)
    np.testing.assert_array_equal(*(ppo_db.load_agent(one).logits(seen) for one in (learned, tmp_path / "agent")))


def test_tables_mark_the_method_and_the_report_shows_its_legs(learned, tmp_path):
    assert ppo_db.load_runs(learned).summary.method.tolist() == ["route"]
    assert "restores states" in command("stats", learned, "--by-method").out
    assert command("report", learned, "--out", tmp_path / "report.html").status == 0
    assert "The start of each leg" in (tmp_path / "report.html").read_text()


@pytest.mark.exhaustive
def test_a_bonus_joins_in_and_a_stored_config_trains_the_same(search, tmp_path):
    first = train(tmp_path / "first", search, 2, bonus="rnd", max_episode_steps=20)
    assert ppo_db.load_runs(first).summary.method.tolist() == ["route+rnd"]
    assert_same_run(first, ppo_db.train(tmp_path / "again", config=first / "config.toml", quiet=True).folder)


@pytest.mark.exhaustive
def test_a_finished_run_is_taken_further_by_a_new_one(search, learned, tmp_path):
    further = train(tmp_path, search, 1, init_from=str(learned), lr=1e-12, max_episode_steps=20)
    seen = np.random.default_rng(0).integers(256, size=(2, 84, 84, 4), dtype=np.uint8)
    np.testing.assert_allclose(*(ppo_db.load_agent(one).logits(seen) for one in (learned, further)), atol=1e-6)


def test_a_kept_game_of_a_policy_is_a_route(tmp_path):
    settings = {"env": "Qbert", "algo": "random", "envs_per_process": 2, "num_timesteps": 512, "workers": 0}
    played = ppo_db.train(tmp_path / "random", **settings, bonus="none", quiet=True).folder
    number = find_episode(str(played), "first-reward").number
    total = steps_of(played) + 1
    out = ppo_db.train(tmp_path / "run", route=f"{played}:first-reward", **TINY, num_timesteps=total, quiet=True).folder
    route = json.loads((out / "run.json").read_text())["route"]
    assert (route["address"], route["earlier_steps"]) == (f"{played}:{number}", steps_of(played))


def test_self_imitation_alone_is_a_setting_of_ppo(tmp_path):
    def imitation(name, rewards):
        settings = TINY_CARTPOLE | {"env": lambda: TimeLimit(Corridor(rewards), 8), "workers": 0, "lr": 1e-9}
        out = ppo_db.train(tmp_path / name, **settings, self_imitation=True, num_timesteps=96, quiet=True).folder
        return float(read_rows(out / "progress.csv")[-1]["opt_imitation"])

    assert imitation("paid", {1: 1}) == pytest.approx(np.log(2), abs=0.01)  # The policy is still uniform.
    assert imitation("unpaid", {}) == 0
    assert ppo_db.load_runs(tmp_path / "paid").summary.method.tolist() == ["ppo+sil"]


def test_a_study_gives_each_seed_its_own_route(search, tmp_path):
    study = tmp_path / "study.toml"
    study.write_text(
        f'games = ["Qbert"]\nbonuses = ["none"]\nseeds = [1, 2]\n[settings]\nroute = "{search.parent}/qbert-{{seed}}"'
    )
    planned = command("sweep", study, "--out", tmp_path / "out", "--dry-run", "--seeds", "1").out
    assert "Qbert/sticky/none-1" in planned and "801,200 steps" in planned
    refused = command("sweep", study, "--out", tmp_path / "out")
    assert refused.status == 2 and "there is no route in" in refused.err and not (tmp_path / "out").exists()


def test_a_study_plays_a_route_by_the_rules_of_the_plain_command(search, tmp_path):
    def rules(lines):
        Path(file := str(tmp_path / "study.toml")).write_text(
            f'games = ["Qbert"]\nbonuses = ["none", "random"]\n[settings]\nroute = "{search}"\n{lines}'
        )
        return {(task.config.sticky, task.config.max_episode_steps) for task in plan_tasks(read_study(file), tmp_path)}

    assert rules("") == {(True, 4500)}
    assert rules('protocol = "sticky"') == {(True, 27_000)}
    assert rules('protocol = "db"') == {(False, 4500)}


def assert_refused(tmp_path, capsys, cause, *words):
    assert main(["train", *map(str, words), "--out", str(tmp_path / "run")]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--route SEARCH/missing", "is not a run's folder"),
        ("--route SEARCH:room-99", "room-99"),
        ("--route SEARCH@5", "has no reward before its cut. Give at least @"),
        ("--route SEARCH:best@6e2", "STEP is a whole number"),
        ("--route SEARCH:best@99999", "is past the end"),
        ("--route SEARCH --env Pong", "belongs to Qbert, not to Pong"),
        ("--route SEARCH --full_action_space", "another set of actions"),
        ("--route SEARCH --num_timesteps 1000", "leaves none for training"),
        ("--route SEARCH --algo dqn", "dqn"),
        ("--route SEARCH --recurrent", "none of --recurrent"),
        ("--route SEARCH --ext_coeff 0", "Give --ext_coeff 1"),
        ("--route SEARCH --start-from SEARCH:best@5", "Leave --start-from out"),
        ("--route SEARCH --envs_per_process 1", "Raise --envs_per_process"),
        ("--env Qbert --input_scaling scenes", "Give --route"),
        ("--env Qbert --curriculum", "need a route"),
    ],
)
def test_bad_input_is_refused_before_start_up(search, tmp_path, capsys, words, cause):
    assert_refused(tmp_path, capsys, cause, *words.replace("SEARCH", str(search)).split())


def test_a_route_that_no_longer_replays_is_refused(search, maze, tmp_path, capsys):
    game = shutil.copytree(search, tmp_path / "game")
    for path in (game / "episodes").glob("*.npz"):
        episode = KeptEpisode.read(path)
        dataclasses.replace(episode, tape=episode.tape._replace(executed=0 * episode.tape.executed)).write(path)
    assert_refused(tmp_path, capsys, "no longer replays", "--route", game)

    other_maze = '{"goal_reward": 1, "layout": "spiral"}'
    assert_refused(tmp_path, capsys, "no longer replays", "--route", maze, "--env_kwargs", other_maze)
    assert_refused(tmp_path, capsys, "ends a game after 50. Raise it", "--route", maze, "--max_episode_steps", 50)
    unpaid = shutil.copytree(maze, tmp_path / "unpaid")
    stored = read_archive(unpaid / "route.npz")
    write_archive(unpaid / "route.npz", stored | {"moves": stored["moves"][:3], "score": 0.0})
    assert_refused(tmp_path, capsys, "has no reward", "--route", unpaid)


def test_the_steps_of_a_search_are_counted_in_a_copy_without_its_status(maze, tmp_path, capsys):
    copy = shutil.copytree(maze, tmp_path / "copy", ignore=shutil.ignore_patterns("status.json"))
    assert_refused(tmp_path, capsys, f"counts the {steps_of(maze):,} steps", "--route", copy, "--num_timesteps", 1000)
    (copy / "progress.csv").unlink()
    assert_refused(tmp_path, capsys, "cannot be counted", "--route", copy)
