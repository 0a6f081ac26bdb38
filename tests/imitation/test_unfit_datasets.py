"""A dataset that has the env's shapes, but would teach something else, is refused or named."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from minari.dataset.minari_storage import MinariStorage

import ppo_db
from ppo_db.cli.main import main
from ppo_db.datasets.writing import PLAYED_BY, RawEpisode, episode_buffer, metadata
from ppo_db.jobs.request import checked_request
from ppo_db.storage.folder import RunFolder
from tests.imitation.datasets import dataset
from tests.imitation.test_datasets import read
from tests.release.folders import SECOND
from tests.support import DATA
from tests.toys import AnySpaces

IMAGES = spaces.Box(0, 255, (40, 40), np.uint8)
FIXED = "ppo-db/CartPole-Fixed-v0"
TILES = np.zeros((3, 40, 40), np.uint8)
TILES[range(3), 20, [12, 20, 28]] = 5


def env_with(space):
    return lambda: AnySpaces(space, spaces.Discrete(2))


def warnings_of(demos, env, **settings):
    request = checked_request(None, None, {"env": env, "algo": "bc", "demos": demos, **settings})
    return [warning for warning in request.warnings if "dataset" in warning]


def edit_metadata(demos, **changes):
    path = demos / "data/metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("says_so", [True, False])
def test_jpeg_is_refused_by_name_unless_the_user_insists(says_so, tmp_path):
    env = env_with(IMAGES)
    storage = MinariStorage.new(tmp_path / "data", IMAGES, spaces.Discrete(2))
    storage.update_metadata(metadata(tmp_path, ""))
    storage.update_episodes([episode_buffer(env(), RawEpisode(0, list(TILES), [0, 1], [1.0, 1.0], True))])
    if not says_so:  # Minari 0.5.3 always used JPEG.
        about = MinariStorage.read_raw_metadata(tmp_path / "data") | {"minari_version": "0.5.3"}
        del about["jpeg_encoding"]
        (tmp_path / "data/metadata.json").write_text(json.dumps(about))
    with pytest.raises(ppo_db.UsageError, match=r"as JPEG.*jpeg_encoding=False.*add --check_demos 0"):
        read(tmp_path, env)
    assert read(tmp_path, env, algo="bc", check_demos=False).store.frames.max() < 5  # The tile is gone.


def test_raw_images_from_minari_0_5_2_are_read_exactly():
    data = read(DATA / "minari/tiles-v0", env_with(IMAGES))
    np.testing.assert_array_equal(data.pairs(range(2))[..., 0], [TILES[:2], TILES[1:]])


@pytest.mark.parametrize(
    ("stored", "given", "message"),
    [
        ((0, 255, np.uint8), (0, 255, np.float32), "holds uint8 observations, but .* gives float32"),
        ((0, 255, np.float32), (0, 255, np.uint8), "holds float32 observations, but .* gives uint8"),
        ((0, 255, np.float32), (0, 1, np.float32), "from 0 to 255 in the dataset .*, but from 0 to 1 in"),
        ((-1, 1, np.float32), (-np.inf, np.inf, np.float32), "from -1 to 1 in the dataset .*, but from -inf to inf"),
    ],
)
def test_another_dtype_or_range_is_refused(stored, given, message, tmp_path):
    theirs, ours = (
        env_with(spaces.Dict(part=spaces.Box(low, high, (3,), dtype))) for low, high, dtype in (stored, given)
    )
    demos = dataset(tmp_path / "demos", theirs())
    with pytest.raises(ppo_db.UsageError, match=f"{message}.*--check_demos 0"):
        warnings_of(demos, ours)
    assert len(warnings_of(demos, ours, check_demos=False)) == ("from" in message)


def test_but_not_another_width_of_float_or_spelling_of_no_bound(tmp_path):
    demos = dataset(tmp_path / "demos", env_with(spaces.Box(-np.inf, np.inf, (3,), np.float64))())
    assert warnings_of(demos, lambda: Zeros(spaces.Box(-3.4e38, 3.4e38, (3,)), spaces.Discrete(2))) == []


class Zeros(AnySpaces):
    def reset(self, **keywords):
        return np.zeros(3, np.float32), {}

    def step(self, action):
        return np.zeros(3, np.float32), 0.0, True, False, {}


def test_another_envs_id_is_named(tmp_path):
    demos = dataset(tmp_path / "demos", "CartPole-v1")
    assert warnings_of(demos, "CartPole-v1") == warnings_of(demos, lambda: gymnasium.make("CartPole-v1")) == []
    assert warnings_of(demos, FIXED) == [f"the dataset {demos} was recorded on CartPole-v1, not on {FIXED}."]


def test_and_so_are_other_arguments_of_the_same_id(tmp_path):
    demos = dataset(tmp_path / "demos", gymnasium.make("FrozenLake-v1", is_slippery=False, render_mode="ansi"))
    assert warnings_of(demos, "FrozenLake-v1") == [
        f"the dataset {demos} was recorded on FrozenLake-v1 with is_slippery=False, not True."
    ]
    assert warnings_of(demos, "FrozenLake-v1", env_kwargs={"is_slippery": False, "success_rate": 1 / 3}) == []


def test_and_so_is_another_atari_game(tmp_path):
    from ppo_db_envs import AtariEnv

    demos = dataset(tmp_path / "demos", AtariEnv("Pong"), episodes=1, steps=2)
    edit_metadata(demos, description=f"PongNoFrameskip-v4{PLAYED_BY}ppo after 5 steps.")
    assert warnings_of(demos, "Pong") == []
    assert "was recorded on PongNoFrameskip-v4, not on SpaceInvaders" in warnings_of(demos, "SpaceInvaders")[0]


def test_steps_that_minari_does_not_deliver_are_missed(tmp_path):
    demos = dataset(tmp_path / "demos", "Pendulum-v1")
    edit_metadata(demos, total_episodes=4)  # As in Arrow and Parquet after a long episode, the last ones never come.
    with pytest.raises(ppo_db.UsageError, match=r"reads 48 steps from the dataset .*, whose metadata lists 72"):
        read(demos, "Pendulum-v1")


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("rewards", np.nan, "episode 2 of the dataset .* has the reward nan"),
        ("rewards", np.inf, "episode 2 of the dataset .* has the reward inf"),
        ("observations", np.full(3, np.nan), "its observation holds NaN"),
        ("actions", np.full(1, np.nan), "episode 2 of .* lacks actions"),
    ],
)
def test_a_number_that_is_not_finite_is_refused(field, value, message, tmp_path):
    def spoil(episode):
        if episode.seed == 2:
            getattr(episode, field)[5] = value
        return episode

    with pytest.raises(ppo_db.UsageError, match=message):
        read(dataset(tmp_path / "demos", "Pendulum-v1", edit=spoil), "Pendulum-v1")


def test_a_study_is_refused_before_its_first_run(tmp_path, capsys):
    demos = dataset(tmp_path / "demos", AnySpaces(spaces.Box(0, 1, (4,)), spaces.Discrete(2)))
    settings = f'algo = "bc"\ndemos = "{demos}"'
    (tmp_path / "study.toml").write_text(f'games = ["CartPole-v1"]\nbonuses = ["none"]\n[settings]\n{settings}')
    assert main(["sweep", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out"), "--dry-run"]) == 2
    assert "from 0 to 1 in the dataset" in capsys.readouterr().err


def test_an_earlier_releases_run_keeps_its_dataset():
    assert [RunFolder(SECOND / name).read_config().check_demos for name in ("gail", "ppo")] == [False, True]
