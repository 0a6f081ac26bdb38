"""The search's parts, without TensorFlow."""

import functools

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppo_db_envs import AtariEnv, AtariOptions, InProcessVecEnv
from ppo_db_envs.packing import compressed, decompressed
from ppo_db_envs.spec import ActionSpec
from ppo_db_envs.vector.expeditions import Expedition, move_type
from ppo_db_rollouts.search import fresh_starts
from ppo_db_rollouts.search import search as search_module
from ppo_db_rollouts.search.archive import MOST_TIERS, Archive
from ppo_db_rollouts.search.compasses import KeyCompass, NoCompass, by_rank
from ppo_db_rollouts.search.finds import Finds
from ppo_db_rollouts.search.routes import Route
from ppo_db_rollouts.search.search import Search, SearchOptions, Unrepeatable
from ppo_db_rollouts.search.shortening import moments_of, shortened
from ppo_db_rollouts.search.tiers import SavedState, Tier
from tests.search.worlds import Corridor, Costly, Drifting, LookAlike, Timed

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in (1, 2))]
NO_MOVES = np.zeros(0, move_type(ActionSpec(2)))


def moves(*planned):
    return np.array([(action, steps, seed, 0, 0) for seed, (action, steps) in enumerate(planned)], NO_MOVES.dtype)


def search_of(factory, steps, *, compass=None, seed=0, **options):
    envs = InProcessVecEnv(factory, 8)
    envs.watch(["position"])
    envs.reset(range(8))
    usual = SearchOptions(8, 10_000, 1000, 6, 1, 4, 0, 0.2)
    search = Search(usual._replace(**options), envs.spec.action, compass or KeyCompass("position", ()), envs.set_out)
    search.begin(compressed(envs.snapshots([0])[0]))
    rng = np.random.default_rng(seed)
    while search.steps < steps:
        search.play_round(rng)
    return search


def best(search):
    return search.finds.records[-1].route


def test_a_state_survives_compression():
    state = {"a": (1, np.float32(2), b"x"), 3: [np.arange(6, dtype=np.uint8).reshape(2, 3), np.zeros(0), np.array(1.5)]}
    np.testing.assert_equal(decompressed(compressed(state)), state)
    assert type(decompressed(compressed(state))["a"]) is tuple


def test_an_expedition_plays_the_same_in_any_env_and_drops_a_fall():
    options = AtariOptions(sticky=True, box_noise=True)
    with InProcessVecEnv(functools.partial(AtariEnv, "MontezumaRevenge", options), 2) as envs:
        envs.reset([1, 2])
        # He waits, and then walks off the ledge to the right.
        trip = Expedition(compressed(envs.snapshots([0])[0]), moves((0, 5), (0, 5), (3, 5), (0, 30)), 99, True, True, 8)
        one, other = envs.set_out([trip, trip])
    assert [stop.frame_checksum for stop in one.stops] == [stop.frame_checksum for stop in other.stops]
    assert [stop.state is not None for stop in one.stops] == [True, True, False, False]
    assert [stop.setbacks for stop in one.stops] == [0, 0, 0, 1]
    assert one.moves["steps"].sum() == len(one.rewards) < 23


def journey_in(env, planned, **changes):
    with InProcessVecEnv(env, 1) as envs:
        envs.reset([0])
        trip = Expedition(compressed(envs.snapshots([0])[0]), planned, 999, True, True, 4)
        return envs.set_out([trip._replace(**changes)])[0]


@pytest.mark.parametrize(
    ("rewards", "steps", "saved"),
    [({}, 6, []), ({6: 1}, 12, [3, 6]), ({6: 1, 7: -1}, 12, [3, 6]), ({2: -1, 6: 1}, 2, [])],
    ids=["no reward", "last step", "penalty after it", "penalty before it"],
)
def test_an_expedition_goes_on_until_the_state_after_a_reward_is_proven(rewards, steps, saved):
    journey = journey_in(functools.partial(Corridor, rewards), moves(*[(1, 3)] * 5), spare_moves=3)
    assert (len(journey.rewards), [stop.steps for stop in journey.stops if stop.state]) == (steps, saved)


def test_a_route_adds_up_the_joysticks_pushes():
    right, left, down_left = 3, 4, 9
    journey = journey_in(functools.partial(AtariEnv, "PrivateEye"), moves((right, 7), (left, 2), (down_left, 1)))
    route = Route(NO_MOVES, rightward=10).along(journey)[-1]
    assert [route.push(direction) for direction in range(4)] == [14, 1, -14, -1]


def test_a_fresh_start_goes_on_from_the_furthest_state_that_was_survived(monkeypatch):
    def state(push, deaths=0):
        return SavedState(b"", Route(NO_MOVES, rightward=push), 1.0, tries=1, deaths=deaths)

    monkeypatch.setattr(fresh_starts, "GOES_ON", 1)
    rng, home = np.random.default_rng(0), Tier({1: state(5)})
    states = {1: state(-16), 2: state(-15), 3: state(40), 4: state(50, deaths=1)}
    last = fresh_starts.FreshStart(0, 0, 0, Tier(states), 100)
    assert {chosen.route.rightward for chosen in last.choose(100, rng)} == {-15, 40, 50}
    following = fresh_starts.FreshStart.after(last, {0: home}, rng, deadline=0)
    assert (list(following.tier.states), following.first_push, following.direction) == ([3], 40, 0)
    assert {cell: kept.route.rightward for cell, kept in home.states.items()} == {1: 5, 2: -15, 3: 40, 4: 50}


def test_a_restore_brings_back_the_time_limit():
    with InProcessVecEnv(lambda: gymnasium.wrappers.TimeLimit(Corridor(), 7), 1) as envs:
        envs.reset([0])
        trip = Expedition(compressed(envs.snapshots([0])[0]), moves((1, 4)), 99, True, True, 0)
        middle = envs.set_out([trip])[0].stops[0].state
        ends = [envs.set_out([trip._replace(state=middle)])[0].stops[0] for _ in range(2)]
    assert [(end.steps, end.is_game_over) for end in ends] == [(3, True)] * 2


@pytest.mark.parametrize("seed", SEEDS)
def test_counting_reaches_a_far_goal_that_the_control_does_not(seed):
    maze = functools.partial(gymnasium.make, "ppo-db/Maze-Noise-v0", goal_reward=1)
    assert best(search_of(maze, 15_000, seed=seed)).score == 1
    assert best(search_of(maze, 15_000, seed=seed, compass=NoCompass())).score == 0


def test_shortening_removes_the_detours():
    envs = InProcessVecEnv(functools.partial(Corridor, rewards={12: 1}), 2)
    envs.reset([0, 1])

    def replay(trials):
        return envs.set_out([Expedition(start.snapshot, planned, 99, True, True, 0) for start, planned in trials])

    dawdling = moves((1, 2), (1, 3), (0, 3), (1, 4), (0, 1), (1, 1), (1, 2), (0, 2), (1, 6))
    (journey,) = envs.set_out([Expedition(compressed(envs.snapshots([0])[0]), dawdling, 99, True, True, 0)])
    leg = moments_of(Route(NO_MOVES), journey)
    assert (leg[-1].route.steps, leg[-1].route.score) == (24, 1)
    route = shortened(leg, replay, budget=1000)[-1].route
    assert (set(route.moves["action"]), route.steps, route.score) == ({1}, 12, 1)


def test_a_record_is_shortened_within_its_share_of_the_steps():
    search = search_of(functools.partial(Corridor, rewards={40: 1}), 4000)
    assert 0 < search.shortening_steps < 2000 and 40 <= best(search).steps <= 46


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fresh_start_gets_through_a_place_that_looks_like_another(monkeypatch, seed):
    factory = functools.partial(LookAlike, rewards={95: 1})
    monkeypatch.setattr(search_module, "STALE_AFTER", 2000)
    assert best(search_of(factory, 30_000, seed=seed)).score == 1
    monkeypatch.setattr(search_module, "FRESH_SHARE", 0)
    assert best(search_of(factory, 30_000, seed=seed)).score == 0


@pytest.mark.parametrize("trap", ["dead end", "loop"])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_search_gets_past_a_trap_that_pays(trap, seed):
    """Three steps to the left lies a pit that pays, once or for ever. The prize is far to the right."""
    corridor = functools.partial(Corridor, rewards={120: 10**6}, pit=trap)
    assert best(search_of(corridor, 25_000, seed=seed)).score >= 10**6


@pytest.mark.parametrize("seed", SEEDS)
def test_a_stale_search_leaves_the_tiers_that_are_out_of_time(monkeypatch, seed):
    def share_that_starts_after_a_reward(stale_after):
        monkeypatch.setattr(search_module, "STALE_AFTER", stale_after)
        search, rng = search_of(Timed, 6000, seed=seed), np.random.default_rng(seed)
        assert best(search).score == 8
        journeys = [played.journey for _ in range(30) for played in search.play_round(rng)]
        return np.mean([journey.stops[-1].gains > journey.rewards.sum() for journey in journeys])

    assert share_that_starts_after_a_reward(1000) < share_that_starts_after_a_reward(10**9) / 2


def test_a_deadline_before_every_state_leaves_the_earliest():
    archive = Archive(10)
    for cell, (steps, gains) in enumerate([(5, 0), (20, 0), (30, 1), (90, 1), (95, 2)]):
        route = Route(NO_MOVES, steps, gains=gains)
        archive.tier_of(route).offer(cell, SavedState(b"", route, 1.0))
    for deadline, steps in ((0, {5}), (30, {5, 20, 30})):
        assert {state.route.steps for state in archive.choose(200, np.random.default_rng(0), deadline)} == steps


def test_the_search_pays_a_toll_that_it_cannot_avoid():
    search = search_of(functools.partial(Corridor, rewards={5: -1, 30: 10}), 15_000)
    assert (best(search).score, best(search).setbacks) == (9, 1)


def test_if_time_costs_points_the_best_route_is_a_whole_game():
    route = best(search_of(functools.partial(Corridor, rewards={25: 0}, step_cost=1), 8000))
    assert route.is_game_over and route.score == -route.steps and 25 <= route.steps < 40


def test_a_route_that_only_stops_early_is_no_result_if_time_costs_points():
    search = search_of(functools.partial(Corridor, rewards={5000: 0}, step_cost=1), 500)
    assert search.best_route is None and search.best_score_may_fall
    deepest = max(search.archive.tiers[0].states.values(), key=lambda state: state.route.setbacks)
    assert deepest.route.setbacks > 3 and deepest.promise == deepest.novelty / np.sqrt(1 + deepest.tries)


def test_fractional_rewards_add_up_to_the_same_score_when_a_route_is_shortened():
    search = search_of(functools.partial(Costly, rewards=dict.fromkeys(range(20, 400, 20), 1)), 12_000)
    assert search.shortening_steps > 1000 and best(search).gains > 10


def test_an_env_whose_state_misses_something_is_noticed():
    with pytest.raises(Unrepeatable):
        search_of(functools.partial(Drifting, rewards={20: 1, 40: 1, 60: 1}), 30_000)


def test_a_cell_keeps_the_better_route_and_the_latest_novelty():
    archive = Archive(10)
    tier = archive.tier_of(Route(NO_MOVES))
    for steps, score, novelty in ((9, 0, 1.0), (7, 0, 0.7), (8, 0, 0.6), (2, -1, 0.5)):
        tier.offer(5, SavedState(b"", Route(NO_MOVES, steps, score), novelty))
    assert (len(archive), tier.states[5].route.steps, tier.states[5].novelty) == (1, 7, 0.5)


@pytest.mark.parametrize(
    ("deaths", "setbacks", "is_replaced"),
    [
        ([30, 31], 0, False),
        ([30, 31, 32], 0, True),
        ([30, 31, 32], 1, False),
        ([30, None, 30], 0, False),
        ([30, 30], 1, True),
    ],
)
def test_a_deadly_state_gives_way_to_a_later_one(deaths, setbacks, is_replaced):
    early, late = SavedState(b"", Route(NO_MOVES, 5), 1.0), SavedState(b"", Route(NO_MOVES, 9, setbacks=setbacks), 1.0)
    tier = Tier({0: early})
    for step in deaths:
        early.note_death(step)
    tier.offer(0, late)
    assert tier.states[0] is (late if is_replaced else early)


def test_a_states_promise_follows_its_expeditions():
    state = SavedState(b"", Route(NO_MOVES), 1.0)
    state.note_expedition(0.5)
    assert (state.novelty, state.promise) == pytest.approx((0.85, 0.601041))
    state.note_expedition(None)
    assert (state.novelty, state.promise) == pytest.approx((0.694022, 0.400694))


@given(st.integers(100, 150), st.lists(st.tuples(st.integers(0, 70), st.floats(0, 1)), min_size=1, max_size=300))
def test_the_archive_keeps_its_bounds_and_its_highest_tier(capacity, offers):
    archive = Archive(capacity)
    for cell, (gains, novelty) in enumerate(offers):
        route = Route(NO_MOVES, gains=gains)
        archive.tier_of(route).offer(cell, SavedState(b"", route, novelty))
        archive.trim()
        assert len(archive) <= capacity and len(archive.tiers) <= MOST_TIERS
    assert max(archive.tiers) == max(gains for gains, _ in offers)
    assert len(archive.choose(3, np.random.default_rng(0))) == 3


def test_novelty_by_rank_does_not_depend_on_the_scale():
    scores = np.random.default_rng(0).normal(size=1024)
    ranks = by_rank(scores, {})
    np.testing.assert_array_equal(ranks, by_rank(1000 * scores - 5, {}))
    np.testing.assert_allclose(np.sort(ranks)[[-1, -4, 0]], [1, 1 / 2, 1 / 32])


def test_a_lost_game_is_not_the_best_route_unless_time_costs_points():
    for time_costs_points, score in ((False, 0), (True, -100)):
        finds = Finds()
        for route in (Route(NO_MOVES, 50), Route(NO_MOVES, 90, -100, is_game_over=True)):
            finds.offer(route, 3, route.steps, time_costs_points)
        assert finds.records[-1].route.score == score


def test_finds_keep_the_shortest_route_and_the_time_of_the_first():
    finds, step = Finds(), moves((1, 1))
    for now, steps, score in ((10, 9, 100), (20, 5, 100), (30, 7, 100), (40, 20, 400)):
        finds.offer(Route(step, steps, score, score, 0, 1), 3, now, time_costs_points=False)
    assert [(find.route.steps, *find[1:]) for find in finds.records] == [(5, 20, 10), (20, 40, 40)]
    assert finds.places["room-3"].route.steps == 5 and finds.rooms == 1
