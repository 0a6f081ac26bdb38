import tomllib

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from ppo_db import Config, UsageError, configure
from ppo_db.config import defaults
from ppo_db.config.algorithms.table import ALGORITHMS
from ppo_db.config.bonuses.table import BUILT_IN
from ppo_db.config.resolve import reconfigure
from ppo_db.config.run_config import BONUS_PREFIX, setting_names
from ppo_db.config.sources import preset_names

ORIGINAL_DEFAULTS = {
    **{"env": "BreakoutNoFrameskip-v4", "max_episode_steps": 4500, "noop_max": 30, "envs_per_process": 128},
    **{"nsteps_per_seg": 128, "nsegs_per_env": 1, "nlumps": 1, "gamma": 0.99, "gae_lambda": 0.95, "lr": 1e-4},
    **{"nepochs": 3, "nminibatches": 8, "ent_coeff": 0.001, "norm_adv": 1, "norm_rew": 1, "use_news": 0},
    **{"ext_coeff": 0, "int_coeff": 1, "loss_l2_weight": 0.1, "momentum_tau": 0.001, "aug": 0},
    **{"num_timesteps": 1e8, "seed": 0, "save_freq": 1e7, "save_period": 0},
}


def test_the_defaults_are_the_originals():
    assert ORIGINAL_DEFAULTS.items() <= configure().flat().items()


def test_flags_beat_the_file_and_the_file_beats_the_preset(tmp_path):
    (file := tmp_path / "run.toml").write_text('preset = "ppo-atari"\nlr = 0.5\nnepochs = 7\nlambda = 0.5\n')
    config = configure(file, nepochs="9")
    assert (config.envs_per_process, config.lr, config.nepochs, config.gae_lambda) == (8, 0.5, 9, 0.5)


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"env": "alien"}, (0.001, 0.1)),
        ({"env": "Alien", "loss_kl_weight": 7}, (7, 0.1)),
        ({"env": "Zaxxon"}, (0.1, 0.01)),
    ],
)
def test_loss_weights_follow_the_game_unless_given(settings, weights):
    chosen = configure(**settings).bonus_settings
    assert (chosen["loss_kl_weight"], chosen["loss_nce_weight"]) == weights


@pytest.mark.parametrize("bonus", ["icm", "random-features", "disagreement", "rnd", "cb"])
def test_the_bonus_flag_changes_only_the_bonus(bonus):
    assert configure(bonus=bonus).model_copy(update={"bonus": "db", "bonus_settings": {}}) == configure().model_copy(
        update={"bonus_settings": {}}
    )


def test_without_a_bonus_the_game_reward_counts():
    assert (configure(bonus="none").ext_coeff, configure(bonus="none", ext_coeff=3).ext_coeff) == (1, 3)


@pytest.mark.parametrize("preset", preset_names())
def test_a_runs_config_file_gives_the_same_run(preset, tmp_path):
    (file := tmp_path / "config.toml").write_text(tomli_w.dumps((config := configure(preset=preset)).stored()))
    assert configure(file) == config


@pytest.mark.parametrize("saved", [b"\xef\xbb\xbflr = 0.5\n", b"lr = 0.5\r\n", b"\n  lr=5e-1  # half"])
def test_config_files_as_editors_save_them(saved, tmp_path):
    (file := tmp_path / "run.toml").write_bytes(saved)
    assert configure(file).lr == 0.5


@pytest.mark.parametrize(
    ("saved", "cause"),
    [("lr = 0.5".encode("utf-16"), "UTF-8"), ("env = “Pong”".encode(), "straight quotes"), (b"#" * 2**21, "over")],
    ids=["utf-16", "curly quotes", "huge"],
)
def test_an_unusable_config_file_gets_its_cause(saved, cause, tmp_path):
    (file := tmp_path / "run.toml").write_bytes(saved)
    with pytest.raises(UsageError, match=cause):
        configure(file)


@given(st.integers(0, 9), st.integers(0, 23), st.integers(0, 59))
def test_slurms_times_are_understood(days, hours, minutes):
    assert (
        configure(max_time=f"{days}-{hours}:{minutes:02}:07").max_time == ((days * 24 + hours) * 60 + minutes) * 60 + 7
    )


def test_a_resume_changes_only_what_leaves_learning_alone():
    stored = configure(env="Pong", lr=0.5)
    resumed = reconfigure(stored, env="pong", lr="5e-1", num_timesteps="2e8", workers=3)
    assert resumed == stored.model_copy(update={"num_timesteps": 2 * 10**8, "workers": 3})
    for name, value in {"lr": 0.1, "momentum_tau": 0.5, "bonus": "icm", "seed": 1, "preset": "paper"}.items():
        with pytest.raises(UsageError, match=f"cannot change {name} from"):
            reconfigure(stored, **{name: value})


def test_a_tuple_is_no_change_from_the_list_that_was_stored_for_it():
    stored = configure(env="FrozenLake-v1", env_kwargs={"desc": ["SF", "FG"]})
    assert list(reconfigure(stored, env_kwargs={"desc": ("SF", "FG")}).env_kwargs["desc"]) == ["SF", "FG"]


def test_a_debugger_may_wait_at_a_breakpoint():
    assert (configure(eager=True).timeout, configure(eager=True, timeout=5).timeout) == (86_400, 5)


def test_a_bonus_with_memory_keeps_its_weight_in_two_streams():
    assert configure(bonus="rnd", episodic="e3b").int_coeff == 0.01
    assert configure(preset="rnd", episodic="e3b").int_coeff == 1


SQUATTER = {"env": "CartPole-v1", "bonus": "tests.release.plugin:Squatter"}


def test_a_name_that_a_plug_in_shares_is_ours_and_the_plug_ins_takes_a_prefix():
    config = configure(**SQUATTER, hidden=8, tau=0.1, **{"bonus.hidden": 3})
    assert (config.hidden, config.bonus_settings["hidden"], config.bonus_settings["tau"]) == ((8,), 3, 0.1)
    assert configure(**SQUATTER, hidden=8, bonus_settings={"hidden": 3, "tau": 0.1}) == config
    assert configure(**config.flat()) == config
    with_replay = configure(**SQUATTER, algo="dqn", tau=0.1)
    assert (with_replay.algo_settings["tau"], with_replay.bonus_settings["tau"]) == (0.1, 0.5)
    with pytest.raises(UsageError, match=r"has no setting 'hiden'\. Did you mean hidden"):
        configure(**SQUATTER, **{"bonus.hiden": 3})


def test_a_resume_tells_a_plug_ins_setting_from_ours_of_the_same_name():
    stored = configure(**SQUATTER, **{"bonus.info_keys": 1})
    assert reconfigure(stored, info_keys="tv").info_keys == "tv"
    with pytest.raises(UsageError, match=r"cannot change bonus\.info_keys from 1 to 2"):
        reconfigure(stored, **{"bonus.info_keys": 2})


def test_a_flag_overrides_the_bonus_table_of_a_file(tmp_path):
    (file := tmp_path / "run.toml").write_text("[bonus_settings]\nloss_kl_weight = 5\nmomentum_tau = 0.5")
    chosen = configure(file, loss_kl_weight=7).bonus_settings
    assert (chosen["loss_kl_weight"], chosen["momentum_tau"]) == (7, 0.5)


def test_a_run_records_what_its_user_chose(tmp_path):
    (file := tmp_path / "run.toml").write_text('preset = "quick"\nlambda = 0.9')
    config = configure(file, envs_per_process=4, aug=True)
    assert config.chosen == ("aug", "envs_per_process", "gae_lambda", "preset")
    stored = Config.from_stored(tomllib.loads(tomli_w.dumps(config.stored())))
    assert (stored, stored.chosen) == (config, config.chosen)
    assert reconfigure(stored, workers=1).chosen == (*config.chosen, "workers")


@pytest.mark.parametrize(
    ("typed", "names"), [("a, b", "a,b"), ('["a", "b c"]', "a,b c"), ("a[0]", "a[0]"), (["a", "a"], "a"), ("", "")]
)
def test_lists_as_users_type_them(typed, names):
    assert configure(info_keys=typed).info_keys == names
    assert {configure(hidden=text).hidden for text in ("8,4", "8 4", "[8, 4]", "(8, 4)")} == {(8, 4)}


def test_the_declared_defaults_are_those_of_the_default_run():
    assert Config() == configure().model_copy(update={"bonus_settings": {}})


def test_every_layer_of_defaults_names_real_settings():
    known = {name for algo in ALGORITHMS for name in setting_names(algo)}
    known |= {BONUS_PREFIX + name for bonus in BUILT_IN.values() for name in bonus.settings.model_fields}
    tables = [value for name, value in vars(defaults).items() if name.isupper() and isinstance(value, dict)]
    tables = [table for table in tables if table is not ALGORITHMS]
    layers = [
        layer
        for table in tables
        for layer in (table.values() if isinstance(next(iter(table.values())), dict) else [table])
    ]
    assert len(layers) > 40 and {name for layer in layers for name in layer} <= known
