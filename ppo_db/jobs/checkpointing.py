"""What a checkpoint holds, and how the ranks write and read it together.

| Key | Holds |
|---|---|
| `optimizer` | The learner's `common_state`: counters, weights, input scaling, optimisers, episode statistics, visits |
| `ranks` | Each rank's `own_state`: its envs, the memories of its policy and bonus, and its reward scale |
| `files` | The names of all ranks' files in `replay/`, if the learner has a replay |
| `config` | The settings that it was trained with |
| `seconds`, `best_evaluation`, `conditions` | The `RunTotals` |

The learner's random generators need no saving, since each derives from the seed and the update's number.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ppo_db.errors import TrainingFailure
from ppo_db.jobs.job import Job
from ppo_db.learners.base import Learner, State
from ppo_db.storage.archive import write_archive
from ppo_db.storage.checkpoints import save_checkpoint
from ppo_db.storage.model import SavedModel


@dataclasses.dataclass
class RunTotals:
    """What the trainer itself keeps from one job of a run to the next."""

    conditions: dict[str, Any]
    """The device and library versions, on which an exact resume depends."""
    seconds: float = 0.0
    best_evaluation: float | None = None


class Snapshot(NamedTuple):
    """A copy of the state between two updates, in memory. It becomes a checkpoint when it is saved."""

    common: State  # Kept by rank 0 only.
    own: State
    memories: State  # Rank 0's lifelong memories, for the model.


def take_snapshot(job: Job, learner: Learner, totals: RunTotals) -> Snapshot:
    if not job.communicator.is_root:
        return Snapshot({}, learner.own_state(), {})
    common = dataclasses.asdict(totals) | {"optimizer": learner.common_state()}
    return Snapshot(common, learner.own_state(), learner.agent.get_lifelong_memories())


def _heartbeat(job: Job) -> Callable[[], None]:
    """Long reads and writes call this function, so that the watchdog does not take them for a hang."""
    return lambda: job.watchdog.progress("checkpoint")


def write_visits(job: Job, visits: State, steps: int) -> None:
    if job.config.coverage_key and job.communicator.is_root:
        write_archive(job.folder.visits, visits | {"key": job.config.coverage_key, "steps": steps})


def save(job: Job, learner: Learner, snapshot: Snapshot) -> None:
    """Writes the snapshot as a checkpoint, and also as model.npz and visits.npz. All ranks must call it."""
    files = job.communicator.gather(learner.write_files(snapshot.own, job.folder, _heartbeat(job)))
    ranks = job.communicator.gather(snapshot.own)
    if job.communicator.is_root:
        state = snapshot.common["optimizer"]
        for name, weight in state["agent"].items():
            if not np.isfinite(weight).all():
                raise TrainingFailure(f"the numbers broke down: the weight {name} holds NaN or infinity")
        SavedModel(job.config, job.spec, state["steps"], state["agent"], snapshot.memories).write(job.folder.model)
        write_visits(job, state["episodes"]["visits"], state["steps"])
        content = snapshot.common | {
            "ranks": ranks,
            "files": sorted(set().union(*files)),
            "config": job.config.stored(),
        }
        save_checkpoint(job.folder, state["updates"], content)
    job.communicator.share(None)  # No rank exits before the checkpoint is safe.


def restore(job: Job, learner: Learner, totals: RunTotals, checkpoint: State | None) -> None:
    """Gives each rank its part of the checkpoint that rank 0 has read, and warns if the resume is not exact."""
    communicator = job.communicator
    own_states = checkpoint.pop("ranks") if checkpoint else []
    ranks_before, common = communicator.broadcast((len(own_states), checkpoint or {}))
    # If there are more ranks than before, the new ones start from copies of the earlier ranks' state.
    shares = [own_states[rank % ranks_before] for rank in range(communicator.size)] if own_states else None
    own = communicator.scatter(shares)
    learner.set_common_state(common["optimizer"])
    learner.read_files(common["files"], job.folder, _heartbeat(job))
    totals.seconds, totals.best_evaluation = common["seconds"], common["best_evaluation"]
    job.say(f"Resuming after update {learner.updates}, at {learner.steps:,} steps.")

    if ranks_before != communicator.size:
        learner.adapt_own_state(own)
        job.warn(
            f"the run had {ranks_before} rank(s) and now has {communicator.size}: episodes restart, so it is not exact."
        )
    elif restarted := sum(communicator.share(learner.set_own_state(own))):
        job.warn(f"the state of {restarted} env(s) could not be restored: their episodes restart, so it is not exact.")
    for name, before in common["conditions"].items():
        now = totals.conditions.get(name, before)
        if now != before:
            job.warn(f"{name} changed from {before} to {now}, so the resume may not be bit-exact.")
