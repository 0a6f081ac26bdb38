"""Measures where a rollout's steps took place, and what the bonus paid for dying."""

import numpy as np

from ppo_db.compute.communicator import Communicator
from ppo_db_envs.vector.buffers import Fate
from ppo_db_rollouts import Trajectory
from ppo_db_rollouts.visits import Tally


def tally_steps(places: np.ndarray, bonus: np.ndarray, fates: np.ndarray, rewards: np.ndarray) -> Tally:
    """Adds up what happened at each place. Steps that show a death after its first, or have no place, are left out."""
    places = places.reshape(len(bonus), -1)
    amounts = np.stack([np.ones(len(bonus)), bonus, fates == Fate.DIED, rewards], axis=1)
    is_visit = ~np.isnan(places).any(axis=1) & (fates != Fate.DYING)
    return Tally.of(places[is_visit], amounts[is_visit])


def tally_places(trajectory: Trajectory, bonus: np.ndarray, key: str, communicator: Communicator) -> Tally | None:
    """Adds up what happened at each value of an `info` key, on all ranks. Returns None if no step had the key."""
    own = None
    if key in trajectory.infos:
        games = trajectory.in_games[:, 0]
        amounts = (array[games].ravel() for array in (bonus, trajectory.fates, trajectory.game_rewards))
        own = tally_steps(trajectory.infos[key][games], *amounts)
    tallies = [tally for tally in communicator.share(own) if tally]
    return Tally.joined(tallies) if len(tallies) > 1 else next(iter(tallies), None)


def bonus_by_fate(trajectory: Trajectory, bonus: np.ndarray, communicator: Communicator) -> dict[str, float | None]:
    """Returns the mean bonus of the steps that show a death, and of all other steps, over all ranks."""
    is_death = Fate.show_death(trajectory.fates)
    own = [(bonus[steps].sum(), steps.sum()) for steps in (is_death, ~is_death)]
    means = (float(total / count) if count else None for total, count in np.sum(communicator.share(own), axis=0))
    return dict(zip(("bonus_at_deaths", "bonus_elsewhere"), means, strict=True))
