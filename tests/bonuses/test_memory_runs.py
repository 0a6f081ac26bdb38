"""Bonuses with memory in whole runs: images, products, plug-ins, videos, audits and bad input."""

import json
import shlex

import numpy as np
import pytest

import ppo_db
from examples.episodic_bonus import NewPlaces
from ppo_db.cli.main import main
from ppo_db.compute.communicator import Communicator
from ppo_db.config.bonuses.table import FACTORS
from ppo_db.learners.common.curiosity import Curiosity
from ppo_db.playback.recording import record
from ppo_db.storage.model import SavedModel
from ppo_db_rollouts.actor import UniformActor
from tests.bonuses.sweeps import sweep
from tests.support import ROOT, TINY_ATARI, TINY_MAZE, assert_documented, assert_same_run, flags, read_rows, rewound

PLUG_IN = "examples.episodic_bonus:NewPlaces"


class Wanderer(UniformActor):
    """Goes round a small loop of the maze, and then on."""

    def __init__(self, spec):
        super().__init__(spec, memory_width=1)

    def decide(self, observations, memory, noise):
        actions = np.int32([3, 3, 1, 2, 0, 3, 2, 2, 1, 1, 3])[memory[:, 0].astype(int)]
        return super().decide(observations, memory + 1, actions)


def train_and_resume(folder, **settings):
    ppo_db.train(folder / "whole", **settings | {"nminibatches": 1}, checkpoint_every=2)
    ppo_db.train(rewound(folder / "whole", folder / "broken"), resume=True)
    assert_same_run(folder / "whole", folder / "broken")
    assert_documented(folder / "whole")
    return folder / "whole"


@pytest.mark.parametrize("factor", sweep(FACTORS, quick=["e3b"]))
def test_a_product_resumes_exactly(factor, tmp_path):
    run = train_and_resume(tmp_path, **TINY_MAZE, bonus="count", episodic=factor, num_timesteps=128)
    assert ppo_db.load_runs(run).summary.method.tolist() == [f"count × {factor}"]
    before, after = ppo_db.Agent((model := SavedModel.read(run)).config, model.spec).get_state(), model.weights
    changed = [not np.array_equal(before[name], after[name]) for name in after if name.startswith("factor/")]
    assert all(changed) and bool(changed) == (factor in ("e3b", "ngu", "deir"))


def test_the_example_plug_in_is_short_keeps_the_contract_and_resumes_exactly(tmp_path):
    assert len((ROOT / "examples/episodic_bonus.py").read_text().splitlines()) < 50
    ppo_db.check_bonus(NewPlaces, env="ppo-db/Maze-v0")
    run = train_and_resume(tmp_path, **TINY_MAZE, bonus=PLUG_IN, num_timesteps=128)
    assert ppo_db.load_agent(run).scorers["bonus"].memories.lifelong["visits"].total() == 128


@pytest.mark.parametrize("eager", sweep([True, False], quick=[True]))
def test_db_episodic_on_atari_resumes_exactly_and_is_audited(eager, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("ppo_db.bonuses.scorer._OBSERVATIONS_AT_ONCE", 8)
    monkeypatch.setattr("ppo_db.bonuses.dynamic_bottleneck.feature_width", lambda layers, observation: 32)
    monkeypatch.setattr("ppo_db.bonuses.episodic_bottleneck.MOST_PROBES", 2)
    settings = TINY_ATARI | {"env": "MontezumaRevenge", "bonus": "db-episodic", "lifelong_memory": 16}
    settings |= {"network": "mlp", "hidden": "4", "nepochs": 1, "eager": eager}
    run = train_and_resume(tmp_path, **settings, num_timesteps=24, save_rollouts=2)
    rollout = ppo_db.load_rollouts(run)[0]
    assert rollout.truncated.any()
    np.testing.assert_array_equal(rollout.next_observations[..., :3], rollout.observations[..., 1:])
    assert rollout.infos["position"][..., 2].tolist() == [[1] * 4] * 2  # The first room.
    capsys.readouterr()
    assert main(["audit", str(run), "--episodes", "2", "--steps", "5", "--draws", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["clean_mean"] > 0


@pytest.mark.parametrize(
    "settings",
    [pytest.param({"bonus": "db-episodic"}, marks=pytest.mark.exhaustive), {"bonus": PLUG_IN, "episodic": "deir"}],
    ids=str,
)
def test_a_video_shows_what_training_would_pay(settings, tmp_path, monkeypatch):
    monkeypatch.setattr("ppo_db.playback.recording._SCORING_BATCH", 5)
    agent = ppo_db.load_agent(ppo_db.train(tmp_path, **TINY_MAZE, **settings, nminibatches=1, num_timesteps=32))
    agent.actor = Wanderer(agent.spec.action)
    shown = record(agent, agent.config, seed=0, greedy=True, most_steps=10, screens=False).bonuses
    assert shown == record(agent, agent.config, seed=0, greedy=True, most_steps=10, screens=False).bonuses

    with ppo_db.make_envs(agent.config.model_copy(update={"envs_per_process": 1})) as envs:
        envs.watch(agent.info_keys)
        envs.reset([0])
        rollout, curiosity = ppo_db.Rollout(envs, agent.actor, 5), Curiosity(agent, Communicator(), lambda: None)
        paid = [
            curiosity.score(rollout.collect(np.random.default_rng(0)), np.random.default_rng(0)).bonus[0]
            for _ in range(2)
        ]
    assert min(shown[:4]) > 0.01 > 0.001 > max(shown[4:8])  # Places of the episode's first batch are remembered.
    np.testing.assert_allclose(shown, np.concatenate(paid), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("CountsInAnAttribute", "Keep state in stretch.memory or play.lifelong"),
        ("RemembersAnObject", "no checkpoint could restore a object"),
        ("ScoresOneRow", "returned shape (3,), not (2, 3)"),
        ("ReadsAMissingKey", "has no 'postion' in the info of its steps. Did you mean position?"),
    ],
)
def test_a_broken_plug_in_with_memory_is_named(name, fault, tmp_path, capsys):
    assert main(["train", *flags(**TINY_MAZE, bonus=f"tests.toy_bonuses:{name}", out=tmp_path / "run")]) == 2
    assert fault in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


REFUSALS = {
    "--env CartPole-v1 --bonus count": "is continuous and never repeats. Give --count_width",
    "--env ppo-db/Maze-Noise-v0 --bonus episodic-count": "is continuous and never repeats",
    "--env Pendulum-v1 --bonus rnd --episodic first-visit": "--episodic_settings",
    "--env ppo-db/Maze-v0 --info-keys tv,postion": "has no 'postion' in the info of its steps. Did you mean position?",
    "--env CartPole-v1 --coverage-key cell": "has no 'cell' in the info of its steps. It has no keys at all",
    "--env ppo-db/Maze-v0 --bonus count --count_key cell": "has no 'cell'",
    "--env tests.toys:Ring-v0 --info-keys name": "is text, which has no mean",
    "--env tests.toys:Ring-v0 --coverage-key luck": "'luck' is continuous",
    "--env CartPole-v1 --bonus e3b --key_width 16000 --envs_per_process 4096": "GB for the bonus's memory",
    "--bonus db-episodic --lifelong_memory 1e9": "Lower the bonus's",
    "--env CartPole-v1 --episodic e3b": "episodic multiplies a bonus, and there is none",
    """--episodic e3b --episodic_settings '{"rige": 1}'""": "Did you mean ridge?",
    "--bonus deir --episodic deir": "would multiply deir by itself",
    "--env ppo-db/Maze-v0 --bonus count --count_key position --count_width 1,1,1": "one for each of 2 elements",
    "--episodic e4b": "episodic cannot be 'e4b'",
}


@pytest.mark.parametrize("arguments", REFUSALS)
def test_bad_input(arguments, tmp_path, capsys):
    assert main(["train", *shlex.split(arguments), "--out", str(tmp_path / "run")]) == 2
    assert REFUSALS[arguments] in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_db_episodic_explores_where_no_bonus_does_not(tmp_path):
    def cells(bonus):
        ppo_db.train(tmp_path / bonus, env="ppo-db/Maze-TV-v0", preset="minigrid", bonus=bonus, num_timesteps=32_000)
        return int(read_rows(tmp_path / bonus / "progress.csv")[-1]["coverage"])

    assert cells("db-episodic") > 1.3 * cells("none")


def test_a_bonus_without_networks_scores_a_rollout_of_many_slices(tmp_path):
    settings = TINY_MAZE | {"bonus": "episodic-count", "nepochs": 1, "nminibatches": 1, "num_timesteps": 32}
    ppo_db.train(tmp_path, **settings, slice_size=8)
    ppo_db.train(whole := tmp_path / "whole", **settings, eager=True)
    sliced, unsliced = (read_rows(folder / "progress.csv")[0]["bonus_mean"] for folder in (tmp_path, whole))
    assert sliced == unsliced
