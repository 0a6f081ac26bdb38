"""Each extra works alone: in a process that cannot import what its requirements do not bring."""

import importlib.metadata
import os
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT, environment, run

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
TRAIN = "train --out run --envs_per_process 2 --nsteps_per_seg 8 --nepochs 1 --scaling_steps 20 --num_timesteps 16"
TRAIN += " --eager --workers 0 --env"
COMMANDS = {
    "mlflow": [f"{TRAIN} CartPole-v1 --track mlflow"],
    "wandb": [f"{TRAIN} CartPole-v1 --track wandb"],
    "minigrid": [f"{TRAIN} MiniGrid-Empty-5x5-v0"],
    "mujoco": [f"{TRAIN} InvertedPendulum-v5"],
    "teams": [f"{TRAIN} mpe2.simple_spread_v4:parallel_env --algo mappo"],
    "video": [f"{TRAIN} CartPole-v1", "video run --steps 3 --out run.mp4"],
    "onnx": [f"{TRAIN} CartPole-v1", "export run --out run.onnx"],
    "minari": [
        f"{TRAIN} CartPole-v1",
        "record run --out data --episodes 3",
        "train --out clone --env CartPole-v1 --algo bc --demos data --num_timesteps 1",
    ],
}
PROGRAM = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
from ppo_db.cli.main import main
sys.exit(max(main(command.split()) for command in sys.argv[2:]))
"""


def brought_by(requirements):
    """The names of the distributions that pip would install."""
    found, waiting = set(), [(Requirement(text), "") for text in requirements]
    while waiting:
        requirement, asked_for = waiting.pop()
        if not requirement.marker or requirement.marker.evaluate({"extra": asked_for}):
            for name, extra in {(canonicalize_name(requirement.name), e) for e in ("", *requirement.extras)} - found:
                found.add((name, extra))
                waiting += [(Requirement(text), extra) for text in importlib.metadata.requires(name) or ()]
    return {name for name, _ in found}


def test_that_table_has_every_extra_that_a_command_can_show():
    assert PROJECT["optional-dependencies"].keys() - COMMANDS.keys() == {"mpich", "cuda", "profile", "dev"}


@pytest.mark.parametrize(
    "extra", [pytest.param(extra, marks=() if extra == "mlflow" else pytest.mark.exhaustive) for extra in COMMANDS]
)
def test_an_extra_works_alone(extra, tmp_path):
    installed = brought_by([*PROJECT["dependencies"], *PROJECT["optional-dependencies"][extra]]) | {"ppo-db"}
    owners = importlib.metadata.packages_distributions()
    hidden = {module for module in owners if installed.isdisjoint(map(canonicalize_name, owners[module]))}
    assert {"pytest", "optuna"} <= hidden
    variables = {name: value for name, value in environment().items() if not name.startswith(("MLFLOW_", "WANDB_"))}
    variables |= {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    variables |= {"WANDB_X_DISABLE_STATS": "true", "WANDB_CACHE_DIR": os.fspath(tmp_path / "cache")}
    result = run(sys.executable, "-c", PROGRAM, " ".join(hidden), *COMMANDS[extra], cwd=tmp_path, env=variables)
    assert (result.returncode, "gets no more rows" in result.stdout) == (0, False), result.stdout + result.stderr
    assert (tmp_path / "mlflow.db").exists() == (extra == "mlflow")
