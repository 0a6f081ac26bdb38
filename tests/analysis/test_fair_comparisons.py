"""Runs that are other experiments are kept apart, and methods that differ in more than their bonus are marked."""

import cProfile
import functools
import itertools
import json
import pstats
import shutil

import gymnasium
import pytest

import ppo_db
from ppo_db.analysis.figures.curves import make_chart
from ppo_db.analysis.reading.loading import read_runs
from ppo_db.config.resolve import reconfigure
from ppo_db_envs import JointEnv
from tests.analysis.synthetic import command, make_run
from tests.analysis.test_reading import stats
from tests.analysis.test_report import report
from tests.release.folders import FIRST, SECOND


def marks(folder):
    rows = json.loads(command("stats", folder, "--by-method", "--json").out)
    return {row["method"]: row["notes"].removeprefix("single seed").removeprefix(", ") for row in rows}


def test_every_table_and_figure_marks_the_method_whose_learner_differs(tmp_path):
    for score, bonus in enumerate(["icm", "rnd", "e3b"]):
        make_run(tmp_path / bonus, [score], bonus=bonus, columns={"first_reward_step": [5]})
    mark = (
        "other learner settings (int_coeff=0.01, standardise_bonus=True, scale_momentum=0.9, "
        "true_final_observations=True, use_news=True)"
    )
    assert marks(tmp_path) == {"e3b": mark, "icm": "", "rnd": ""}
    table = command("stats", tmp_path, "--by-method").out
    assert f"† Breakout, {mark}: e3b." in table and "**2" not in table
    assert mark in command("stats", tmp_path, "--exploration").out
    assert mark in report(tmp_path)
    (note,) = make_chart(read_runs([tmp_path], None), "eprew").notes
    assert note.startswith("Other learner settings, in int_coeff, ") and note.endswith("use_news (e3b).")


RANDOM_PLAY_AS_DQN = {"preset": "random", "protocol": "noop"}


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([{"bonus": "icm", "nepochs": 1}, {"bonus": "rnd"}], {"icm": "nepochs=1", "rnd": "nepochs=3"}),
        ([{"bonus": "icm", "algo": "vpg"}, {"bonus": "rnd"}], {"icm": "algo=vpg"}),
        ([{"bonus": "none"}, {"bonus": "icm"}, {"bonus": "rnd"}], {"ppo": "ext_coeff=1.0"}),
        ([{"env": "CartPole-v1"}, {"env": "CartPole-v1", "bonus": "rnd"}], {}),
        ([{"algo": "dqn"}, {"algo": "dqn", "bonus": "rnd"}, {"algo": "c51"}, RANDOM_PLAY_AS_DQN], {}),
        ([{"lr": 0.1}, {"lr": 0.2}], {}),
    ],
    ids=["a tie", "a hidden algo", "another objective", "no bonus", "named algos", "a named setting"],
)
def test_a_method_is_marked_for_what_its_name_does_not_say(tmp_path, runs, expected):
    for index, settings in enumerate(runs):
        make_run(tmp_path / str(index), **settings)
    marked = {method: mark for method, mark in marks(tmp_path).items() if mark}
    assert marked == {method: f"other learner settings ({text})" for method, text in expected.items()}


def test_bare_cb_reads_game_rewards_and_is_labelled_so(tmp_path):
    assert ppo_db.configure(bonus="cb").bonus_settings["cb_game_rewards"] is True
    make_run(tmp_path / "bare", bonus="cb", preset="paper")
    make_run(tmp_path / "free", preset="cb-reward-free")
    assert [marks(tmp_path / name) for name in ("bare", "free")] == [{"cb": "reads game rewards"}, {"cb": ""}]
    config = shutil.copytree(FIRST / "cb", tmp_path / "stored") / "config.toml"
    config.write_text(config.read_text().replace("cb_game_rewards = true", "cb_game_rewards = false"))
    assert marks(config.parent)["cb"].startswith("cb without game rewards")


def test_a_datasets_content_tells_methods_apart_and_its_path_does_not(tmp_path):
    for name, fingerprint, path in [("a", "1" * 64, "balance-v0"), ("b", "2" * 64, "balance-v0"), ("c", "1" * 64, "x")]:
        folder = shutil.copytree(SECOND / "bc", tmp_path / name)
        about = json.loads((folder / "run.json").read_text())
        (folder / "run.json").write_text(json.dumps(about | {"demos_fingerprint": fingerprint}))
        (folder / "config.toml").write_text((folder / "config.toml").read_text().replace("balance-v0", path))
    assert [row["method"] for row in stats(tmp_path)] == [f"bc, dataset={digit * 8}" for digit in "121"]


class Rules:
    def __init__(self, wind):
        self.wind = wind


class Corridor(gymnasium.Env):
    """It keeps none of its arguments."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, length=5, seed=None, **more):
        pass


class Delayed(gymnasium.Wrapper):
    def __init__(self, env, steps):
        super().__init__(env)


PORTS = itertools.count()


@pytest.mark.parametrize(
    ("factory", "name"),
    [
        (Corridor, "Corridor"),
        (lambda: Corridor(9), "Corridor(length=9)"),
        (functools.partial(Corridor, 5, dark=True), "Corridor(dark=True)"),
        (lambda: Corridor(seed=3, port=next(PORTS)), "Corridor"),
        (lambda: Corridor(rules=Rules(2)), "Corridor(rules=Rules(wind=2))"),
        (lambda: Delayed(Corridor(), 3), "Corridor+Delayed(steps=3)"),
        (lambda: gymnasium.make("Pendulum-v1", g=3), "Pendulum-v1(g=3)"),
    ],
)
def test_an_env_from_a_function_is_named_with_its_arguments(factory, name):
    assert ppo_db.configure(env=factory).env == name


def test_envs_with_other_arguments_are_other_games(tmp_path):
    from mpe2.simple_spread_v4 import parallel_env

    factories = [functools.partial(Corridor, walls=[0] * 2000 + [last]) for last in (0, 1)]
    factories += [lambda agents=agents: JointEnv(parallel_env(N=agents)) for agents in (2, 3)]
    for index, factory in enumerate(factories):
        make_run(tmp_path / str(index), env=factory)
    assert len({row["game"] for row in stats(tmp_path)}) == 4


def test_only_a_run_of_an_earlier_release_resumes_under_a_name_without_the_arguments():
    stored = ppo_db.configure(env=Corridor)
    with pytest.raises(ppo_db.UsageError, match=r"cannot change env from 'Corridor' to 'Corridor\(length=9\)'"):
        reconfigure(stored, env=lambda: Corridor(9))
    earlier = stored.model_copy(update={"earlier_defaults": {"pad_images": False}})
    assert reconfigure(earlier, env=lambda: Corridor(9)).env == "Corridor"


def test_the_work_for_a_table_grows_in_line_with_its_methods(tmp_path):
    def calls_for(methods):
        for method, game, seed in itertools.product(range(methods), ("Pong", "Alien"), (0, 1)):
            folder = tmp_path / str(methods) / f"{method}-{game}-{seed}"
            make_run(folder, [method + seed], env=game, seed=seed, lr=1 / (method + 1))
        with cProfile.Profile() as profile:
            assert command("stats", tmp_path / str(methods), "--by-method").status == 0
        return pstats.Stats(profile).total_calls

    calls_for(1)  # It does the imports.
    few, more, most = map(calls_for, (4, 14, 24))
    assert most - more < 1.05 * (more - few)
