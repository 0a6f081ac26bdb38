"""Addresses and secrets stay out of all that is made to be shared. No address here is ever contacted."""

import sys

import gymnasium
import pytest

import ppo_db
from ppo_db.cli.main import main
from ppo_db.config.redaction import redacted_value
from ppo_db.storage.model import SavedModel
from tests.elsewhere.test_export import saved
from tests.extending.test_trackers import TINY, offline  # noqa: F401
from tests.toys import Counter


class Signed(gymnasium.Wrapper):
    def __init__(self, env, password, scale=1, options=None):
        super().__init__(env)


def remote(**keywords):
    return Counter()


gymnasium.register("Remote-v0", f"{__name__}:remote")
SETTINGS = {
    "env": "Remote-v0",
    "env_kwargs": {"size": 3, "api_token": "hush-1", "where": "https://hush-2.invalid/sim"},
    "wrapper": [f"{__name__}:Signed('hush-3', scale=2, options={{'authKey': 'hush-4'}})"],
}
PUBLIC_KEYWORDS = {"size": 3, "api_token": "<withheld>", "where": "<withheld>"}


def files_with_secrets(folder):
    return [path for path in folder.rglob("*") if path.is_file() and b"hush" in path.read_bytes()]


@pytest.mark.parametrize(
    "keywords",
    [
        *({name: "abc"} for name in ("token", "HF_TOKEN", "apiKey", "api-key", "key", "wandb_key", "secret_id")),
        *({name: "abc"} for name in ("password", "db_pass", "auth", "credentials", "host", "server", "username")),
        *({"to": text} for text in ("tcp://sim", "192.0.2.7", "node12:5555", "me@sim", "sim.example.org")),
        *({"to": text} for text in ("2001:db8::7", "a=1;Password=2", '{"token": "a"}', "run --api-key a")),
        *({name: "abc"} for name in ("server_name", "auth_header", "jwt", "pw", "host_1", "hosts_list", "url_base")),
        *({"to": text} for text in ("gpu7.cs.uni-bonn.de", "robot.example.fr", "sim.uw.edu.pl", "a.example.in/sim")),
        *({"X": text} for text in ("Bearer abc", "Basic bWU6YWJj", "eyJhbGci.eyJzdWIi.c2ln")),
        {"port": 5555},
        {"port_2": 5555},
        {"password": 1234},
        {"auth": ["me", "abc"]},
        {"command": ["run", "--token", "abc"]},
        {"shares": {"192.0.2.7": 1}},
    ],
    ids=str,
)
def test_what_is_withheld(keywords):
    assert redacted_value({"nested": [keywords]}) == {"nested": [dict.fromkeys(keywords, "<withheld>")]}


def test_what_stays():
    harmless = {"max_tokens": 5, "token_width": 8, "key_width": 32, "obs_key": "image", "has_key": True, "gravity": 9.8}
    harmless |= {"level": "mine:Maze-v0", "device": "cuda:0", "file": "maps/a.xml", "support": "wide", "at": "12:30:00"}
    harmless |= {"filter_keys": ["image"], "version": "1.2.3", "tokenizer": "bytes", "passes": 2, "skip": 4}
    harmless |= {"door_key": "red", "npc": {"has_key": "yes"}, "num_hosts": 5, "sim_version": "1.2.3.4"}
    harmless |= {"files": ["level.py", "map.txt", "model.best.pt", "rules.pl", "case.in"], "server_speeds": [1, 2.5]}
    harmless |= {"modules": ["torch.nn", "my.envs.rl", "my.io:Reader"], "stage": "Basic training", "ghost": "red"}
    assert redacted_value(harmless) == harmless


def test_an_export_and_a_recording_hold_none_and_the_card_says_so(tmp_path, capsys):
    source, shared = str(saved(tmp_path / "model.npz", **SETTINGS)), tmp_path / "shared"
    assert main(["export", source, "--episodes", "1", "--out", str(shared / "agent")]) == 0
    assert "An address or a secret in wrapper was left out." in capsys.readouterr().out
    config = SavedModel.read(shared / "agent").config
    assert config.env_kwargs == PUBLIC_KEYWORDS
    assert config.wrapper == (f"{__name__}:Signed('<withheld>', scale=2, options={{'authKey': '<withheld>'}})",)
    assert "Addresses and secrets in `env_kwargs`, `wrapper` are left out" in (shared / "agent/README.md").read_text()
    assert main(["eval", str(shared / "agent"), "--episodes", "1"]) == 2
    assert "env_kwargs.api_token is '<withheld>'" in capsys.readouterr().err

    source = str(saved(tmp_path / "model.npz", **SETTINGS | {"wrapper": []}))  # Minari cannot describe that wrapper.
    assert main(["record", source, "--episodes", "1", "--out", str(shared / "data")]) == 0
    assert "<withheld>" in (shared / "data/data/metadata.json").read_text() and not files_with_secrets(shared)


def test_nor_does_the_name_of_an_env_from_a_function(tmp_path):
    source = saved(tmp_path / "model.npz", env=lambda: gymnasium.make("Remote-v0", token="hush"))
    assert main(["export", str(source), "--out", str(tmp_path / "agent")]) == 0
    assert SavedModel.read(tmp_path / "agent").config.env.startswith("Remote-v0(<withheld>)")
    assert not files_with_secrets(tmp_path / "agent")


def test_mlflow_gets_none(tmp_path):
    import mlflow

    ppo_db.train(tmp_path / "run", **TINY | SETTINGS, track="mlflow", num_timesteps=32)
    client = mlflow.MlflowClient()
    (tracked,) = client.search_runs([client.get_experiment_by_name("ppo-db").experiment_id])
    assert tracked.data.params["env_kwargs"] == str(PUBLIC_KEYWORDS) and "hush" not in repr(tracked)


def test_wandb_gets_none_from_the_settings_or_the_command_line(tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_X_DISABLE_META")  # ppo-db itself must turn that off.
    monkeypatch.setattr(sys, "argv", ["ppo-db", "train", "--env_kwargs", '{"api_token": "hush-1"}'])
    ppo_db.train(tmp_path / "run", **TINY | SETTINGS, track="wandb", num_timesteps=32)
    (folder,) = tmp_path.glob("run/wandb/offline-run-*")
    assert b"<withheld>" in next(folder.glob("*.wandb")).read_bytes()
    assert [path for path in files_with_secrets(folder) if path.parent.name != "logs"] == []
