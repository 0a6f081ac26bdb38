"""Positions, deaths and maps in real games."""

import numpy as np
import pytest

import ppo_db
from ppo_db.analysis.figures.visit_maps import make_maps
from ppo_db.analysis.reading.loading import read_runs
from ppo_db_envs import AtariEnv, AtariOptions
from ppo_db_envs.atari.rooms import WORLDS
from tests.analysis.synthetic import command
from tests.analysis.test_report import report
from tests.atari.games import RANDOM_PLAY
from tests.support import TINY_ATARI, assert_documented, read_rows

INTO_A_ROOM_OF_VENTURE = ["NOOP"] * 17 + ["UP"] * 12 + ["LEFT"] * 25


def wander(rom, steps, first=()):
    """Yields each step's info and screen. It holds actions for a while, so that the player gets around."""
    env, rng, action = AtariEnv(rom, AtariOptions(noop_max=0)), np.random.default_rng(0), 0
    env.reset(seed=0)
    for name in first:
        env.step(env.get_action_meanings().index(name))
    for _ in range(steps):
        action = rng.integers(env.action_space.n) if rng.random() < 0.12 else action
        _, _, game_over, _, info = env.step(action)
        yield info, env.screen
        if game_over:
            return


@pytest.mark.parametrize(
    ("rom", "colour", "first"),
    [
        ("montezuma_revenge", (200, 72, 72), ()),
        ("pitfall", (92, 186, 92), ()),
        ("private_eye", (0, 0, 0), ()),
        ("hero", (84, 138, 210), ()),
        ("venture", (168, 48, 143), ["NOOP"] * 17),
    ],
)
def test_the_drawn_position_lies_on_the_players_sprite(rom, colour, first):
    """The colour is that of the player's shirt or car. A step shows two frames, so the sprite may be two pixels off."""
    hits, places = [], set()
    for info, screen in wander(rom, 120, first):
        column, row = WORLDS[rom].on_screen(*info["position"][:2])
        is_in_view = row > 25 and 8 < column < 152 and (rom != "venture" or info["room"] == 8)
        if is_in_view and not info["dying"]:
            hits.append((screen[row - 2 : row + 3, column - 2 : column + 3] == colour).all(axis=-1).any())
            places.add((column, row))
    assert len(places) > 15 and np.mean(hits) > 0.9, np.mean(hits)


def test_inside_a_room_of_venture_the_position_is_the_players_and_not_his_arrows():
    env, places = AtariEnv("Venture", AtariOptions(noop_max=0)), set()
    env.reset(seed=0)
    for name in [*INTO_A_ROOM_OF_VENTURE, *["UPLEFTFIRE"] * 4, *["UPLEFT"] * 6]:
        info = env.step(env.get_action_meanings().index(name))[4]
        rows, columns = (env.screen == (167, 26, 26)).all(axis=-1).nonzero()
        if info["room"] != 8 and rows.size:
            places.add(place := WORLDS["venture"].on_screen(*info["position"][:2]))
            assert place == pytest.approx((columns.mean(), rows.mean()), abs=2.5)
    assert len(places) > 3


@pytest.mark.parametrize(
    ("rom", "steps", "shortest"),
    [
        ("montezuma_revenge", 400, 10),
        ("pitfall", 400, 30),
        ("venture", 120, 30),
        ("hero", 300, 30),
        ("breakout", 400, 1),
    ],
)
def test_each_lost_life_is_one_death(rom, steps, shortest):
    infos = [info for info, _ in wander(rom, steps, INTO_A_ROOM_OF_VENTURE if rom == "venture" else ())]
    while infos[-1]["dying"] and infos[-1]["lives"]:  # The last death is not over yet.
        infos.pop()
    deaths = sum(info["died"] for info in infos)
    assert deaths == infos[0]["lives"] - infos[-1]["lives"] > 0
    assert sum(info["dying"] for info in infos) >= shortest * (deaths - 1) + 1


def test_ale_pys_wrappers_find_what_they_need():
    env = AtariEnv("Breakout")
    assert env.reset(seed=0)[1] == {"lives": 5} and env.unwrapped.ale.lives() == 5
    assert env.get_action_meanings() == ["NOOP", "FIRE", "RIGHT", "LEFT"]


def test_maps_and_columns_equal_a_recount(tmp_path):
    settings = TINY_ATARI | {"env": "MontezumaRevenge", "nsteps_per_seg": 32, "nepochs": 1, "max_episode_steps": 4500}
    seen = []

    def look_at_the_live_run(update):
        seen.append(command("plot", tmp_path / "run", "--visits", "--out", tmp_path / "live.png"))

    keys = {"info_keys": "died,dying", "save_rollouts": 1, "checkpoint_every": 99}
    ppo_db.train(
        tmp_path / "run",
        **settings | keys,
        bonus="random-features",
        num_timesteps=192,
        callback=look_at_the_live_run,
        quiet=True,
    )
    assert [result.status for result in seen] == [2, 0, 0] and "no run has finished an update" in seen[0].err

    rollouts = ppo_db.load_rollouts(tmp_path / "run")
    died, dying = (np.concatenate([one.infos[key] for one in rollouts], axis=1) > 0 for key in ("died", "dying"))
    bonus = np.concatenate([one.bonus for one in rollouts], axis=1)
    is_visit, runs = died | ~dying, read_runs([tmp_path / "run"], None)
    maps = {measure: make_maps(runs, measure)[0][0] for measure in ("visits", "deaths", "bonus")}
    assert maps["visits"].maps[0].cells.sum() == is_visit.sum() < is_visit.size
    assert maps["deaths"].maps[0].cells.sum() == died.sum() > 0
    assert (maps["bonus"].maps[0].cells * maps["visits"].maps[0].cells).sum() == pytest.approx(bonus[is_visit].sum())
    assert maps["visits"].screenshots[1].shape == (210, 160, 3)
    for row, rollout in zip(read_rows(tmp_path / "run/progress.csv"), rollouts, strict=True):
        shows_death = rollout.infos["dying"] > 0
        assert float(row["bonus_elsewhere"]) == pytest.approx(rollout.bonus[~shows_death].mean())
        at_deaths = pytest.approx(rollout.bonus[shows_death].mean()) if shows_death.any() else None
        assert (float(row["bonus_at_deaths"]) if row["bonus_at_deaths"] else None) == at_deaths
    assert_documented(tmp_path / "run")

    page = report(tmp_path / "run")
    assert "method's deaths" in page and 'id="deaths"' in page and "protocol db" in page
    for empty in ("method's rewards", 'id="final"', 'id="rooms"', 'id="discoveries"', 'id="aggregates"'):
        assert empty not in page


def test_the_report_has_a_timeline_of_discoveries(tmp_path):
    ppo_db.train(tmp_path, **RANDOM_PLAY, env="PrivateEye", nsteps_per_seg=300, num_timesteps=600, quiet=True)
    page = report(tmp_path)
    assert page.count('<td class="text">room ') == int(read_rows(tmp_path / "progress.csv")[-1]["rooms_seen"]) - 1 > 0
