"""In a study only the bonus differs, unless an entry asks for more."""

import pytest

from ppo_db import UsageError, configure
from ppo_db.cli.main import parse
from ppo_db.cli.train import JOB_ARGUMENTS
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import plan_tasks
from tests.analysis.synthetic import make_run

MINE = "examples.episodic_bonus:NewPlaces"
RECIPE = ("use_news", "scale_momentum", "true_final_observations", "standardise_bonus", "int_coeff", "nepochs")


def tasks_of(folder, study):
    (folder / "study.toml").write_text(study)
    return plan_tasks(read_study(str(folder / "study.toml")), folder / "out")


def recipe_of(config):
    return [getattr(config, name) for name in RECIPE]


@pytest.mark.parametrize(
    ("game", "settings", "expected"),
    [
        ("Pong", 'preset = "paper"', [False, 1, False, False, 1, 3]),
        ("Pong", "", [False, 1, False, False, 1, 3]),
        ("CartPole-v1", "", [True, 0.9, True, False, 1, 10]),
    ],
)
def test_a_bonus_with_memory_gets_the_learner_of_its_baselines(tmp_path, game, settings, expected):
    tasks = tasks_of(tmp_path, f'games = ["{game}"]\nbonuses = ["{MINE}", "icm", "rnd"]\n[settings]\n{settings}')
    assert [recipe_of(task.config) for task in tasks] == [expected] * 3
    flags = vars(parse(["train", *tasks[0].flags])[1])
    assert configure(**{name: flags[name] for name in flags.keys() - set(JOB_ARGUMENTS)}) == tasks[0].config


def test_an_entry_may_ask_for_its_recipe_but_not_once_it_has_begun(tmp_path):
    study = 'games = ["Pong"]\nbonuses = ["e3b"]\n'
    asking = study + "[bonus.e3b]\nbonus_recipe = true"
    assert recipe_of(tasks_of(tmp_path, asking)[0].config) == [True, 0.9, True, True, 0.01, 3]
    make_run(tmp_path / "out/Pong/clean/e3b-0", env="Pong", bonus="e3b", bonus_recipe=False, num_timesteps=10**8)
    study += "[settings]\nnum_timesteps = 1e8\n"
    assert not tasks_of(tmp_path, study)[0].config.use_news
    with pytest.raises(UsageError, match="cannot change bonus_recipe from False to True"):
        tasks_of(tmp_path, asking)


def test_a_run_that_began_with_its_recipe_keeps_it(tmp_path):
    make_run(tmp_path / "out/Pong/clean/e3b-0", env="Pong", bonus="e3b")
    tasks = tasks_of(tmp_path, 'games = ["Pong"]\nbonuses = ["e3b"]\nseeds = [0, 1]')
    assert [task.config.use_news for task in tasks] == [True, False]


def test_the_shipped_studies_ask_for_the_settings_of_their_published_results(tmp_path):
    configs = {task.planned.method: task.config for task in plan_tasks(read_study("montezuma"), tmp_path)}
    assert recipe_of(configs["db-episodic"]) == recipe_of(configs["position-count"]) == [True, 0.9, True, True, 0.01, 1]
    (maze,) = plan_tasks(
        read_study("noisy-tv").selected({"games": ["Maze-TV"], "bonuses": ["db-episodic"], "seeds": ["1"]}), tmp_path
    )
    bare = configure(env="ppo-db/Maze-TV-v0", bonus="db-episodic", seed=1, num_timesteps=100_000)
    assert maze.config.flat() == bare.flat() | {"preset": "minigrid", "bonus_recipe": False}
