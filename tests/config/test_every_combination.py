"""Crosses every algorithm with every bonus, on Atari and off it, through `configure` alone."""

import functools

import pytest
import tomli_w

from ppo_db import UsageError, configure
from ppo_db.config import environment
from ppo_db.config.algorithms.off_policy import OffPolicy
from ppo_db.config.algorithms.table import ALGORITHMS
from ppo_db.config.bonuses.table import BUILT_IN, LEARNED_REWARDS, SHIPPED
from ppo_db.config.sources import preset_names
from tests.support import ATARI_BONUSES

ATARI = {"env": "Pong"}
TEAM = {"env": "mpe2.simple_spread_v4:parallel_env"}
ENVS_OF = {
    **{name: [ATARI, {"env": "CartPole-v1"}] for name in ALGORITHMS},
    **{name: [{"env": "Pendulum-v1"}] for name in ("ddpg", "td3", "sac", "magail")},
    **{name: [TEAM] for name in ("ippo", "mappo")},
    "hierarchical-ppo": [{"env": "Pendulum-v1", "position": [0, 1]}],
    "explore": [ATARI, {"env": "ppo-db/Maze-v0"}],
}
RUNS = [{"algo": algo, **env} for algo, envs in ENVS_OF.items() for env in envs]
WITH_BONUSES = [run for run in RUNS if ALGORITHMS[run["algo"]].learns and ALGORITHMS[run["algo"]].plays]
SEARCHES = [run for run in RUNS if ALGORITHMS[run["algo"]].searches]
REPLAYING = [run for run in RUNS if isinstance(ALGORITHMS[run["algo"]], OffPolicy)]
OTHER_PRESETS = [name for name in preset_names() if name != "paper"]
PRESETS = ["paper", *(pytest.param(name, marks=pytest.mark.exhaustive) for name in OTHER_PRESETS)]
MIXING = {"int_coeff", "ext_coeff", "standardise_bonus", "two_streams"}
"""These say what is paid, so a run without a bonus, or with a reward that replaces the game's, needs other values."""


def name_of(run):
    return f"{run['algo']} on {run['env']}"


@pytest.fixture(autouse=True)
def opening_each_env_once(monkeypatch):
    """Opening an env to read its spaces and find its mask would take most of the time."""

    def once(inspect, found):
        return lambda factory: found.get(key := repr(factory)) or found.setdefault(key, inspect(factory))

    for name in ("describe", "find_mask"):
        monkeypatch.setattr(environment, name, once(getattr(environment, name), {}))


def suited(run, bonuses):
    """Those of the bonuses that suit the run's env."""
    return [bonus for bonus in bonuses if run["env"] == ATARI["env"] or bonus not in ATARI_BONUSES]


def own_settings(run, bonus):
    return {"cb_game_rewards": False} if bonus == "cb" and run in SEARCHES else {}


def choices(run, bonus):
    reads_demos = bonus in LEARNED_REWARDS or not ALGORITHMS[run["algo"]].plays
    return run | {"bonus": bonus} | own_settings(run, bonus) | ({"demos": "unread"} if reads_demos else {})


def outcome(*file, **settings):
    """The run's settings, or the reason why it is refused."""
    try:
        return configure(*file, **settings).flat()
    except UsageError as error:
        return str(error)


def learner_of(config, ignored=()):
    of_bonus = {"bonus", "episodic", "episodic_settings", "demos", *config.bonus_settings, *ignored}
    return {name: value for name, value in config.flat().items() if name not in of_bonus}


@pytest.mark.parametrize("preset", PRESETS)
def test_under_a_preset_the_bonus_changes_no_learner_setting(preset):
    usable = [run for run in WITH_BONUSES if isinstance(outcome(**run, preset=preset, bonus="icm"), dict)]
    assert len(usable) == len(WITH_BONUSES) if preset == "paper" else len(usable) > 10
    for run in usable:
        under_preset = functools.partial(configure, preset=preset)
        baseline = under_preset(**choices(run, "icm"))
        for extra in [*({"bonus": bonus} for bonus in suited(run, BUILT_IN)), {"bonus": "icm", "episodic": "e3b"}]:
            assert learner_of(under_preset(**run, **extra)) == learner_of(baseline), (run, extra)
        for bonus in (*LEARNED_REWARDS, *(["none"] if preset != "cb-reward-free" else [])):
            ignored = MIXING | {"bonus_every"}  # It is the bonus's own schedule.
            if "ext_gamma" not in baseline.flat() or bonus == "none":  # A learned reward has no second stream.
                assert learner_of(under_preset(**choices(run, bonus)), ignored) == learner_of(baseline, ignored), bonus


@pytest.mark.parametrize("preset", ["", *(preset for preset in PRESETS if "cb-reward-free" not in str(preset))])
def test_no_replay_learner_loses_its_game_reward_to_an_exploration_bonus(preset):
    for run in REPLAYING:
        plain = outcome(**run, preset=preset, bonus="none")
        if not preset or isinstance(plain, dict):  # Some presets suit only images.
            assert plain["ext_coeff"] > 0
            for bonus in suited(run, BUILT_IN):
                config = configure(**run, preset=preset, bonus=bonus)
                assert (config.ext_coeff, config.game_reward) == (plain["ext_coeff"], plain["game_reward"]), run


@pytest.mark.parametrize("run", SEARCHES, ids=name_of)
def test_the_bonus_changes_no_setting_of_a_search(run):
    ignored = {"input_scaling"}  # Only a bonus with networks needs it.
    baseline = learner_of(configure(**choices(run, "none")), ignored)
    for bonus in suited(run, BUILT_IN):
        assert learner_of(configure(**choices(run, bonus)), ignored) == baseline, bonus
    assert all(isinstance(outcome(**run, bonus=bonus), str) for bonus in (*LEARNED_REWARDS, "cb"))


def test_a_bonus_for_atari_is_refused_elsewhere():
    for run in WITH_BONUSES + SEARCHES:
        for bonus in set(ATARI_BONUSES) - set(suited(run, BUILT_IN)):
            assert "reads Atari screens" in outcome(**run, bonus=bonus), run


def test_the_papers_agent_lives_on_curiosity_alone_and_a_replay_learner_only_if_asked():
    assert [configure(**given).ext_coeff for given in ({}, {"preset": "paper"}, {"bonus": "rnd"})] == [0, 0, 0]
    assert [configure(algo="c51", bonus="db", **given).ext_coeff for given in ({}, {"ext_coeff": 0})] == [1, 0]


def test_a_bonus_with_memory_has_its_recipe_without_a_preset_or_on_request():
    configs = [configure(bonus="e3b", **given) for given in ({}, {"preset": "paper", "bonus_recipe": True})]
    assert [(config.use_news, config.int_coeff) for config in configs] == [(True, 0.01)] * 2


def stored(folder, **settings):
    (folder / "config.toml").write_text(tomli_w.dumps(configure(**settings).stored()))
    return folder / "config.toml"


@pytest.mark.parametrize("run", RUNS, ids=name_of)
def test_a_stored_config_with_another_algo_equals_the_same_choices_typed_afresh(run, tmp_path):
    typed = choices(run, "rnd" if run in WITH_BONUSES + SEARCHES else "none") | {"lr": 0.125}
    file = stored(tmp_path, **typed)
    for algo in ALGORITHMS:
        assert outcome(file, algo=algo) == outcome(**typed | {"algo": algo}), algo


@pytest.mark.parametrize("run", WITH_BONUSES, ids=name_of)
@pytest.mark.parametrize(
    "old",
    ["none", *(pytest.param(bonus, marks=pytest.mark.exhaustive) for bonus in ("db", "db-episodic", "gail"))],
)
def test_a_stored_config_with_another_bonus_equals_the_same_choices_typed_afresh(run, old, tmp_path):
    typed = choices(run, old) | {"lr": 0.125}
    file = stored(tmp_path, **typed)
    for bonus in ("none", *suited(run, SHIPPED)):
        flags = {"bonus": bonus, "demos": "unread" if bonus in LEARNED_REWARDS else ""}
        assert configure(file, **flags) == configure(**typed | flags), bonus


@pytest.mark.parametrize("run", SEARCHES, ids=name_of)
@pytest.mark.parametrize("old", ["none", "db-episodic"])
def test_a_stored_search_with_another_bonus_equals_the_same_choices_typed_afresh(run, old, tmp_path):
    file = stored(tmp_path, **run, bonus=old, lr=0.125)
    for bonus in ("none", *suited(run, BUILT_IN)):
        flags = {"bonus": bonus} | own_settings(run, bonus)
        assert configure(file, **flags) == configure(**run, **flags, lr=0.125), bonus
