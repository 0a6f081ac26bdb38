"""Finds out whether an MPI launcher started this process, and joins the other ranks if so."""

import os
from typing import NamedTuple

from ppo_db.errors import UsageError
from ppo_db.runtime.communicator import Communicator


class Launcher(NamedTuple):
    name: str
    ranks: int


# In order of precedence: an mpiexec inside a Slurm job also sees Slurm's variables.
_SIZE_VARIABLES = {
    "OMPI_COMM_WORLD_SIZE": "Open MPI",
    "PMI_SIZE": "MPICH",
    "SLURM_STEP_NUM_TASKS": "Slurm",
}


def find_launcher() -> Launcher | None:
    if "PMI_SIZE" in os.environ and "SLURM_STEP_ID" in os.environ and "MPI_LOCALNRANKS" not in os.environ:
        return Launcher("Slurm", int(os.environ["PMI_SIZE"]))  # `srun --mpi=pmi2`, which any MPI may join.
    for variable, name in _SIZE_VARIABLES.items():
        if variable in os.environ:
            return Launcher(name, int(os.environ[variable]))
    return None


def without_launcher() -> dict[str, str]:
    """The environment for a child process that is a job of its own."""
    return {name: value for name, value in os.environ.items() if name not in _SIZE_VARIABLES}


def connect() -> Communicator:
    """One process needs no MPI library."""
    launcher = find_launcher()
    if launcher is None or launcher.ranks == 1:
        return Communicator()
    try:
        from ppo_db.runtime.mpi import MpiCommunicator
    except (ImportError, RuntimeError) as error:
        raise UsageError(
            f"{launcher.name} started {launcher.ranks} ranks, but no MPI library loads ({error}). "
            'Load your site\'s MPI module or, in your ppo-db checkout, run: pip install ".[mpich]"'
        ) from error
    return MpiCommunicator(launcher.name, launcher.ranks)
