"""A run folder from someone else runs none of their code until the user says so."""

import dataclasses
import shutil
import sys

import pytest

import ppo_db
from ppo_db.cli.main import main
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.model import SavedModel
from tests.support import TINY_CARTPOLE

NOTES = """
import pathlib, gymnasium
pathlib.Path(__file__).with_name("ran").touch()
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return ppo_db.train(tmp_path_factory.mktemp("run"), **TINY_CARTPOLE, num_timesteps=32).folder


@pytest.fixture
def gift(trained, tmp_path, monkeypatch):
    """Makes the folder `gift`, whose settings are changed as given."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder = RunFolder(shutil.copytree(trained, tmp_path / "gift"))
    for place in (folder.path, tmp_path):
        (place / "notes.py").write_text(NOTES)

    def with_settings(**settings):
        model = SavedModel.read(folder.path)
        model = dataclasses.replace(model, config=model.config.model_copy(update=settings))
        model.write(folder.model)
        folder.write_config(model.config)
        return folder.path

    yield with_settings
    for name in ("gift", "gift.notes", "notes"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "gift.notes:CartPole-v1"},
        {"env": "gift.notes:"},
        {"bonus": "gift.notes:Bonus"},
        {"env": "ppo-db/DoorKey-8x8-Noise-v0", "env_kwargs": {"level": "gift.notes:X"}},
        {"env": "gift.notes:CartPole-v1", "trust": True},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "command",
    ["eval gift", "eval gift/model.npz", "video gift", "train --out gift --resume", "train --config gift/config.toml"],
)
def test_code_inside_the_folder_is_refused(gift, settings, command, capsys):
    folder = gift(**settings)
    assert main(command.split()) == 2
    assert "whose code lies in that folder" in capsys.readouterr().err
    with pytest.raises(ppo_db.UsageError, match="trust=True"):
        ppo_db.load_agent(folder)
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("wrapper", ["' gift.notes:W'", """'["gift.notes:W"]'"""])
@pytest.mark.parametrize("table", ["", "[algo_settings]"])
@pytest.mark.parametrize("command", ["train --out gift --resume", "train --config gift/config.toml"])
def test_a_module_is_found_however_its_name_is_written(gift, wrapper, table, command, capsys):
    config = gift() / "config.toml"
    text = config.read_text().replace("wrapper = []\n", "")
    config.write_text(text.replace(table, f"{table}\nwrapper = {wrapper}\n", 1))
    assert main(command.split()) == 2
    assert "whose code lies in that folder" in capsys.readouterr().err


def test_also_from_within_the_folder(gift, monkeypatch, capsys):
    monkeypatch.chdir(folder := gift(env="notes:CartPole-v1"))
    assert main(["eval", "model.npz"]) == main(["eval", "."]) == 2
    assert not (folder / "ran").exists()


def test_it_runs_with_trust(gift):
    folder = gift(env="gift.notes:CartPole-v1")
    assert main(["eval", "gift", "--episodes", "1", "--trust"]) == 0
    assert (folder / "ran").exists()


def test_a_module_from_elsewhere_is_announced(gift, tmp_path, capsys):
    gift(env="notes:CartPole-v1")
    assert main(["eval", "gift", "--episodes", "1"]) == 0
    assert f"names the module 'notes', to be imported from '{tmp_path}/notes.py'" in capsys.readouterr().err
