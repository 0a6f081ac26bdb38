import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from ppo_db_envs import AtariEnv, AtariOptions, UnusableEnv
from ppo_db_envs.atari.games import find_game, single_player_games
from ppo_db_envs.atari.rooms import has_rooms
from tests.support import DATA

RECORDINGS = [
    pytest.param(path, key.partition("/")[0], id=f"{path.stem}-{key.partition('/')[0]}")
    for path in sorted(DATA.glob("frames*.npz"))
    for key in np.load(path)
    if key.endswith("/frames")
]
VARIANTS = {"clean": {}, "sticky": {"sticky": True}, "pixel": {"pixel_noise": True}, "box": {"box_noise": True}}


def play(env, actions):
    """Everything that the agent would see, through resets too."""
    seen = []
    for action in actions:
        observation, reward, terminated, truncated, info = env.step(action)
        seen.append((observation.tobytes(), reward, terminated, truncated, info))
        if terminated or truncated:
            seen.append(env.reset()[0].tobytes())
    return seen


@pytest.mark.parametrize(("path", "game"), RECORDINGS)
def test_reference_frames(path, game):
    actions, rewards, frames = (np.load(path)[f"{game}/{part}"] for part in ("actions", "rewards", "frames"))
    env = AtariEnv(game, AtariOptions(noop_max=1))
    first = env.reset(seed=0)[0]
    stacks, earned = zip(*(env.step(action)[:2] for action in actions), strict=True)
    np.testing.assert_array_equal(earned, rewards)
    np.testing.assert_array_equal([stack[..., -1] for stack in (first, *stacks)], frames)
    np.testing.assert_array_equal(first, np.stack([frames[0]] * 4, axis=-1))
    np.testing.assert_array_equal(stacks[-1], np.stack(frames[-4:], axis=-1))


@pytest.mark.parametrize(
    ("variant", "mean", "std"), [("clean", 41.68, 0), ("pixel", 62.84, 6.56), ("box", 48.96, 23.74)]
)
def test_noise_statistics_match_the_original(variant, mean, std):
    env = AtariEnv("Breakout", AtariOptions(**VARIANTS[variant]))
    env.reset(seed=0)
    frames = np.array([env.step(0)[0][..., -1] for _ in range(2000)])
    assert frames.mean() == pytest.approx(mean, rel=0.02)
    assert frames.std(axis=0).mean() == pytest.approx(std, rel=0.02)


@pytest.mark.parametrize(
    "variant", ["clean", "box", *(pytest.param(name, marks=pytest.mark.exhaustive) for name in ("sticky", "pixel"))]
)
def test_passes_gymnasiums_checker(variant):
    check_env(AtariEnv("Breakout", AtariOptions(**VARIANTS[variant])), skip_render_check=True)


# Q*bert and Tetris leave a frame half drawn after a reset, Carnival's screen is taller, and Montezuma has rooms.
USUAL_ROMS = ("breakout", "qbert", "tetris", "carnival", "montezuma_revenge")
RESTORABLE_ROMS = [
    pytest.param(game.rom, marks=() if game.rom in USUAL_ROMS else pytest.mark.exhaustive)
    for game in single_player_games()
    if game.rom != "tic_tac_toe_3d"
]


@pytest.mark.parametrize("rom", RESTORABLE_ROMS)
def test_a_game_continues_exactly_from_its_state(rom):
    env = AtariEnv(rom, AtariOptions(sticky=True, box_noise=True, max_episode_steps=12))
    actions = np.random.default_rng(0).integers(env.action_space.n, size=16)
    first = env.reset(seed=1)[0]
    at_reset, first_steps = env.get_state(), play(env, actions[:8])
    midway, later_steps = env.get_state(), play(env, actions[8:])
    np.testing.assert_array_equal(env.set_state(at_reset), first)
    assert play(env, actions[:8]) == first_steps
    env.reset(seed=2)
    env.set_state(midway)
    assert play(env, actions[8:]) == later_steps


def test_the_one_game_that_cannot_be_restored_says_so():
    env = AtariEnv("tic_tac_toe_3d")
    env.reset(seed=1)
    assert env.set_state(env.get_state()) is None  # A resume then restarts its episodes.


def test_sticky_actions_repeat_a_quarter_of_the_frames():
    env = AtariEnv("Breakout", AtariOptions(sticky=True))
    env.reset(seed=0)
    repeats = []
    for _ in range(3000):
        before = env.executed_action
        env._emulate(2 if before != 2 else 3)
        repeats.append(env.executed_action == before)
    assert np.mean(repeats) == pytest.approx(0.25, abs=0.025)


def test_a_game_starts_with_1_to_noop_max_frames():
    env = AtariEnv("Breakout", AtariOptions(noop_max=3))
    env.reset(seed=0)
    assert {env.reset() and env.ale.getEpisodeFrameNumber() for _ in range(20)} == {1, 2, 3}


def test_montezuma_reports_rooms_and_positions():
    env = AtariEnv("MontezumaRevenge", AtariOptions(max_episode_steps=6))
    env.reset(seed=0)
    *_, still = play(env, [0] * 6)[-2]
    *_, walking = play(env, [3] * 6)[-2]
    assert still == {"lives": 6, "died": False, "dying": False} | {
        "room": 1,
        "position": (77, 235, 1),
        "rooms": (1,),
        "positions": 1,
    }
    assert walking["positions"] > 3


@pytest.mark.parametrize(
    ("env_id", "expected"),
    [("MontezumaRevengeNoFrameskip-v4", True), ("MontezumaRevengeNoFrameskip-v4(sticky=True)", True), ("Pong", False)],
)
def test_rooms_are_logged_for_the_games_that_report_them(env_id, expected):
    assert has_rooms(env_id) == expected


def test_a_lost_life_ends_the_episode_but_not_the_game():
    env = AtariEnv("Breakout", AtariOptions(end_on_life_loss=True, fire_at_reset=True))
    env.reset(seed=0)
    ends = [step[4] for step in play(env, [0] * 150) if isinstance(step, tuple) and step[2]]
    assert [(info["lives"], info["died"], "game_continues" in info) for info in ends[:5]] == [
        (lives, True, lives > 0) for lives in (4, 3, 2, 1, 0)
    ]


@pytest.mark.parametrize("game", ["Breakout", "Freeway"])  # Freeway keeps memory through a console reset.
def test_a_seeded_reset_forgets_earlier_play(game):
    env = AtariEnv(game, AtariOptions(end_on_life_loss=True, fire_at_reset=True))
    first, emulator = env.reset(seed=0)[0], env.get_state()["emulator"]
    for _ in range(60):
        if env.step(0)[2]:
            break
    assert env.game_continues == (game == "Breakout")
    np.testing.assert_array_equal(env.reset(seed=0)[0], first)
    np.testing.assert_array_equal(env.get_state()["emulator"], emulator)


@pytest.mark.parametrize("name", ["MsPacman", "ms_pacman", "mspacman", "MsPacmanNoFrameskip-v4", "ALE/MsPacman-v5"])
def test_every_spelling_finds_the_game(name):
    assert find_game(name) == ("ms_pacman", name.endswith("v5"))


def test_a_two_player_game_is_refused():
    with pytest.raises(UnusableEnv, match="two players"):
        AtariEnv("Warlords")
