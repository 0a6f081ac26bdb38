"""A route, which is the list of moves that leads from a game's start to some moment."""

from typing import NamedTuple, Self

import numpy as np

from ppo_db_envs.vector.expeditions import Journey

DIRECTIONS = 4
"""A direction is a number below this: right, down, left or up."""
ONWARD = 4
"""In an env without a joystick, the only direction is the one in which routes grow longer."""


class Route(NamedTuple):
    moves: np.ndarray
    steps: int = 0
    score: float = 0.0
    gains: float = 0.0  # The sum of the positive rewards
    setbacks: int = 0  # The number of moves that lost a life or met a penalty
    moves_to_last_reward: int = 0
    is_game_over: bool = False
    frame_checksum: int = 0  # Of the last frame
    rightward: int = 0  # The steps for which the joystick was pushed right, less those for left
    downward: int = 0

    def along(self, journey: Journey) -> list[Self]:
        """Returns the routes that go on from this one to each stop of a journey."""
        routes, route = [], self
        moves = np.concatenate([self.moves, journey.moves])
        for count, stop in enumerate(journey.stops, len(self.moves) + 1):
            route = self._replace(
                moves=moves[:count],
                steps=self.steps + stop.steps,
                score=stop.score,
                gains=stop.gains,
                setbacks=self.setbacks + stop.setbacks,
                moves_to_last_reward=count if stop.gains > route.gains else route.moves_to_last_reward,
                is_game_over=stop.is_game_over,
                frame_checksum=stop.frame_checksum,
                rightward=self.rightward + stop.rightward,
                downward=self.downward + stop.downward,
            )
            routes.append(route)
        return routes

    def push(self, direction: int) -> int:
        """Estimates from the joystick alone how far the route leads in this direction."""
        return (self.rightward, self.downward, -self.rightward, -self.downward, self.steps)[direction]

    def death_on(self, journey: Journey) -> int | None:
        """Returns the step of the game at which a journey from here ended with a lost life, if it did."""
        return self.steps + len(journey.rewards) if journey.ends_in_death else None

    @property
    def ends_with_reward(self) -> bool:
        return self.moves_to_last_reward == len(self.moves) > 0

    @property
    def merit(self) -> tuple[float, int, int]:
        """Of two routes to one place, the better has the higher score, then fewer setbacks, then fewer steps."""
        return self.score, -self.setbacks, -self.steps
