"""The search itself. In a round, it returns to saved states, plays random moves from them, and saves what it reaches.

It knows nothing of what is on the screen. A compass tells it how novel each state is, and which states are one cell.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from ppo_db_envs.spec import ActionSpec
from ppo_db_envs.survey import random_actions
from ppo_db_envs.vector.buffers import NO_ROOM
from ppo_db_envs.vector.expeditions import Expedition, Journey, Sight, move_type
from ppo_db_rollouts.play import Memory
from ppo_db_rollouts.search.archive import Archive
from ppo_db_rollouts.search.finds import Finds
from ppo_db_rollouts.search.routes import Route
from ppo_db_rollouts.search.shortening import Moment, moments_of, shortened
from ppo_db_rollouts.search.tiers import SavedState

TRIES_TO_RISK_A_LIFE, TRIES_TO_RISK_A_PENALTY = 1000, 4
"""After this many tries of a state, half of its expeditions play on through such a setback. It may be the only way."""
RECENT_MOVES = 4
"""A random share of an expedition's actions repeats those of its route's latest moves, so that it keeps its heading."""
FRESH_SHARE, STALE_AFTER = 0.6, 300_000
"""This share of the expeditions goes to a fresh start, once this many steps have passed without a record."""
_FIRST_SHORTENING_STEPS = 100_000
"""Shortening may take its share of this many steps from the start, since the first legs are part of every route."""
_MOST_REPLAYS_OF_A_LEG, _FEWEST_REPLAYS_OF_A_LEG = 25, 4
_MOST_MOVES_TO_SHORTEN = 200


class SearchOptions(NamedTuple):
    """`SearchSettings` explains the fields that it shares."""

    expeditions: int  # In each round
    step_limit: int  # Of a game
    archive_size: int
    moves_per_expedition: int
    shortest_move: int
    longest_move: int
    steps_to_prove: int
    shortening_share: float


class Reading(NamedTuple):
    novelty: float  # It is never negative.
    cell: int  # States of one tier with the same cell count as one place.
    bonus: float  # The score that the novelty was made from, for maps


class Compass(Protocol):
    def read(self, sights: list[Sight], memories: list[Memory], rng: np.random.Generator) -> list[Reading]:
        """Judges the states that these steps reached. `memories` holds the memory of each state's tier."""


class Played(NamedTuple):
    journey: Journey
    bonus: np.ndarray  # Each step has the score of its move's end, or 0 if the compass did not see that.


class Search:
    """`play` runs expeditions in the envs. Call `begin` or `set_state` before the first round."""

    def __init__(
        self,
        options: SearchOptions,
        action: ActionSpec,
        compass: Compass,
        play: Callable[[list[Expedition]], list[Journey]],
    ) -> None:
        self._options, self._action, self._compass, self._play_in_envs = options, action, compass, play
        self.archive = Archive(options.archive_size)
        self.finds = Finds()
        self.steps = 0
        self.shortening_steps = 0
        self._penalties = 0
        self._longest_game = 0  # In steps, among the games that ended without a lost life, as when a clock runs out
        self._start = b""
        self._no_route = Route(np.zeros(0, move_type(action)))
        self._played: list[Played] = []

    def begin(self, snapshot: bytes) -> None:
        self._start = snapshot
        self.archive.tier_of(self._no_route).offer(-1, SavedState(snapshot, self._no_route, novelty=1.0))

    def play_round(self, rng: np.random.Generator) -> list[Played]:
        self._played = []
        count, deadline = self._options.expeditions, self._draw_deadline(rng)
        afresh = self.archive.choose_afresh(rng.binomial(count, FRESH_SHARE * self._staleness), rng, deadline)
        origins = afresh + self.archive.choose(count - len(afresh), rng, deadline)
        journeys = self._play([(origin.route, self._random_expedition(origin, rng)) for origin in origins])
        reached = [moments_of(origin.route, journey) for origin, journey in zip(origins, journeys, strict=True)]

        # A new record is shortened before the search goes on from it, since a later cut would break all that follows.
        top = max(self.archive.tiers)
        if record := self._shortened_record(origins, journeys, reached):
            reached = [*([moment for moment in moments if moment.route.gains <= top] for moments in reached), [record]]
        for trip, (origin, journey) in enumerate(zip(origins, journeys, strict=True)):
            origin.note_death(origin.route.death_on(journey))
            if origin.is_doomed:  # So is all that follows from it.
                reached[trip] = [moment for moment in reached[trip] if moment.route.gains > origin.route.gains]

        readings = self._save(reached, len(afresh), rng)
        for origin, moments, own, played in zip(origins, reached, readings, self._played, strict=False):
            origin.note_expedition(max((reading.novelty for reading in own), default=None))
            for (route, *_), reading in zip(moments, own, strict=True):
                end = route.steps - origin.route.steps
                played.bonus[end - int(route.moves[-1]["steps"]) : end] = reading.bonus
        self.archive.trim()
        return self._played

    def get_state(self) -> dict[str, Any]:
        counts = {"steps": self.steps, "shortening_steps": self.shortening_steps, "penalties": self._penalties}
        parts = {"archive": self.archive.get_state(), "finds": self.finds.get_state()}
        return counts | parts | {"start": self._start, "longest_game": self._longest_game}

    def set_state(self, state: dict[str, Any]) -> None:
        self.steps, self.shortening_steps = state["steps"], state["shortening_steps"]
        self._penalties, self._start, self._longest_game = state["penalties"], state["start"], state["longest_game"]
        self.archive.set_state(state["archive"])
        self.finds.set_state(state["finds"])

    @property
    def best_route(self) -> Route | None:
        """If time costs points, a route that merely stops early has no score to report."""
        best = self.finds.records[-1].route
        return None if self._time_costs_points and not (best.is_game_over or best.ends_with_reward) else best

    @property
    def best_score_may_fall(self) -> bool:
        """Whether the best route stops in the middle of a game that can take points back."""
        return self._penalties > 0 and not self.finds.records[-1].route.is_game_over

    @property
    def _time_costs_points(self) -> bool:
        """Whether penalties are so common that they are no setback, as in a race against the clock."""
        return 3 * self._penalties >= self.steps

    @property
    def _staleness(self) -> float:
        """Grows from 0 to 1 while no record is set."""
        scored = [find.first_found_at for find in self.finds.records if find.route.gains]
        return min(1.0, (self.steps - max(scored, default=0)) / STALE_AFTER) ** 2

    def _draw_deadline(self, rng: np.random.Generator) -> float:
        """Returns the latest step of the game at which this round's expeditions may start.

        If games run out of time, the highest tiers may have none left. So a stale search goes back to earlier moments.
        """
        if self._longest_game and rng.random() < self._staleness:
            return rng.uniform(0, self._longest_game)
        return math.inf

    def _random_expedition(self, origin: SavedState, rng: np.random.Generator) -> Expedition:
        options = self._options
        spare_moves = math.ceil(options.steps_to_prove / options.shortest_move)
        moves = np.zeros(options.moves_per_expedition + spare_moves, self._no_route.moves.dtype)
        moves["action"] = random_actions(self._action, rng, (len(moves),))
        if len(recent := origin.route.moves["action"][-RECENT_MOVES:]):
            is_repeat = rng.random(len(moves)) < rng.random()
            moves["action"][is_repeat] = rng.choice(recent, np.count_nonzero(is_repeat))
        moves["steps"] = rng.integers(options.shortest_move, options.longest_move + 1, len(moves))
        moves["seed"] = rng.integers(2**32, size=len(moves))
        draw = rng.random()
        return self._expedition(origin.snapshot, origin.route, moves)._replace(
            spare_moves=spare_moves,
            ends_at_lost_life=draw >= origin.tries / (origin.tries + TRIES_TO_RISK_A_LIFE),
            ends_at_penalty=draw >= origin.tries / (origin.tries + TRIES_TO_RISK_A_PENALTY)
            and not self._time_costs_points,
        )

    def _expedition(self, snapshot: bytes, route: Route, moves: np.ndarray, is_careful: bool = False) -> Expedition:
        """A careful expedition ends at its first setback."""
        steps_left, proof = self._options.step_limit - route.steps, self._options.steps_to_prove
        return Expedition(snapshot, moves, steps_left, is_careful, is_careful, proof, route.score, route.gains)

    def _play(self, trips: list[tuple[Route, Expedition]]) -> list[Journey]:
        """Plays expeditions from the ends of these routes. Every step is counted, and may make a find."""
        journeys = self._play_in_envs([expedition for _, expedition in trips])
        for (start, _), journey in zip(trips, journeys, strict=True):
            steps_before = self.steps
            self.steps += len(journey.rewards)
            self._penalties += int((journey.rewards < 0).sum())
            if journey.stops[-1].is_game_over and not journey.ends_in_death:
                self._longest_game = max(self._longest_game, start.steps + len(journey.rewards))
            self._played.append(Played(journey, np.zeros(len(journey.rewards))))
            for route, stop in zip(start.along(journey), journey.stops, strict=True):
                room = stop.room if stop.state else NO_ROOM
                self.finds.offer(route, room, steps_before + stop.steps, self._time_costs_points)
        return journeys

    def _save(self, reached: list[list[Moment]], fresh_groups: int, rng: np.random.Generator) -> list[list[Reading]]:
        """Puts the moments into the archive, and returns the compass's reading of each."""
        moments = [moment for group in reached for moment in group]
        tiers = [
            self.archive.tier_of(moment.route, from_fresh_start=number < fresh_groups)
            for number, group in enumerate(reached)
            for moment in group
        ]
        readings = self._compass.read([moment.sight for moment in moments], [tier.memory for tier in tiers], rng)
        for moment, tier, reading in zip(moments, tiers, readings, strict=True):
            state = SavedState(moment.snapshot, moment.route, reading.novelty, moment.dies_at)
            state.is_forgiven = self._time_costs_points
            tier.offer(reading.cell, state)
        in_order = iter(readings)
        return [[next(in_order) for _ in group] for group in reached]

    def _shortened_record(
        self, origins: list[SavedState], journeys: list[Journey], reached: list[list[Moment]]
    ) -> Moment | None:
        """If an expedition has gained more than any before, returns the end of a shorter route to the same reward."""
        top = max(self.archive.tiers)
        records = [
            (moment.route.gains, moment.route.steps, trip, move)
            for trip, moments in enumerate(reached)
            for move, moment in enumerate(moments)
            if moment.route.gains > top
        ]
        if not records:
            return None
        *_, trip, move = min(records)
        goal, before = reached[trip][move].route, reached[trip][move - 1].route if move else origins[trip].route
        first_move = max(before.moves_to_last_reward - 1, len(goal.moves) - _MOST_MOVES_TO_SHORTEN, 0)
        leg_steps = int(goal.moves["steps"][first_move:].sum())
        budget = self._options.shortening_share * max(self.steps, _FIRST_SHORTENING_STEPS) - self.shortening_steps
        budget = min(budget - goal.steps, _MOST_REPLAYS_OF_A_LEG * leg_steps)
        if budget < _FEWEST_REPLAYS_OF_A_LEG * leg_steps or len(goal.moves) - first_move < 4:
            return None

        # The moves after the reward proved that its state is safe, so every shorter leg must survive them too.
        later = journeys[trip].moves[move + 1 :]
        proof = later[: np.count_nonzero(later["steps"].cumsum() - later["steps"] < self._options.steps_to_prove)]
        steps_before = self.steps
        end = self._shorten(goal, first_move, proof, int(budget))
        self.shortening_steps += self.steps - steps_before
        return end if end and end.route.merit > goal.merit else None

    def _shorten(self, goal: Route, first_move: int, proof: np.ndarray, budget: int) -> Moment | None:
        def replay(trials: list[tuple[Moment, np.ndarray]]) -> list[Journey]:
            trips = []
            for (route, snapshot, *_), moves in trials:
                moves_and_proof, is_careful = np.concatenate([moves, proof]), route.setbacks == goal.setbacks
                trips.append((route, self._expedition(snapshot, route, moves_and_proof, is_careful)))
            return self._play(trips)

        # The archive may no longer hold the states along the leg, so the whole route is played again.
        whole = self._expedition(self._start, self._no_route, np.concatenate([goal.moves, proof]))
        (journey,) = self._play([(self._no_route, whole._replace(unsaved_moves=first_move))])
        leg = moments_of(self._no_route, journey)[: len(goal.moves) - first_move]
        if not leg or leg[-1].route.merit != goal.merit:
            raise Unrepeatable("the same moves from the start played out differently")
        return shortened(leg, replay, budget)[-1]


class Unrepeatable(Exception):
    """The env's saved state misses something that matters, so the search's routes cannot be trusted."""
