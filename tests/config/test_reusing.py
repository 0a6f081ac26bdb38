"""`--config RUN/config.toml` passes on what the run's user chose. What those choices implied is worked out anew."""

import json
import shlex
import shutil

import gymnasium
import pytest
import tomli_w

from ppo_db import UsageError, configure
from ppo_db.cli.main import parse
from ppo_db.cli.train import JOB_ARGUMENTS
from ppo_db.config.resolve import reconfigure
from ppo_db.storage.folder import RunFolder
from tests.release.folders import FIRST, SECOND
from tests.release.freeze import COMMANDS, configured

SETTINGS_OF_4AF9465 = json.loads((SECOND / "expected.json").read_text())["settings"]


def write(folder, values):
    (folder / "config.toml").write_text(tomli_w.dumps(values))
    return folder / "config.toml"


@pytest.mark.parametrize(
    ("typed", "flags", "expected"),
    [
        ({"env": "Pendulum-v1", "algo": "td3"}, {"algo": "ddpg"}, {"critics": 1, "target_noise": 0, "actor_delay": 1}),
        ({"env": "Pendulum-v1", "algo": "td3", "critics": 2}, {"algo": "ddpg"}, {"critics": 2, "actor_delay": 1}),
        ({"env": "CartPole-v1", "algo": "double-dqn"}, {"algo": "dqn"}, {"double": False}),
        ({"env": "CartPole-v1"}, {"bonus": "gail", "demos": "unread"}, {"ext_coeff": 0}),
        ({"env": "CartPole-v1"}, {"bonus": "rnd"}, {"two_streams": True}),
        ({"env": "Pong"}, {"algo": "dqn"}, {"bonus": "none", "ext_coeff": 1}),
        ({"env": "Pong"}, {"env": "CartPole-v1"}, {"bonus": "none", "network": "mlp"}),
        ({"env": "Zaxxon"}, {"env": "Alien"}, {"loss_kl_weight": 0.001}),
        ({"preset": "rnd"}, {"preset": "icm"}, {"bonus": "icm", "sticky": False, "ext_coeff": 0}),
        ({"bonus": "rnd", "episodic": "e3b"}, {"episodic": "none"}, {"int_coeff": 1, "episodic_settings": {}}),
        ({"env": "CartPole-v1"}, {"recurrent": True}, {"shuffle": "segments"}),
    ],
)
def test_the_old_choice_leaves_nothing_behind(typed, flags, expected, tmp_path):
    config = configure(write(tmp_path, configure(**typed).stored()), **flags)
    assert expected.items() <= config.flat().items()
    assert (config, config.chosen) == (afresh := configure(**typed | flags), afresh.chosen)
    assert configure(write(tmp_path, configure(**typed).stored() | flags)) == afresh  # The same, as an edit of the file


def test_an_edit_by_hand_counts_as_a_choice(tmp_path):
    values = configure(env="Pendulum-v1", algo="td3").stored() | {"gamma": 0.5}
    values["algo_settings"]["actor_delay"] = 3
    config = configure(write(tmp_path, values), algo="ddpg")
    assert (config.gamma, config.algo_settings["actor_delay"], config.algo_settings["critics"]) == (0.5, 3, 1)
    assert config.chosen == ("actor_delay", "algo", "env", "gamma")


def test_neither_repeating_nor_resuming_a_run_makes_its_defaults_choices(tmp_path):
    first = configure(env="Pendulum-v1", algo="td3")
    file = write(tmp_path, first.stored())
    assert configure(file).chosen == reconfigure(first, file).chosen == ("algo", "env")


def test_a_run_whose_env_came_from_a_function(tmp_path):
    def make():
        return gymnasium.make("Pendulum-v1")

    file = write(tmp_path, configure(env=make, algo="td3").stored())
    for env in (make, "Pendulum-v1"):
        assert configure(file, env=env, algo="ddpg") == configure(env=env, algo="ddpg")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_config_of_4af9465_repeats_its_run_and_yields_no_choice_that_was_not_typed(command, tmp_path):
    before = SETTINGS_OF_4AF9465[command]
    config = configure(write(tmp_path, before))
    values = {name.removeprefix("ppo-db."): value for name, value in before.items()}
    values |= {"noop_max": 0} if values["sticky"] else {}  # It played none, whatever it stored.
    assert {name: value for name, value in config.flat().items() if name in values}.items() <= values.items()
    implied_by_the_id = {"sticky"} if "ALE/" in command else set()
    assert set(config.chosen) <= {*configured(command).chosen, *implied_by_the_id}


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("--env Pendulum-v1 --algo td3 --recurrent", "--algo ddpg"),
        ("--env CartPole-v1 --algo double-dqn --bonus rnd", "--algo dqn"),
        ("--env CartPole-v1", "--bonus gail --demos somewhere"),
        ("--env CartPole-v1", "--bonus rnd"),
        ("--env Breakout --algo c51 --bonus db", "--bonus icm"),
        ("--env Venture --preset rnd --episodic e3b", "--episodic ngu"),
    ],
)
def test_a_config_of_4af9465_with_another_choice_equals_a_fresh_one(command, flags, tmp_path):
    given = vars(parse(["train", *shlex.split(flags)])[1])
    given = {name: given[name] for name in given.keys() - {*JOB_ARGUMENTS, "config"}}
    file = write(tmp_path, SETTINGS_OF_4AF9465[command])
    assert configure(file, **given) == configured(f"{command} {flags}")
    # The same holds once the run has been repeated, and so is stored in today's format.
    assert configure(write(tmp_path, configure(file).stored()), **given) == configured(f"{command} {flags}")


def test_a_resumed_run_remembers_its_earlier_defaults(tmp_path):
    folder = RunFolder(shutil.copytree(FIRST / "cb", tmp_path / "run"))
    folder.config.write_text(folder.config.read_text().replace("cb_game_rewards = true", "cb_game_rewards = false"))
    folder.write_config(reconfigure(folder.read_config(), num_timesteps=999))
    again, other = configure(folder.config, seed=5), configure(folder.config, algo="vpg")
    assert (again.bonus_settings["cb_game_rewards"], again.reward_bound) == (False, 0)
    assert (other.bonus_settings["cb_game_rewards"], other.reward_bound) == (True, 10)


def test_an_edited_config_of_4af9465_is_compared_with_its_model(tmp_path):
    folder = RunFolder(shutil.copytree(SECOND / "sac", tmp_path / "run"))
    by_flag, stored = configure(folder.config, algo="ddpg"), folder.read_config()
    folder.config.write_text(folder.config.read_text().replace('algo = "sac"', 'algo = "ddpg"'))
    assert (edited := configure(folder.config)) == by_flag and edited.algo_settings["critics"] == 1
    with pytest.raises(UsageError, match="cannot change algo from 'sac' to 'ddpg'"):
        reconfigure(stored, folder.config)


def test_an_env_that_is_gone_can_be_replaced_by_an_edit(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(gymnasium.registry, "Gone-v0", gymnasium.spec("Pendulum-v1"))
        values = configure(env="Gone-v0", algo="td3").stored()
    edits = {"env": "Pendulum-v1", "algo": "ddpg"}
    assert configure(write(tmp_path, values | edits)) == configure(**edits)


@pytest.mark.parametrize("name", ["route", "start_from", "init_from"])
def test_a_resume_takes_any_spelling_of_another_runs_folder_but_no_other_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    episode = "" if name == "init_from" else ":best@1000"
    stored = configure().model_copy(update={name: f"runs/a{episode}"})
    for folder in ("runs/a/", "./runs/a", tmp_path / "runs" / "a"):
        resumed = reconfigure(stored, **{name: f"{folder}{episode.replace('1000', '1,000')}"})
        assert getattr(resumed, name) == f"runs/a{episode}"
    for other in (f"runs/b{episode}", "runs/a:best@999"):
        with pytest.raises(UsageError, match=f"cannot change {name}"):
            reconfigure(stored, **{name: other})
