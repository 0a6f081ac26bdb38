"""Shortens a leg, which is the stretch of a route from one reward up to the next.

Random moves dawdle, and often come back to where they were. So a cut removes the moves between two moments that look
alike. It is kept if the rest of the leg, played again, still earns its reward.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppo_db_envs.vector.expeditions import Journey, Sight
from ppo_db_rollouts.search.routes import Route

CUTS_AT_ONCE = 2
"""A cut that succeeds outdates those that were tried beside it, so only a few are tried at once."""
MOST_FAILURES = 40
"""Shortening ends after this many cuts in a row have failed."""


class Moment(NamedTuple):
    """The end of a move, in a state that was proven safe."""

    route: Route
    snapshot: bytes
    sight: Sight
    dies_at: int | None  # The step of the game at which its expedition went on to lose a life


Replay = Callable[[list[tuple[Moment, np.ndarray]]], list[Journey]]
"""Plays each of these arrays of moves from its moment."""


def moments_of(start: Route, journey: Journey) -> list[Moment]:
    stops = zip(start.along(journey), journey.stops, strict=True)
    dies_at = start.death_on(journey)
    return [Moment(route, stop.state, stop.sight, dies_at) for route, stop in stops if stop.state and stop.sight]


def shortened(leg: list[Moment], replay: Replay, budget: int) -> list[Moment]:
    """Returns the shortest leg that is found within about `budget` steps. Its score and setbacks are no worse."""
    failed: set[tuple[int, int]] = set()
    failures, ranking = 0, _ranked_cuts(leg)
    while budget > 0 and failures < MOST_FAILURES:
        goal = leg[-1].route
        names = [int(moment.route.moves[-1]["seed"]) for moment in leg]  # A move keeps its seed through cuts.
        untried = (cut for cut in ranking if (names[cut[0]], names[cut[1]]) not in failed)
        if not (cuts := list(itertools.islice(untried, CUTS_AT_ONCE))):
            break
        journeys = replay([(leg[early], goal.moves[len(leg[late].route.moves) :]) for early, late in cuts])
        budget -= sum(len(journey.rewards) for journey in journeys)
        shorter = []
        for (early, late), journey in zip(cuts, journeys, strict=True):
            rest = _up_to(goal, moments_of(leg[early].route, journey))
            if rest and rest[-1].route.merit > goal.merit:
                shorter.append(leg[: early + 1] + rest)
            else:
                failed.add((names[early], names[late]))
        failures += len(cuts)
        if shorter:
            leg = max(shorter, key=lambda moments: moments[-1].route.merit)
            failures, ranking = 0, _ranked_cuts(leg)
    return leg


def _up_to(goal: Route, moments: list[Moment]) -> list[Moment]:
    """Returns the moments up to the one that has the goal's reward, or none if no moment has it."""
    return next((moments[:count] for count, one in enumerate(moments, 1) if one.route.gains >= goal.gains), [])


def _ranked_cuts(leg: list[Moment]) -> list[tuple[int, int]]:
    """Ranks the pairs of moments before the reward, with those first that look most alike.

    An element counts for less the more often it changes, so that the player matters more than a patrolling enemy.
    """
    if len(leg) < 3:
        return []
    views = np.array([_view(moment.sight.after) for moment in leg[:-1]])
    changes = (views != np.sort(views, axis=0, kind="stable")[len(views) // 2]).sum(axis=0)
    views, weights = views[:, changes > 0], (1 / changes[changes > 0]).astype(np.float32)
    distances = np.concatenate([((views[at + 1 :] != view) * weights).sum(axis=1) for at, view in enumerate(views)])
    early, late = np.triu_indices(len(views), 1)
    order = np.lexsort((early - late, distances))
    return list(zip(early[order].tolist(), late[order].tolist(), strict=True))


def _view(observation: np.ndarray) -> np.ndarray:
    """Returns an image's last channel, which is a stack's newest frame, in fewer shades. A vector stays as it is."""
    return (observation[..., -1] // 8 if observation.ndim == 3 else observation).ravel()
