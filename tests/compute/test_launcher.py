import os
import sys

import pytest

from ppo_db.compute.launcher import find_launcher, without_launcher
from tests.support import MPIEXEC, environment, run

PMI2_STEP = {"PMI_SIZE": "1", "PMI_RANK": "0", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "1"}
LAUNCHES = {
    "srun --mpi=pmi2": (PMI2_STEP | {"PMI_SIZE": "4"}, ("Slurm", 4)),
    "srun --mpi=pmix": ({"SLURM_STEP_NUM_TASKS": "4", "PMIX_RANK": "0"}, ("Slurm", 4)),
    "MPICH in a step": (PMI2_STEP | {"PMI_SIZE": "4", "MPI_LOCALNRANKS": "2"}, ("MPICH", 4)),
    "Open MPI in a step": (PMI2_STEP | {"OMPI_COMM_WORLD_SIZE": "2", "PMIX_RANK": "0"}, ("Open MPI", 2)),
    "-pmi-port in a step": (PMI2_STEP | {"PMI_PORT": "x", "PMI_ID": "0", "MPI_LOCALNRANKS": "2"}, ("MPICH", None)),
    "prterun": ({"PMIX_RANK": "1"}, ("Open MPI", None)),
    "a batch script": ({"SLURM_NTASKS": "4", "SLURM_JOB_ID": "7"}, None),
}
COUNT_RANKS = [sys.executable, "-c", "from ppo_db.compute.launcher import count_ranks; print(count_ranks())"]


@pytest.mark.parametrize(("variables", "expected"), LAUNCHES.values(), ids=LAUNCHES)
def test_the_innermost_launcher_counts_and_a_child_job_sees_none(variables, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", variables)
    assert find_launcher() == expected
    monkeypatch.setattr(os, "environ", without_launcher())
    assert find_launcher() is None


@pytest.mark.skipif("PPO_DB_TEST_MPIEXEC" in os.environ, reason="the flag is MPICH's")
def test_ranks_that_are_not_told_their_number_still_form_one_job():
    in_a_step = environment() | PMI2_STEP | {"PMI_FD": "99"}
    result = run(*MPIEXEC, "-pmi-port", "-n", 2, *COUNT_RANKS, env=in_a_step)
    assert "".join(result.stdout.split()) == "22", result.stderr


@pytest.mark.parametrize(
    ("variables", "advice"),
    [({"SLURM_STEP_NUM_TASKS": "2"}, "srun --mpi=pmix"), ({"PMIX_RANK": "1"}, "that library's own mpiexec")],
    ids=["srun", "prterun"],
)
def test_a_rank_that_finds_itself_alone_is_refused_with_its_launchers_flags(variables, advice):
    code = "from ppo_db.compute.launcher import connect; connect()"
    refusal = run(sys.executable, "-c", code, env=environment() | variables).stderr.splitlines()[-1]
    assert "UsageError" in refusal
    assert advice in refusal


@pytest.mark.parametrize(("launch", "flag"), [("srun --mpi=pmi2", "--cpu-bind=none"), ("MPICH in a step", "--bind-to")])
def test_the_advice_on_idle_cpus_names_the_launchers_own_flag(launch, flag, monkeypatch):
    monkeypatch.setattr(os, "environ", LAUNCHES[launch][0])
    assert flag in find_launcher().unbinding
