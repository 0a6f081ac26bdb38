"""Finds out whether an MPI launcher started this process, and joins the other ranks if so."""

import os
from typing import NamedTuple

from ppo_db.compute.communicator import Communicator
from ppo_db.errors import UsageError


class Launcher(NamedTuple):
    name: str
    ranks: int | None  # None if only the MPI library can find out.

    def __str__(self) -> str:
        return self.name if self.ranks is None else f"{self.name}, {self.ranks} ranks"

    @property
    def unbinding(self) -> str:
        """Advice on how to stop this launcher from binding each rank to too few CPUs."""
        if self.name == "Slurm":
            return "Give srun --cpus-per-task, or --cpu-bind=none."
        return "Start it with --bind-to none."

    @property
    def matching(self) -> str:
        """Advice on how to make this launcher and the MPI library work together."""
        if self.name == "Slurm":
            return "Give srun --mpi=pmix for Open MPI or --mpi=pmi2 for MPICH; srun --mpi=list shows the choices."
        if self.ranks is None:
            return "Use that library's own mpiexec. One process needs no launcher."
        return "Use that library's own mpiexec, or follow docs/cluster.md to use the launcher's."


class _Sign(NamedTuple):
    """The environment variables that a launcher sets for its ranks."""

    launcher: str
    variables: tuple[str, ...]
    counts_ranks: bool = True  # Whether the first variable is the number of ranks.


# The innermost launcher first: the ranks of an mpiexec inside a Slurm step also inherit that step's variables.
_SIGNS = (
    _Sign("Open MPI", ("OMPI_COMM_WORLD_SIZE",)),
    _Sign("MPICH", ("PMI_PORT", "PMI_ID"), counts_ranks=False),
    _Sign("MPICH", ("PMI_SIZE", "MPI_LOCALNRANKS")),
    _Sign("Slurm", ("PMI_SIZE", "SLURM_STEP_ID")),  # `srun --mpi=pmi2`, which any MPI may join.
    _Sign("MPICH", ("PMI_SIZE",)),
    _Sign("Slurm", ("SLURM_STEP_NUM_TASKS",)),
    _Sign("Open MPI", ("PMIX_RANK",), counts_ranks=False),  # Open MPI's `prterun`.
)


def find_launcher() -> Launcher | None:
    for name, variables, counts_ranks in _SIGNS:
        if all(variable in os.environ for variable in variables):
            return Launcher(name, int(os.environ[variables[0]]) if counts_ranks else None)
    return None


def launching_words(ranks: int) -> list[str]:
    """Returns the words to put before a command so that it runs on this many ranks."""
    launcher = find_launcher()
    return ["srun" if launcher and launcher.name == "Slurm" else "mpiexec", "-n", str(ranks)] if ranks > 1 else []


def without_launcher() -> dict[str, str]:
    """Returns the environment without the launcher's variables, for a child process that is a job of its own."""
    launcher_variables = {sign.variables[0] for sign in _SIGNS}
    return {name: value for name, value in os.environ.items() if name not in launcher_variables}


def count_ranks() -> int:
    """Returns the number of ranks in this job. It starts MPI only if the launcher's variables do not say."""
    launcher = find_launcher()
    return 1 if launcher is None else launcher.ranks or connect().size


def connect() -> Communicator:
    """Joins the other ranks of this job. A single process needs no MPI library."""
    launcher = find_launcher()
    if launcher is None or launcher.ranks == 1:
        return Communicator()
    try:
        from ppo_db.compute.mpi import MpiCommunicator, library
    except (ImportError, RuntimeError) as error:
        raise UsageError(
            f"a launcher ({launcher}) started this process, but no MPI library loads ({error}). "
            'Load your site\'s MPI module or, in your ppo-db checkout, run: pip install ".[mpich]"'
        ) from error
    # An MPI library may crash under another library's launcher, so compare the two before starting MPI.
    if launcher.name == "Slurm" or (launcher.name == "Open MPI") == library().startswith("Open MPI"):
        communicator = MpiCommunicator()
        if communicator.size > 1 and launcher.ranks in (None, communicator.size):
            return communicator
    raise UsageError(
        f"the launcher ({launcher}) does not match the MPI library ({library()}), "
        f"so every process would train alone. {launcher.matching}"
    )
