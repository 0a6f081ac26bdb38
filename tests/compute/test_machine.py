import json
import resource
import sys

import pytest

from ppo_db import configure
from ppo_db.cli.main import main
from ppo_db.compute import machine
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.devices import own_device
from ppo_db.config.environment import env_spec
from ppo_db.diagnostics import probes
from ppo_db.vector_envs import count_workers
from tests.support import TINY_CARTPOLE, flags, run


@pytest.mark.parametrize(("devices", "expected"), [([], [[], [], []]), (["a", "b"], [["a"], ["b"], ["a"]])])
def test_local_ranks_take_the_devices_in_turn(devices, expected):
    assert [own_device(devices, rank) for rank in range(3)] == expected


@pytest.mark.parametrize(("quota", "cpus"), [("max 100000", 4), ("400000 100000", 2)])
def test_ranks_divide_the_cpus_that_are_really_allowed(quota, cpus, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_affinity", lambda pid=0: set(range(10 if pid else 8)))
    third = Communicator()
    third.rank, third.share = 2, lambda own: [own, ("another node", {0}), own]
    assert machine.place(third) == (cpus, 1, 2, 2)


@pytest.mark.parametrize(
    ("settings", "workers_by_cpus"),
    [
        ({}, {1: 1, 2: 2, 3: 3, 16: 16, 200: 128}),
        ({"preset": "quick"}, {1: 1, 2: 2}),
        ({"preset": "ppo-atari"}, {1: 1, 2: 1, 16: 8}),
        ({"preset": "ppo-atari", "nlumps": 1}, {2: 2}),
        ({"preset": "ppo-atari", "workers": 3}, {2: 3}),
        ({"env": "CartPole-v1"}, {2: 0}),
        ({"env": "MiniGrid-Empty-5x5-v0"}, {1: 0, 2: 1, 16: 1}),
        ({"env": "MiniGrid-Empty-5x5-v0", "envs_per_process": 3, "nminibatches": 1}, {2: 0}),
        ({"env": "MiniGrid-Empty-5x5-v0", "algo": "dqn"}, {2: 0}),
    ],
    ids=str,
)
def test_workers_fill_the_cpus_but_small_lumps_leave_one_to_the_policy(settings, workers_by_cpus):
    config = configure(**settings)
    spec, envs = env_spec(config), config.envs_per_process
    assert {cpus: count_workers(config, spec, envs, cpus) for cpus in workers_by_cpus} == workers_by_cpus


def test_the_doctor_names_a_problem_and_its_fix(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ALE_ROMS_DIR", str(tmp_path))
    ask = probes.ask

    def ask_here_about_devices(probe, *launcher):  # A new process would spend most of its time importing TensorFlow.
        return probe() if probe is probes.devices else ask(probe, *launcher)

    monkeypatch.setattr(probes, "ask", ask_here_about_devices)
    assert main(["doctor"]) == 1
    roms, fix, mpi, devices, *others = [line for line in capsys.readouterr().out.splitlines() if "Loading" not in line]
    assert roms.startswith("problem  ROMs")
    assert "ALE_ROMS_DIR" in fix
    assert "ran two ranks" in mpi
    assert devices.startswith("ok")
    assert f"ran an update on {machine.cpu_name()}" in devices
    assert not [line for line in others if line.startswith("problem")]


def test_the_benchmark_reports_on_a_real_run(monkeypatch, capsys):
    monkeypatch.setattr("ppo_db.diagnostics.probes.ask", lambda probe: 100.0)
    assert main(["benchmark", "--json", "--updates", "3", *flags(**TINY_CARTPOLE)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["steps_per_second"] * result["update_seconds"] == pytest.approx(32)
    assert result["phase_seconds"].keys() == {"collect", "score", "train"}
    assert (result["share"], result["ranks"]) == (None, 1)


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA], ids=["ulimit -v", "ulimit -d"])
def test_the_memory_limit_respects_a_ulimit_which_holds_for_each_process(kind):
    code = (
        f"import resource; from ppo_db.compute.machine import memory_limit; resource.setrlimit({kind}, (10**9, -1)); "
        "print(memory_limit(), memory_limit(2))"
    )
    assert run(sys.executable, "-c", code).stdout.split() == ["1000000000", "2000000000"]
