"""Settings that came after 0.1.0 leave its plug-ins and its half-finished studies alone."""

import shutil

import pytest
import tomli_w

import ppo_db
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import plan_tasks
from tests.release.runs import RUNS
from tests.support import DATA, TINY_CARTPOLE
from tests.toy_bonuses import PrivateNetwork

OWN = {"trust": 0.5, "mode": "b", "device": "mine", "wrapper": 3, "callback": "often", "track": 2, "activation": 0.1}


class Namesake(PrivateNetwork):
    """It also trains against a private network, which 0.1.0 let pass."""

    Settings = type("Own", (ppo_db.Settings,), {"__annotations__": {name: type(OWN[name]) for name in OWN}, **OWN})


def test_a_plug_in_with_our_later_names_and_a_private_network_resumes(tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as as_released:
        as_released.setattr("ppo_db.plugin_checks.bonus._look_for_hidden_weights", lambda *arguments: None)
        ppo_db.train(tmp_path, **TINY_CARTPOLE, bonus=Namesake, **OWN, num_timesteps=32)
    assert ppo_db.train(tmp_path, resume=True, num_timesteps=64, **{"ppo-db.device": "cpu"}).steps == 64
    assert ppo_db.load_agent(tmp_path).config.bonus_settings == OWN
    said = capsys.readouterr().out
    assert "changes ppo-db.device from 'auto' to 'cpu'" in said and "This run goes on as it began" in said


def planned(tmp_path, **study):
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study))
    return [task.config for task in plan_tasks(read_study(str(tmp_path / "study.toml")), tmp_path / "out")]


def test_the_floor_of_a_study_does_not_take_a_plug_ins_setting(tmp_path):
    name = ppo_db.configure(env="CartPole-v1", bonus=Namesake).bonus
    own, floor = planned(tmp_path, games=["CartPole-v1"], bonuses=[name, "random"], settings={"mode": "c"})
    assert (own.bonus_settings["mode"], floor.mode) == ("c", None)


@pytest.mark.parametrize(("is_begun", "bound"), [(True, 0), (False, 10)])
def test_a_new_seed_keeps_the_defaults_that_its_study_began_with(is_begun, bound, tmp_path):
    settings = dict(RUNS["a2c"])
    if is_begun:
        shutil.copytree(DATA / "release-0.1.0/a2c", tmp_path / "out/CartPole-v1/clean/none-0")
    _, new = planned(tmp_path, games=[settings.pop("env")], bonuses=["none"], seeds=[0, 1], settings=settings)
    assert new.reward_bound == bound
