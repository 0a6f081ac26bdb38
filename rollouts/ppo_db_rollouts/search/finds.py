"""The routes that are a search's result: its record scores, its first reward, and a route to each room."""

from typing import Any, NamedTuple

from ppo_db_envs.vector.buffers import NO_ROOM
from ppo_db_rollouts.episodes import FIRST_REWARD
from ppo_db_rollouts.search.routes import Route

MOST_RECORDS = 30


class Find(NamedTuple):
    route: Route
    found_at: int  # The search's count of steps at the end of this route. No other route has it.
    first_found_at: int  # The same for the first route that got there, which may have been longer


class Finds:
    def __init__(self) -> None:
        self.records: list[Find] = []
        """Routes with rising scores. The last is the best."""
        self.places: dict[str, Find] = {}
        """The best route to the `first-reward`, and the shortest to each `room-N`."""

    @property
    def rooms(self) -> int:
        return len(self.places.keys() - {FIRST_REWARD})

    def offer(self, route: Route, room: int, now: int, time_costs_points: bool) -> None:
        """`room` is the room in which the route ends safely, if there is one."""
        if not self.records or _rank(route, time_costs_points) > _rank(self.records[-1].route, time_costs_points):
            first = next((find.first_found_at for find in self.records if find.route.score == route.score), now)
            lower = [find for find in self.records if find.route.score < route.score and find.route.ends_with_reward]
            self.records = [*lower, Find(route, now, first)][-MOST_RECORDS:]
        if route.ends_with_reward:
            self._offer_place(FIRST_REWARD, route, now)
        if room != NO_ROOM:
            self._offer_place(f"room-{room}", route, now)

    def get_state(self) -> dict[str, Any]:
        return {"records": list(self.records), "places": dict(self.places)}

    def set_state(self, state: dict[str, Any]) -> None:
        self.records = [Find(Route(*route), *times) for route, *times in state["records"]]
        self.places = {name: Find(Route(*route), *times) for name, (route, *times) in state["places"].items()}

    def _offer_place(self, name: str, route: Route, now: int) -> None:
        known = self.places.setdefault(name, Find(route, now, now))
        if (route.setbacks, route.steps) < (known.route.setbacks, known.route.steps):
            self.places[name] = Find(route, now, known.first_found_at)


def _rank(route: Route, time_costs_points: bool) -> tuple[float, ...]:
    """A route counts once it ends with a reward. Until one does, the best is the longest that has lost the least.

    If the score falls with time, the game's end counts too. Otherwise the best route would be to stop at once.
    """
    if route.ends_with_reward or (time_costs_points and route.is_game_over):
        return True, *route.merit
    return False, 0 if time_costs_points else route.score, route.steps
