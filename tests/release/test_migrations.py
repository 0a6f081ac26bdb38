"""What earlier releases stored opens whole. The fixtures are those releases' own files, and never change."""

import json
import re
import shutil
import tomllib

import gymnasium
import numpy as np
import pytest

import ppo_db
from ppo_db.cli.main import main
from ppo_db.config.bonuses.table import BUILT_IN
from ppo_db.config.resolve import reconfigure
from ppo_db.config.trust import vet
from ppo_db.storage.folder import RunFolder
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import plan_tasks
from tests.release.changed_defaults import CHANGED_DEFAULTS
from tests.release.folders import FIRST, SECOND
from tests.release.freeze import COMMANDS, configured, saved_bonus_and_its_next_scores
from tests.support import DATA, MPIEXEC, PPO_DB, ROOT, read_rows, run

EXPECTED = json.loads((SECOND / "expected.json").read_text())
RUNS = sorted(path.parent for release in (FIRST, SECOND, DATA / "format-1") for path in release.rglob("config.toml"))
TRAINED = [folder for folder in RUNS if (folder / "model.npz").exists()]
DELETED_SETTINGS = {"fuse_layers", "hide_unweighted_reward"}


def name_of(folder):
    return str(folder.relative_to(DATA))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)  # The runs name their dataset by a relative path.


@pytest.fixture(scope="module", autouse=True)
def trusted_once():
    """The upgrade step for runs that name plug-ins."""
    for folder in RUNS:
        vet(RunFolder(folder).read_config(), folder, trust=True)


def assert_loads_and_plays(folder):
    agent = ppo_db.load_agent(folder)
    with np.load(folder / "model.npz") as stored:
        weights = {name.removeprefix("weights/"): stored[name] for name in stored if name.startswith("weights/")}
    np.testing.assert_equal(agent.get_state(), weights)
    scores = [episode.score for episode in ppo_db.evaluate(agent, 2)]
    assert len(scores) == 2
    if folder.is_relative_to(SECOND):
        assert scores == pytest.approx(EXPECTED["scores"][str(folder.relative_to(SECOND))], rel=1e-4)


@pytest.mark.parametrize("stored", TRAINED, ids=name_of)
def test_a_stored_run_loads_plays_and_resumes(stored, tmp_path):
    before = contents(stored)
    assert_loads_and_plays(stored)
    assert contents(stored) == before

    folder = shutil.copytree(stored, tmp_path / "run")
    old_rows, old_table = read_rows(stored / "progress.csv"), ppo_db.load_runs(stored).progress
    steps = int(old_rows[-1]["tcount"]) + 1
    if (ranks := RunFolder(stored).read_about()["ranks"]) == 1:
        assert ppo_db.train(folder, resume=True, num_timesteps=steps).state == "finished"
    else:
        result = run(*MPIEXEC, "-n", ranks, *PPO_DB, "train", "--out", folder, "--resume", "--num_timesteps", steps)
        assert result.returncode == 0, result.stderr
    table = ppo_db.load_runs(folder).progress
    columns = [name for name in old_table if name not in ("run", "method")]  # A study names its methods.
    assert len(table) == len(old_rows) + 1
    assert table[columns][:-1].equals(old_table[columns])
    assert json.loads((folder / "run.json").read_text())["format"] == 2
    assert "could not be restored" not in (folder / "log.txt").read_text()
    assert RunFolder(folder).read_config() == reconfigure(RunFolder(stored).read_config(), num_timesteps=steps)


def test_an_exported_folder_loads_and_its_settings_train_again():
    assert_loads_and_plays(SECOND / "exported")
    again = ppo_db.configure(SECOND / "exported/settings.toml")
    assert again == RunFolder(SECOND / "plug-in").read_config()


def test_stats_shows_every_row_and_changes_nothing(capsys):
    before = contents(FIRST) | contents(SECOND)
    assert main(["stats", str(FIRST), str(SECOND), str(DATA / "format-1"), "--json"]) == 0
    shown = {row["run"]: row["steps"] for row in json.loads(capsys.readouterr().out)}
    for folder in TRAINED:
        rows = read_rows(folder / "progress.csv")
        assert shown[str(folder)] == int(rows[-1]["tcount"])
        table = ppo_db.load_runs(folder).progress
        assert table.shape == (len(rows), len(rows[0]) + len(["run", "game", "variant", "method", "seed"]))
    assert contents(FIRST) | contents(SECOND) == before


@pytest.mark.parametrize("stored", RUNS, ids=name_of)
def test_a_stored_config_keeps_every_value_and_gives_the_same_run(stored):
    config = RunFolder(stored).read_config()
    values = tomllib.loads((stored / "config.toml").read_text())
    for spelling, value in values.items():
        name = spelling.removeprefix("ppo-db.")
        if name not in DELETED_SETTINGS:
            is_of_bonus = name == spelling and name in config.bonus_settings
            assert (config.bonus_settings if is_of_bonus else config.flat())[name] == value
    assert ppo_db.configure(stored / "config.toml") == reconfigure(config)


def test_the_first_releases_runs_keep_their_scaling_of_rewards_and_actions():
    config = ppo_db.configure(FIRST / "trpo/config.toml")
    assert (config.reward_bound, config.scale_momentum, config.scale_actions) == (0, 1, False)


def test_a_plug_in_keeps_its_settings_and_ours_get_their_names_back():
    config = RunFolder(SECOND / "plug-in-dqn").read_config()
    assert config.bonus_settings == {"hidden": 3, "batch_size": 2, "tau": 0.25, "episodic": True}
    assert (config.hidden, config.episodic) == ((8,), "none")
    assert (config.algo_settings["batch_size"], config.algo_settings["tau"]) == (4, 1.0)


@pytest.mark.parametrize(
    ("stored", "columns"),
    [
        (FIRST / "plug-in", {"coverage": "bonus.coverage", "ev_bonus": "bonus.ev_bonus"}),
        (SECOND / "plug-in", {"coverage": "bonus.coverage", "ppo-db.ev_bonus": "ev_bonus"}),
        (SECOND / "plug-in-maze", {"coverage": "bonus.coverage", "ppo-db.coverage": "coverage", "info_tv": "info_tv"}),
        (SECOND / "plug-in-dqn", {"epsilon": "bonus.epsilon", "ppo-db.epsilon": "epsilon"}),
        (SECOND / "memory", {"coverage": "coverage"}),
    ],
)
def test_a_plug_ins_column_is_never_taken_for_ours(stored, columns):
    table = ppo_db.load_runs(stored).progress
    for then, now in columns.items():
        assert table[now].tolist() == pytest.approx([float(row[then]) for row in read_rows(stored / "progress.csv")])


def test_a_study_goes_on_and_means_the_same_in_a_new_folder(tmp_path, capsys):
    folder, study = shutil.copytree(SECOND / "study", tmp_path / "study"), SECOND / "study.toml"
    assert main(["sweep", str(study), "--out", str(folder), "--set", "num_timesteps=96", "--dry-run"]) == 0
    assert "0 to start, 2 to resume" in capsys.readouterr().out
    for task in plan_tasks(read_study(str(study)), tmp_path / "new"):
        assert task.config == RunFolder(folder / task.planned.folder).read_config()


def test_a_study_that_drops_a_setting_of_its_stored_runs_is_refused(tmp_path, capsys):
    (tmp_path / "study.toml").write_text((SECOND / "study.toml").read_text().replace("nepochs = 2", ""))
    assert main(["sweep", str(tmp_path / "study.toml"), "--out", str(SECOND / "study"), "--dry-run"]) == 2
    assert "nepochs from 2 to 10" in capsys.readouterr().err


def test_a_study_of_the_first_release_goes_on_under_its_own_defaults(tmp_path):
    shutil.copytree(FIRST / "a2c", tmp_path / "out/CartPole-v1/clean/none-0")
    settings = 'algo = "a2c"\ntotal_envs = 4\nnsteps_per_seg = 16\nscaling_steps = 50\nmax_episode_steps = 14'
    study = tmp_path / "study.toml"
    study.write_text(f'games = ["CartPole-v1"]\nbonuses = ["none"]\nseeds = [0, 1]\n[settings]\n{settings}')
    assert [task.config.reward_bound for task in plan_tasks(read_study(str(study)), tmp_path / "out")] == [0, 10]


@pytest.mark.parametrize(
    ("stored", "old", "new", "bound"),
    [
        (FIRST / "ppo", "seed = 0", 'seed = 0\nreward_bound = 5\nwrapper = "TimeLimit(9)"', 5),
        (SECOND / "ppo", "wrapper = []", "", 10),
        (SECOND / "ppo", "fuse_layers = false", "", 10),
    ],
)
def test_a_stored_config_may_have_gained_or_lost_a_line(stored, old, new, bound, tmp_path):
    folder = RunFolder(shutil.copytree(stored, tmp_path / "run"))
    assert old in folder.config.read_text()
    folder.config.write_text(folder.config.read_text().replace(old, new))
    assert folder.read_config().reward_bound == ppo_db.configure(folder.config).reward_bound == bound


def test_a_callbacks_columns_get_the_names_that_a_resume_would_give_them():
    header = ["tcount", "epsilon", "ev_game", "mine"]
    assert RunFolder(SECOND / "ppo").column_names(header) == ["tcount", "callback.epsilon", "callback.ev_game", "mine"]
    assert RunFolder(SECOND / "dqn").column_names(header)[1] == "epsilon"


def test_a_config_file_that_a_user_wrote_with_the_old_prefix(tmp_path):
    text = 'env = "CartPole-v1"\nbonus = "tests.release.plugin:Squatter"\nhidden = 3\n'
    (tmp_path / "mine.toml").write_text(text + "ppo-db.hidden = 8\nfuse_layers = true")
    config = ppo_db.configure(tmp_path / "mine.toml")
    assert (config.hidden, config.bonus_settings["hidden"]) == ((8,), 3)


def test_saved_rollouts_and_a_saved_bonus_are_read():
    (rollout,) = ppo_db.load_rollouts(SECOND / "ppo")
    assert rollout.observations.shape == (2, 16, 4)
    assert saved_bonus_and_its_next_scores(SECOND / "bonus.npz", load=True) == EXPECTED["saved bonus"]


def test_an_edit_is_refused_though_the_checkpoint_has_no_settings(tmp_path):
    config = shutil.copytree(FIRST / "ppo", tmp_path / "run") / "config.toml"
    config.write_text(config.read_text().replace("lr = 0.001", "lr = 0.5"))
    with pytest.raises(ppo_db.UsageError, match=r"cannot change lr from 0\.001 to 0\.5"):
        ppo_db.train(config.parent, resume=True)


def test_a_run_whose_critic_learned_game_rewards_is_marked_in_tables(capsys):
    assert main(["stats", str(FIRST / "two-ranks"), "--by-method"]) == 0
    said = capsys.readouterr()
    assert "not reward-free" in said.out and "its critic learned game rewards" in said.err


def test_a_run_named_after_its_factory_resumes_and_stays_marked(tmp_path, capsys):
    folder = shutil.copytree(FIRST / "a2c", tmp_path / "run")
    (folder / "model.npz").unlink()
    text = (
        (folder / "config.toml").read_text().replace('"CartPole-v1"', '"<lambda>"').replace('"gymnasium"', '"factory"')
    )
    (folder / "config.toml").write_text(text.replace("max_episode_steps = 14", "max_episode_steps = 0"))
    result = ppo_db.train(folder, resume=True, num_timesteps=192, env=lambda: gymnasium.make("CartPole-v1"), quiet=True)
    assert result.steps == 192
    assert main(["stats", str(folder), "--by-method"]) == 0
    assert "unnamed env" in capsys.readouterr().out
    (folder / "config.toml").write_text((folder / "config.toml").read_text().replace("<lambda>", "CartPole-v1"))
    assert RunFolder(folder).read_about()["caveats"] == {}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_gives_the_settings_that_it_gave_before(command):
    before = {name.removeprefix("ppo-db."): value for name, value in EXPECTED["settings"][command].items()}
    expected, today = {name: before[name] for name in before.keys() - DELETED_SETTINGS}, configured(command).flat()
    for pattern, values in CHANGED_DEFAULTS:
        if re.search(pattern, command):
            expected |= {name: value for name, value in values.items() if name in today}
    assert today == expected


def test_a_stored_run_has_every_setting_of_its_bonus_so_that_it_is_averaged_with_later_seeds():
    configs = [RunFolder(path.parent).read_config() for runs in (FIRST, SECOND) for path in runs.glob("*/config.toml")]
    assert "db" in {config.bonus for config in configs}
    for config in (config for config in configs if config.bonus in BUILT_IN):
        assert config.bonus_settings.keys() >= BUILT_IN[config.bonus].settings.model_fields.keys(), config.bonus
