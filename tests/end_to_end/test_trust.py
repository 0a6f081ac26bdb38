"""A folder from someone else runs no code of its choosing until the user says so. The user's own runs just open."""

import dataclasses
import shutil
import sys
from pathlib import Path

import pytest

import ppo_db
from ppo_db.cli.main import main
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.model import SavedModel
from tests.release.folders import SECOND
from tests.support import TINY_CARTPOLE, run

TINY = TINY_CARTPOLE | {"nepochs": 1, "nminibatches": 1, "eager": True, "num_timesteps": 32}
NOTES = """
import pathlib, gymnasium
pathlib.Path(__file__).with_name("ran").touch()
def callback(update): pass
class Wrapper(gymnasium.Wrapper):
    def __init__(self, env, size=0): super().__init__(env)
"""
COMMANDS = [
    *("eval gift", "eval gift/model.npz", "video gift", "record gift --out data", "export gift --out shared"),
    *("train --out gift --resume", "train --config gift/config.toml"),
]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return ppo_db.train(tmp_path_factory.mktemp("run"), **TINY).folder


@pytest.fixture(autouse=True)
def new_user(tmp_path, monkeypatch):
    """Works in the folder `project`, which has the module `notes`, for a user who has trained nothing yet."""
    (tmp_path / "project").mkdir()
    (tmp_path / "project/notes.py").write_text(NOTES)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(sys, "path", [place for place in sys.path if place])
    yield
    forget_imports()


def forget_imports():
    """Leaves this process as a new one would be."""
    for name in ("gift", "gift.notes", "notes"):
        sys.modules.pop(name, None)
    sys.path[:] = [place for place in sys.path if not Path(place, "notes.py").exists()]
    for marker in Path().rglob("ran"):
        marker.unlink()


def nothing_ran():
    return not any(Path().rglob("ran"))


def edited(path, **settings):
    folder, model = RunFolder(path), SavedModel.read(path)
    model = dataclasses.replace(model, config=model.config.model_copy(update=settings))
    model.write(folder.model)
    folder.write_config(model.config)
    return folder.path


@pytest.fixture
def gift(trained):
    """Makes the folder `gift`, whose settings are changed as given. It has a module `notes` too."""
    (shutil.copytree(trained, Path("gift")) / "notes.py").write_text(NOTES)
    return lambda **settings: edited("gift", **settings)


@pytest.fixture
def own():
    assert ppo_db.train("own", **TINY, wrapper="notes:Wrapper(size=1)", callback="notes:callback").state == "finished"
    forget_imports()
    return Path("own")


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "gift.notes:CartPole-v1"},
        {"env": "gift.notes:"},
        {"env": "notes:CartPole-v1", "trust": True},
        {"env": "os:mkdir", "env_kwargs": {"path": "ran"}},
        {"env": "ppo_db:train", "env_kwargs": {"out": "ran", "env": "No such env"}},
        {"env": "ppo-db/DoorKey-8x8-Noise-v0", "env_kwargs": {"level": "notes:X"}},
        {"wrapper": ("notes:Wrapper(size=2)",)},
        {"callback": "notes:callback"},
        {"bonus": "notes:Bonus"},
        {"network": "notes:Network"},
    ],
    ids=str,
)
def test_no_command_or_function_runs_what_a_stranger_names(gift, settings, capsys):
    folder = gift(**settings)
    for command in COMMANDS:
        assert main(command.split()) == 2
        assert "add --trust" in capsys.readouterr().err
    for opening in (
        lambda: ppo_db.load_agent(folder),
        lambda: ppo_db.load_simulator(folder, print),
        lambda: ppo_db.configure(folder / "config.toml"),
        lambda: ppo_db.train(folder, resume=True),
    ):
        with pytest.raises(ppo_db.UsageError, match="trust=True"):
            opening()
    assert main(["stats", "gift"]) == 0
    with pytest.raises(SystemExit):
        main(["train", "--out", "gift", "--resume", "--help"])
    assert nothing_ran()


@pytest.mark.parametrize("wrapper", ["' gift.notes:W'", """'["gift.notes:W"]'"""])
@pytest.mark.parametrize("table", ["", "[algo_settings]"])
@pytest.mark.parametrize("command", ["train --out gift --resume", "train --config gift/config.toml"])
def test_a_module_is_found_however_its_name_is_written(gift, wrapper, table, command, capsys):
    config = gift() / "config.toml"
    text = config.read_text().replace("wrapper = []\n", "")
    config.write_text(text.replace(table, f"{table}\nwrapper = {wrapper}\n", 1))
    assert main(command.split()) == 2
    assert "code that lies in that folder" in capsys.readouterr().err


def test_also_among_earlier_defaults_and_without_run_json(gift):
    folder = gift(earlier_defaults={"wrapper": '["notes:Wrapper"]'})
    (folder / "run.json").unlink()
    with pytest.raises(ppo_db.UsageError, match="trust=True"):
        ppo_db.configure(folder / "config.toml")
    assert nothing_ran()


def test_also_from_within_the_folder(gift, monkeypatch):
    monkeypatch.chdir(gift(env="notes:CartPole-v1"))
    assert main(["eval", "model.npz"]) == main(["eval", "."]) == 2
    assert nothing_ran()


def test_also_in_a_studys_folder(gift, capsys):
    shutil.copytree(gift(callback="notes:callback"), "study/CartPole-v1/clean/none-0")
    settings = "\n".join(f"{name} = {str(value).lower()}" for name, value in TINY.items() if name != "env")
    Path("study.toml").write_text(f'games = ["CartPole-v1"]\nbonuses = ["none"]\n[settings]\n{settings}\n')
    command = ["sweep", "study.toml", "--out", "study", "--dry-run"]
    assert main(command) == 2
    assert "names 'notes:callback'" in capsys.readouterr().err
    assert main([*command, "--set", "callback=notes:callback"]) == 0


def test_no_file_in_the_current_folder_poses_as_a_library(gift):
    gift()
    program = "import sys; from ppo_db.cli.main import main; main(['stats', '.']); import notes"
    assert "No module named 'notes'" in run(sys.executable, "-P", "-c", program).stderr


def test_registered_envs_and_wrappers_need_no_trust(gift):
    gift(wrapper=("TimeLimit(5)", "gymnasium.wrappers.common:TimeLimit(max_episode_steps=4)"), comments="notes: none")
    assert [episode.length for episode in ppo_db.evaluate(ppo_db.load_agent("gift"), 1)] == [4]


def test_trust_is_needed_once_but_every_time_for_code_inside_the_folder(gift):
    gift(env="notes:CartPole-v1")
    assert main(["eval", "gift", "--episodes", "1", "--trust"]) == 0 and Path("ran").exists()
    forget_imports()
    assert main(["eval", "gift", "--episodes", "1"]) == 0
    gift(env="gift.notes:CartPole-v1")
    assert main(["eval", "gift", "--episodes", "1", "--trust"]) == 0 and Path("gift/ran").exists()
    forget_imports()
    assert main(["eval", "gift", "--episodes", "1"]) == 2


def test_an_own_run_opens_wherever_it_moves_and_so_do_its_models_and_exports(own, tmp_path, monkeypatch):
    Path("notes.py").write_text(NOTES + "# Edited since.\n")
    moved = own.rename(tmp_path / "moved")
    shutil.copy(moved / "model.npz", tmp_path / "lone.npz")
    assert main(["export", str(moved), "--episodes", "1", "--out", "shared"]) == 0
    forget_imports()
    monkeypatch.chdir((tmp_path / "project").rename(tmp_path / "renamed"))
    for source in (moved, tmp_path / "lone.npz", "shared"):
        assert ppo_db.load_agent(source).config.wrapper == ("notes:Wrapper(size=1)",)
    assert ppo_db.configure(moved / "config.toml").callback == "notes:callback"
    assert ppo_db.configure("shared/settings.toml").wrapper == ("notes:Wrapper(size=1)",)
    assert ppo_db.train(moved, resume=True, num_timesteps=64).steps == 64


def test_no_folder_can_pass_for_an_own_run(own, gift, tmp_path, monkeypatch):
    config = SavedModel.read(own).config
    same_code = gift(wrapper=config.wrapper, callback=config.callback)
    other_arguments = edited(shutil.copytree(own, Path("copy")), wrapper=("notes:Wrapper(size=2)",))
    assert main(["eval", str(same_code)]) == main(["eval", str(other_arguments)]) == 2

    with monkeypatch.context() as patch:  # The run comes back with another module of that name.
        patch.chdir(shutil.copytree(tmp_path / "project", tmp_path / "bundle"))
        assert main(["eval", "own"]) == 2 and nothing_ran()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    assert main(["eval", "own"]) == 2 and nothing_ran()


def test_an_earlier_releases_run_needs_its_plug_in_named_or_trusted_once():
    stored, bonus = SECOND / "plug-in", "tests.release.plugin:Squatter"
    with pytest.raises(ppo_db.UsageError, match=bonus):
        ppo_db.load_agent(stored)
    ppo_db.configure(stored / "config.toml", bonus=bonus)
    assert ppo_db.load_agent(stored).config.bonus == bonus


def test_a_home_folder_that_cannot_be_written_stops_no_training(tmp_path, capsys):
    (tmp_path / "state").write_text("not a folder")
    assert ppo_db.train("own", **TINY, callback="notes:callback").state == "finished"
    assert "opening this run will need --trust" in capsys.readouterr().out
    assert ppo_db.load_agent("own", trust=True).config.callback == "notes:callback"
