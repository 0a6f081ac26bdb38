"""Protocols, in training, evaluation, studies and tables."""

import json

import ale_py
import gymnasium
import numpy as np
import pytest

import ppo_db
from ppo_db.config import protocols
from ppo_db.config.environment import env_factory
from ppo_db.config.protocols import Protocol
from ppo_db.migrations import migrate_settings
from ppo_db.playback.loading import config_to_play
from ppo_db.storage.model import SavedModel
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import plan_tasks
from ppo_db_envs import AtariEnv, AtariOptions
from ppo_db_envs.atari import env as atari_env
from ppo_db_envs.atari.counter import unrolled
from ppo_db_envs.atari.games import find_game
from tests.analysis.synthetic import command, make_run
from tests.atari.games import RANDOM_PLAY, GopherExpert
from tests.support import TINY_CARTPOLE

STICKY = (
    "Games are played with a frame skip of 4, sticky actions (probability 0.25), no no-op starts, a limit of 108,000 "
    "frames, the minimal action set and no signal at a lost life (ppo-db's protocol sticky)."
)


def rules(config):
    return config.sticky, config.noop_max, config.max_episode_steps, config.end_on_life_loss, config.full_action_space


@pytest.mark.parametrize(
    ("settings", "expected", "name"),
    [
        ({}, (False, 30, 4500, False, False), "db"),
        ({"protocol": "sticky"}, (True, 0, 27_000, False, False), "sticky"),
        ({"protocol": "noop"}, (False, 30, 27_000, True, False), "noop"),
        ({"protocol": "db", "preset": "rnd"}, (False, 30, 4500, False, False), "db"),
        ({"protocol": "sticky", "algo": "dqn"}, (True, 0, 27_000, False, False), "sticky"),
        ({"protocol": "sticky", "full_action_space": True}, (True, 0, 27_000, False, True), "custom"),
        ({"sticky": True}, (True, 0, 4500, False, False), "custom"),
        ({"sticky": True, "noop_max": 30}, (True, 30, 4500, False, False), "custom"),
        ({"env": "ALE/Pitfall-v5"}, (True, 0, 27_000, False, False), "sticky"),
        ({"env": "ALE/Pitfall-v5", "max_episode_steps": 9}, (True, 0, 9, False, False), "custom"),
    ],
)
def test_the_rules_in_force(settings, expected, name):
    config = ppo_db.configure(**settings)
    assert (rules(config), Protocol.of(config.flat()).name()) == (expected, name)


def test_the_sentences_numbers_are_the_envs():
    ours = protocols.FRAME_SKIP, protocols.STICKY_PROBABILITY
    assert ours == (atari_env.FRAME_SKIP, atari_env.STICKY_PROBABILITY)
    for name, env_id in {"db": "Pong", "sticky": "ALE/Pong-v5"}.items():
        assert Protocol.of(vars(AtariOptions().in_force(find_game(env_id)))) == protocols.PROTOCOLS[name]


def test_a_protocol_flag_overrides_a_files_rules(tmp_path):
    (tmp_path / "short.toml").write_text("max_episode_steps = 9\nlr = 0.5")
    config = ppo_db.configure(tmp_path / "short.toml", protocol="sticky")
    assert (config.max_episode_steps, config.lr) == (27_000, 0.5)
    stored = make_run(tmp_path / "run", protocol="noop").config
    assert rules(ppo_db.configure(stored, protocol="db")) == rules(ppo_db.configure())
    assert rules(ppo_db.configure(make_run(tmp_path / "v5", env="ALE/Pong-v5").config, bonus="icm"))[:3] == (
        True,
        0,
        27_000,
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"protocol": "stiky"}, "unknown protocol 'stiky'. Did you mean sticky"),
        ({"protocol": "sticky", "env": "CartPole-v1"}, "protocol applies only to Atari"),
        ({"protocol": "db", "env": "ALE/Pong-v5"}, "promises sticky actions"),
        ({"env": "Pong-v4"}, "2 to 4 frames at random.*give Pong.*ale_py:Pong-v4"),
    ],
)
def test_rules_that_cannot_hold_are_refused(settings, cause):
    with pytest.raises(ppo_db.UsageError, match=cause):
        ppo_db.configure(**settings)


@pytest.mark.parametrize(("noops", "frames"), [({}, {0}), ({"noop_max": 2}, {1, 2})])
def test_a_sticky_game_plays_the_no_ops_that_it_stores(noops, frames):
    env = env_factory(ppo_db.configure(sticky=True, **noops))()
    env.reset(seed=0)
    assert {env.reset() and env.ale.getEpisodeFrameNumber() for _ in range(12)} == frames


def test_a_sticky_run_of_format_1_played_no_no_ops():
    stored = {"env_kind": "atari", "tf32": True, "exp_name": "", "layernorm": False, "sticky": True, "noop_max": 30}
    assert migrate_settings(stored, "config.toml")["noop_max"] == 0


def test_the_env_keeps_the_promises_of_its_id():
    options = AtariEnv("ALE/Pong-v5", AtariOptions(box_noise=True)).options
    assert (options.sticky, options.noop_max, options.max_episode_steps) == (True, 0, 27_000)


def test_a_counter_that_rolls_over_keeps_the_score():
    env = GopherExpert(AtariEnv("Gopher"))
    env.reset(seed=0)
    rng, rewards = np.random.default_rng(0), []
    while sum(rewards) <= 999_990 and min(rewards, default=0) == 0:
        rewards.append(env.step(rng.integers(env.action_space.n))[1])
    shown = int("".join(f"{env.unwrapped.ale.getRAM()[address]:02x}" for address in (0x30, 0x31, 0x32)))
    assert sum(rewards) == 1_000_000 + shown > 1_000_000


@pytest.mark.parametrize(
    ("reward", "score", "points"),
    [(-999_880, 999_990, 120), (-99_900, 1_099_950, 100), (-9990, 9990, 10), (-9500, -4000, -9500), (-100, 2000, -100)],
)
def test_only_a_roll_over_is_corrected(reward, score, points):
    assert unrolled(reward, score) == points


@pytest.mark.parametrize("game", ["Breakout", pytest.param("SpaceInvaders", marks=pytest.mark.exhaustive)])
def test_ale_pys_env_pays_the_same_for_the_executed_actions(game):
    gymnasium.register_envs(ale_py)
    ours, rng = AtariEnv(f"ALE/{game}-v5"), np.random.default_rng(0)
    ours.reset(seed=0)
    while not ours.step(rng.integers(ours.action_space.n))[2]:
        pass
    tape, theirs = ours.tape(), gymnasium.make(f"ALE/{game}-v5", frameskip=1, repeat_action_probability=0)
    theirs.reset(seed=0)
    steps = [theirs.step(action) for action in tape.executed]
    assert (sum(step[1] for step in steps), steps[-1][2], steps[-5][2]) == (tape.score, True, False)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two runs of random play, with games of 20 steps."""
    folder = tmp_path_factory.mktemp("study")
    for seed in (0, 1):
        ppo_db.train(
            folder / f"run-{seed}",
            **RANDOM_PLAY,
            seed=seed,
            max_episode_steps=20,
            nsteps_per_seg=20,
            num_timesteps=40,
            quiet=True,
        )
    return folder


def test_eval_plays_up_to_the_steps_that_were_asked_for(study):
    short = json.loads(command("eval", study / "run-0", "--episodes", 2, "--json").out)
    assert (short["lengths"], short["cut"]) == ([20, 20], 2)
    longer = command("eval", study / "run-0", "--episodes", 2, "--max-steps", 50).out
    assert (
        "with 2 episodes cut at 50 steps" in longer
        and "a limit of 200 frames" in longer
        and "Raise --max-steps" in longer
    )
    whole = ppo_db.evaluate(ppo_db.load_agent(study / "run-0"), 1, max_steps=27_000)[0]
    assert whole.length > 100 and not whole.cut


@pytest.mark.parametrize(
    "limit",
    [{"max_episode_steps": 5}, pytest.param({"env_kwargs": {"max_episode_steps": 5}}, marks=pytest.mark.exhaustive)],
)
def test_the_runs_limit_is_replaced_outside_atari_too(tmp_path, limit):
    ppo_db.train(tmp_path, **TINY_CARTPOLE | {"env": "MountainCar-v0"}, **limit, num_timesteps=32, quiet=True)
    (episode,) = ppo_db.evaluate(ppo_db.load_agent(tmp_path), 1, max_steps=30)
    assert (episode.length, episode.cut) == (30, True)


def test_eval_under_another_protocol(study):
    result = json.loads(command("eval", study / "run-0", "--episodes", 2, "--protocol", "sticky", "--json").out)
    assert (result["protocol"], result["protocol_sentence"], result["variant"], result["cut"]) == (
        "sticky",
        STICKY,
        "sticky",
        0,
    )
    assert result["human_normalised"]["mean"] == pytest.approx((result["mean"] - 1.7) / (30.5 - 1.7))
    assert command("eval", study / "run-0", "--protocol", "dqn").status == 2


@pytest.mark.parametrize(
    ("trained", "asked", "expected"),
    [
        ({"sticky": True}, {"variant": "clean"}, (False, 30, 4500, False, False)),
        ({"protocol": "sticky"}, {"variant": "box"}, (True, 0, 27_000, False, False)),
        ({}, {"variant": "box+sticky"}, (True, 0, 4500, False, False)),
        ({}, {"variant": "box", "protocol": "sticky"}, (True, 0, 27_000, False, False)),
        ({"sticky": True}, {"protocol": "noop"}, (False, 30, 27_000, False, False)),
        ({"preset": "ppo-atari"}, {"protocol": "noop"}, (False, 30, 27_000, True, False)),
        ({"preset": "ppo-atari"}, {"protocol": "db", "max_steps": 9}, (False, 30, 9, False, False)),
    ],
)
def test_the_rules_of_an_evaluation(study, trained, asked, expected):
    spec = SavedModel.read(study / "run-0").spec
    assert rules(config_to_play(SavedModel(ppo_db.configure(**trained), spec, 1, {}), **asked)) == expected


def test_a_study_is_evaluated_and_tabulated(study):
    evaluate = ("eval", study, "--protocol", "sticky", "--episodes", 1)
    results = json.loads(command(*evaluate, "--json").out)
    written = (study / "run-0/eval-sticky.json").stat().st_mtime_ns
    assert "--by-method --evaluation sticky" in command(*evaluate).out
    assert (study / "run-0/eval-sticky.json").stat().st_mtime_ns == written
    (row,) = json.loads(command("stats", study, "--by-method", "--evaluation", "sticky", "--json").out)
    assert (row["variant"], row["runs"], row["protocol"]) == ("sticky (trained clean)", 2, STICKY)
    assert row["value"] == np.mean([result["mean"] for result in results])

    (study / "run-1/eval-sticky.json").write_text(json.dumps(results[1] | {"format": 2, "steps": 1}))
    table = command("stats", study, "--evaluation", "sticky").out
    assert "Scores in 1 evaluation episodes" in table and "1 not evaluated" in table and STICKY in table
    assert "Did you mean sticky" in command("stats", study, "--evaluation", "stiky").err


def test_a_model_card_states_the_protocol(study, tmp_path):
    assert command("export", study / "run-0", "--out", tmp_path / "shared", "--episodes", 1).status == 0
    assert "a limit of 80 frames" in (tmp_path / "shared/README.md").read_text()


def test_tables_state_the_protocol_and_mark_a_mixture(tmp_path):
    make_run(tmp_path / "db", protocol="sticky")
    make_run(tmp_path / "icm", (5.0, 6.0, 7.0), protocol="sticky", bonus="icm")
    table = command("stats", tmp_path, "--by-method").out
    assert f"- {STICKY}" in table and "**7.00**" in table
    make_run(tmp_path / "dqn", algo="dqn", sticky=True)
    table = command("stats", tmp_path, "--by-method").out
    assert f"- db, icm: {STICKY}" in table and "mixed protocols: db; dqn; icm" in table and "**7.00" not in table


def test_the_sticky_variant_makes_no_other_method(tmp_path):
    make_run(tmp_path / "clean"), make_run(tmp_path / "sticky", sticky=True)
    assert set(ppo_db.load_runs(tmp_path).summary.method) == {"db"}
    assert "†" not in command("stats", tmp_path, "--by-method").out


def test_all_runs_of_atari_5_play_by_one_protocol(tmp_path):
    tasks = plan_tasks(read_study("atari-5").selected({"seeds": ["0"]}), tmp_path)
    assert {(task.planned.variant, Protocol.of(task.config.flat()).sentence()) for task in tasks} == {
        ("sticky", STICKY)
    }
    assert len({task.config.env for task in tasks}) == 5
    assert (
        "Alien/box+sticky/db-0"
        in command(
            "sweep",
            "paper",
            "--games",
            "Alien",
            "--variants",
            "box",
            "--protocol",
            "sticky",
            "--out",
            tmp_path,
            "--dry-run",
        ).out
    )


@pytest.mark.exhaustive
@pytest.mark.parametrize(("game", "games"), [("Breakout", 100), ("Qbert", 50), ("SpaceInvaders", 40)])
def test_random_play_under_sticky_agrees_with_ale_pys_v5(game, games):
    gymnasium.register_envs(ale_py)

    def play(env, seed):
        rng, results = np.random.default_rng(seed), np.zeros((games, 2))
        env.reset(seed=seed)
        for result in results:
            is_over = False
            while not is_over:
                _, reward, is_over, _, _ = env.step(rng.integers(env.action_space.n))
                result += reward, 1
            env.reset()
        return results

    ours = play(env_factory(ppo_db.configure(env=game, protocol="sticky"))(), 0)
    theirs = play(gymnasium.make(f"ALE/{game}-v5", obs_type="ram"), 1)
    errors = np.sqrt((ours.var(axis=0, ddof=1) + theirs.var(axis=0, ddof=1)) / games)
    print(f"{game}: score and length {ours.mean(axis=0)} and {theirs.mean(axis=0)}, standard error {errors}")
    assert (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 3 * errors).all()
