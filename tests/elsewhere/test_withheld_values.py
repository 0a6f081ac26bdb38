"""Nothing runs with `<withheld>` as an argument. The reader of an export supplies the value in its settings.toml."""

import json

import gymnasium
import pytest
from gymnasium import spaces

import ppo_db
from ppo_db.cli.main import main
from ppo_db.config.environment import env_factory
from ppo_db.storage.model import SavedModel
from tests.elsewhere.test_export import saved
from tests.toy_bonuses import Constant


class Vault(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, password=""):
        self.pay = 10.0 * (password == "sesame")

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}


class Signed(gymnasium.Wrapper):
    def __init__(self, env, token):
        super().__init__(env)


gymnasium.register("Vault-v0", Vault)


def exported(tmp_path, **settings):
    source = saved(tmp_path / "model.npz", **{"env": "Vault-v0"} | settings)
    assert main(["export", str(source), "--episodes", "1", "--out", str(tmp_path / "agent")]) == 0
    return tmp_path / "agent"


def fill_in(folder, value):
    (folder / "settings.toml").write_text((folder / "settings.toml").read_text().replace("<withheld>", value))


def test_an_export_is_refused_until_its_argument_is_filled_in_and_then_scores_as_before(tmp_path, capsys):
    folder = exported(tmp_path, env_kwargs={"password": "sesame"})
    for use in (lambda: ppo_db.evaluate(ppo_db.load_agent(folder)), lambda: ppo_db.configure(folder / "settings.toml")):
        with pytest.raises(ppo_db.UsageError, match=r"env_kwargs.password is '<withheld>'.* settings.toml"):
            use()
    assert ppo_db.configure(folder / "settings.toml", env_kwargs={"password": "a"}).env_kwargs == {"password": "a"}

    fill_in(folder, "sesame")
    capsys.readouterr()
    assert main(["eval", str(folder), "--episodes", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["scores"] == [10]
    assert ppo_db.evaluate(ppo_db.load_agent(folder), 1)[0].score == 10


def test_what_is_filled_in_must_pass_the_trust_check(tmp_path):
    folder = exported(tmp_path, wrapper=f"{__name__}:Signed('abc')")
    with pytest.raises(ppo_db.UsageError, match=r"wrapper is .*Signed\('<withheld>'\)"):
        env_factory(SavedModel.read(folder).config)
    fill_in(folder, "other")
    with pytest.raises(ppo_db.UsageError, match="add --trust"):
        ppo_db.load_agent(folder)
    assert ppo_db.load_agent(folder, trust=True).config.wrapper == (f"{__name__}:Signed('other')",)


class Remote(Constant):
    class Settings(ppo_db.Settings):
        port: int = 1


def test_a_plug_in_gets_no_withheld_setting(tmp_path):
    folder = exported(tmp_path, bonus=f"{__name__}:Remote", port=5555)
    for use in (ppo_db.load_agent, lambda folder: ppo_db.configure(folder / "settings.toml")):
        with pytest.raises(ppo_db.UsageError, match="port is '<withheld>'"):
            use(folder)
    (folder / "settings.toml").write_text((folder / "settings.toml").read_text().replace('"<withheld>"', "7"))
    assert ppo_db.load_agent(folder, trust=True).config.bonus_settings == {"port": 7}
