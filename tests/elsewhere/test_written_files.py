"""`export`, `record` and `video` write whole or not at all, and replace nothing unasked."""

import os
import resource
import signal
import subprocess

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import spaces

from ppo_db.cli.drafts import drafted
from ppo_db.cli.main import main
from ppo_db.errors import UsageError
from tests.elsewhere.test_export import saved
from tests.imitation.test_datasets import read
from tests.support import PPO_DB, environment, run, wait_until
from tests.toys import AnySpaces

exhaustive = pytest.mark.exhaustive
ODD_KEYS = ("walker/joints", ".", "", "walker")


def odd_keys():
    parts = {key: spaces.Box(number, number + 0.5, (1,)) for number, key in enumerate(ODD_KEYS)}
    return AnySpaces(spaces.Dict(parts), spaces.Discrete(2))


gymnasium.register("OddKeys-v0", odd_keys, max_episode_steps=3)


@pytest.fixture
def source(tmp_path):
    return saved(tmp_path / "model.npz", env="Pendulum-v1", hidden=8)


def names_in(folder):
    return [path.name for path in folder.iterdir()]


def errors_in(text):
    return [line for line in text.splitlines() if not line.startswith("Note: ")]


@pytest.mark.parametrize(
    ("command", "name"),
    [("export --out policy.onnx", "policy.onnx"), ("video --steps 2", "model-video.webm")],
    ids=["export", "video"],
)
def test_an_earlier_file_is_replaced_only_on_request(command, name, source, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(b"earlier")
    assert main([*command.split(), str(source)]) == 2
    assert f"{name} already exists. Choose another --out, or add --overwrite" in capsys.readouterr().err
    assert (tmp_path / name).read_bytes() == b"earlier"
    assert main([*command.split(), str(source), "--overwrite"]) == 0
    assert (tmp_path / name).stat().st_size > 1000 and set(names_in(tmp_path)) == {"model.npz", name}


def test_nor_is_one_that_appears_in_the_meantime(tmp_path):
    with pytest.raises(UsageError, match="already exists"), drafted(tmp_path / "a.gif") as draft:
        draft.write_text("ours")
        (tmp_path / "a.gif").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


@pytest.mark.parametrize(
    ("command", "limit", "cause"),
    [
        ("record --episodes 60 --out new/data", 60_000, "File too large"),
        pytest.param("video --steps 30 --out new/a.webm", 4_000, "only part of the video", marks=exhaustive),
        pytest.param("video --steps 30 --out new/a.gif", 4_000, "File too large", marks=exhaustive),
        pytest.param("export --out new/a.onnx", 500, "File too large", marks=exhaustive),
        pytest.param("export --episodes 1 --out new/agent", 500, "File too large", marks=exhaustive),
    ],
)
def test_a_limit_on_file_sizes_gives_one_line_and_leaves_nothing(command, limit, cause, source, tmp_path):
    def set_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    variables = environment() | {"PYTHONDONTWRITEBYTECODE": "1"}
    result = run(*PPO_DB, *command.split(), source, cwd=tmp_path, preexec_fn=set_limit, env=variables)
    (line,) = errors_in(result.stderr)
    assert result.returncode == 2 and line.startswith("ppo-db: error: cannot write") and cause in line
    assert names_in(tmp_path) == ["model.npz"]


@pytest.mark.parametrize(
    ("command", "pattern"),
    [
        ("record --episodes 9000 --out new/data", ".*/**/*.hdf5"),
        pytest.param("video --out new/a.gif", ".*/.*.part", marks=exhaustive),
    ],
)
def test_so_does_sigterm(command, pattern, source, tmp_path):
    words = [*PPO_DB, *command.split(), source]
    with subprocess.Popen(words, cwd=tmp_path, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: any(os.path.getsize(path) for path in tmp_path.glob(pattern)))  # noqa: PTH202
        finally:
            process.send_signal(signal.SIGTERM)
        said = process.communicate()[1]
    assert (process.returncode, errors_in(said)) == (143, ["ppo-db: stopped by SIGTERM. No unfinished file is left."])
    assert names_in(tmp_path) == ["model.npz"]


def test_keys_that_look_like_paths_are_recorded_and_read(tmp_path):
    source = saved(tmp_path / "model.npz", env="OddKeys-v0")
    assert main(["record", str(source), "--episodes", "1", "--out", str(tmp_path / "data")]) == 0
    (episode,) = minari.MinariDataset(tmp_path / "data/data")
    stored = {key: int(values[0, 0]) for key, values in episode.observations.items()}
    assert stored == {"walker%2Fjoints": 0, "%2E": 1, "%": 2, "walker": 3}
    # Gymnasium sorts the keys.
    np.testing.assert_array_equal(read(tmp_path / "data", "OddKeys-v0").pairs([0]).astype(int), [[[2, 1, 3, 0]] * 2])


@pytest.mark.parametrize(
    ("command", "fault", "cause"),
    [
        ("record --out data", "nan reward", "its reward is nan"),
        ("eval", "nan reward", "its reward is nan"),
        pytest.param("record --out data", "reward", "its reward is inf", marks=exhaustive),
        pytest.param("record --out data", "nan", "its observation holds NaN", marks=exhaustive),
        pytest.param("export --out agent", "nan reward", "its reward is nan", marks=exhaustive),
    ],
)
def test_a_number_that_is_not_finite_stops_the_command(command, fault, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    wrapper = ["tests.elsewhere.test_written_files:NanReward"] * (fault == "nan reward")
    source = saved(tmp_path / "model.npz", env="tests.toys:Faulty-v0", env_kwargs={"fault": fault}, wrapper=wrapper)
    assert main([*command.split(), str(source)]) == 1
    (line,) = errors_in(capsys.readouterr().err)
    assert cause in line and names_in(tmp_path) == ["model.npz"]


class NanReward(gymnasium.RewardWrapper):
    def reward(self, reward):
        return np.nan
