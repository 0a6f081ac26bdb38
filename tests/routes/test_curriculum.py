"""The curriculum, the drills and the memory of successes, without TensorFlow."""

import collections
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppo_db_envs import AtariEnv
from ppo_db_envs.adapter import open_env
from ppo_db_envs.atari.env import NOOP
from ppo_db_envs.packing import compressed, decompressed
from ppo_db_envs.spec import ObservationSpec
from ppo_db_envs.vector.base import InProcessVecEnv
from ppo_db_envs.vector.buffers import Fate
from ppo_db_envs.vector.drills import Drill, Driller, DrillResult, Risk
from ppo_db_rollouts import Rollout, Trajectory
from ppo_db_rollouts.actor import Decision
from ppo_db_rollouts.curriculum import MOST_LEAD, MOST_LEGS, Course, Curriculum, leg_ends
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.successes import HORIZON, Successes
from tests.search.worlds import Corridor

LEFT, RIGHT = 0, 1


class Holding:
    """An actor that always takes one action."""

    value_heads = memory_width = note_width = 0

    def __init__(self, action):
        self.action = action

    def draw_noise(self, rng, shape):
        return np.zeros(shape)

    def decide(self, observations, memory, noise):
        count = len(observations)
        return Decision(np.full(count, self.action), np.zeros(count), np.zeros((count, 0)), memory)


def rewards_at(*steps):
    rewards = np.zeros(max(steps))
    rewards[np.array(steps) - 1] = 100
    return rewards


def curriculum_of(*ends, lives=None, **options):
    """Each state is the number of its step, as text."""
    states = [str(step).encode() for step in range(ends[-1] + 1)]
    return Curriculum(Course(states, rewards_at(*ends), np.array(lives or [3] * len(states)), None), **options)


def practise(curriculum, passes, rounds=300, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(rounds):
        drills = curriculum.draw(8, rng)
        curriculum.learn(DrillResult(drill.label, passes(drill), None) for drill in drills)


@pytest.mark.parametrize(("steps", "ends"), [((5,), [5]), ((10, 30, 31, 32, 50), [10, 32, 50]), ((1, 2), [2])])
def test_a_leg_ends_at_a_reward_unless_another_follows_at_once(steps, ends):
    assert leg_ends(rewards_at(*steps)) == ends


@given(st.sets(st.integers(1, 3000), min_size=1, max_size=400))
def test_the_legs_of_any_route_cover_it(steps):
    ends = leg_ends(rewards_at(*steps))
    assert ends == sorted(set(ends)) and set(ends) <= steps and ends[-1] == max(steps) and len(ends) <= MOST_LEGS


def test_the_first_drills_begin_just_before_each_reward():
    drills = curriculum_of(50, 120).draw(300, np.random.default_rng(0))
    assert {int(drill.state) for drill in drills} == {*range(44, 50), *range(114, 120)}
    assert {(drill.points, drill.spare_lives) for drill in drills} == {(100, 0)}
    assert {(drill.label[0], drill.leads_on) for drill in drills} == {(0, True), (1, False)}
    assert {drill.steps for drill in drills if drill.state == b"44"} == {39}


def test_a_start_moves_back_to_an_obstacle_and_waits_there():
    curriculum = curriculum_of(100, 200)
    practise(curriculum, lambda drill: not 100 <= int(drill.state) < 150)
    first, second = curriculum.legs
    assert first.is_open and first.pass_rate > 0.99
    assert 150 - MOST_LEAD - 6 < second.start < 156
    columns = curriculum.columns()
    assert (columns["leg_1_learned"], columns["leg_2_passed"]) == (1, None)
    assert columns["route_learned"] == pytest.approx((300 - second.start) / 200)
    assert list(curriculum.steps_to_imitate()) == list(range(100, 200))

    legs = collections.Counter(drill.label[0] for drill in curriculum.draw(1000, np.random.default_rng(1)))
    assert 40 < legs[0] < 150  # A mastered leg is not forgotten.


def test_drills_also_begin_where_the_policy_finished_the_leg_before_and_just_before_it_died():
    curriculum = curriculum_of(20, 40)
    practise(curriculum, lambda drill: True)
    label = next(drill.label for drill in curriculum.draw(50, np.random.default_rng(0)) if drill.label[0] == 0)
    curriculum.learn(
        [DrillResult(label, True, b"own"), DrillResult(label, False, None, Risk(b"at risk", 70, 90, 25), (b"dead", 60))]
    )
    resumed = curriculum_of(20, 40)
    resumed.set_state(curriculum.get_state())
    drills = resumed.draw(200, np.random.default_rng(0))
    assert drills == curriculum.draw(200, np.random.default_rng(0))
    assert {drill.label[0] for drill in drills if drill.state == b"own"} == {1}
    assert {(drill.points, drill.cut_after) for drill in drills if drill.state == b"at risk"} == {(70, 50)}
    assert {(drill.label[0], drill.points) for drill in drills if drill.state == b"dead"} == {(0, 60)}


@pytest.mark.parametrize("may_wait", [True, False])
def test_waits_are_tried_only_where_a_retry_died_again(may_wait):
    curriculum, rng = curriculum_of(20, may_wait=may_wait), np.random.default_rng(0)
    (first,) = curriculum.draw(1, rng)
    curriculum.learn([DrillResult(first.label, False, None, Risk(b"at risk", 100, 90, 25))])
    drills = curriculum.draw(100, rng)
    assert not any(drill.wait_until for drill in drills)

    retry = next(drill for drill in drills if drill.state == b"at risk")
    curriculum.learn([DrillResult(retry.label, False, None, Risk(b"trap", 100, 90, 25))])
    waits = [drill for drill in curriculum.draw(2000, rng) if drill.state == b"trap"]
    assert {drill.wait_from for drill in waits} == set(range(16, 24) if may_wait else ())
    assert {drill.wait_until - drill.wait_from for drill in waits} == set(range(1, 30) if may_wait else ())


def test_a_waiting_player_stands_still_and_the_wait_is_what_is_remembered():
    right, steps = 3, 8
    with InProcessVecEnv(lambda: AtariEnv("MontezumaRevenge"), 1) as envs:
        envs.reset([0])
        envs.watch(["position"])
        drill = Drill(compressed(envs.snapshots([0])[0]), 100, 500, 0, cut_after=steps, wait_from=0, wait_until=6)
        envs.assign_drills({0: ([drill], 0)})
        trajectory = Rollout(envs, Holding(right), steps).collect(np.random.default_rng(0))
    across = trajectory.infos["position"][0, :, 0]
    assert set(across[:6]) == {77} and across[-1] > 77
    assert trajectory.truncated[0, -1] and (trajectory.actions == right).all()

    trajectory.drilling, successes = range(1), Successes(1, capacity=100, gamma=1)
    successes.add(trajectory, returns=np.full((1, steps), 10.0))
    ((stretch, _),) = successes.sample(1, np.random.default_rng(0))
    assert (stretch.actions.tolist(), set(stretch.returns)) == ([NOOP] * 6 + [right] * 2, {8})


def test_a_drill_may_lose_the_lives_that_the_route_lost():
    curriculum = curriculum_of(20, lives=[*[3] * 17, *[2] * 4])
    spare = {int(drill.state): drill.spare_lives for drill in curriculum.draw(100, np.random.default_rng(0))}
    assert spare == {14: 1, 15: 1, 16: 1, 17: 0, 18: 0, 19: 0}


def test_only_with_a_bonus_do_drills_go_beyond_the_route():
    for goes_beyond in (False, True):
        drills = curriculum_of(20, goes_beyond=goes_beyond).draw(100, np.random.default_rng(0))
        assert any(drill.state == b"20" and drill.points == 0 for drill in drills) == goes_beyond


@pytest.mark.parametrize(
    ("points", "actions", "passed", "flags", "leads_on"),
    [
        (3, [RIGHT] * 4, True, (True, False), False),
        (1, [RIGHT] * 2, True, (False, True), True),
        (3, [RIGHT, RIGHT, LEFT, LEFT, LEFT], False, (True, False), True),
        (0, [RIGHT] * 5, False, (False, True), False),
    ],
)
def test_a_drill_ends_at_its_points_or_its_time_limit(points, actions, passed, flags, leads_on):
    env = open_env(lambda: Corridor({2: 1, 4: 2}))
    env.reset(seed=0)
    driller = Driller(env)
    driller.assign([Drill(compressed(env.snapshot()), points, 5, 0, (7,), leads_on)], seed=0)
    driller.begin_next()
    outcomes = [driller.judge(*env.step(np.array(action))[1:4], False) for action in actions]
    assert outcomes == [(False, False)] * (len(actions) - 1) + [flags]
    (result,) = driller.take_results()
    assert (result.label, result.passed) == ((7,), passed)
    assert not passed or env.restore(decompressed(result.arrival)) == [len(actions)]
    assert driller.begin_next() == [0]


def test_a_drill_fails_at_a_lost_life_and_gives_the_states_before_and_after():
    env = AtariEnv("MontezumaRevenge")
    env.reset(seed=0)
    driller = Driller(env)
    driller.assign([Drill(compressed(env.snapshot()), 100, 500, 0)], seed=0)
    driller.begin_next()
    noop, right = 0, 3
    for action in itertools.chain([noop] * 40, itertools.repeat(right)):  # It walks off the platform.
        if any(outcome := driller.judge(*env.step(action)[1:4], False)):
            break
    (result,) = driller.take_results()
    assert (outcome, result.passed, env.ale.lives()) == ((True, False), False, 5)
    env.restore(decompressed(result.before_death.state))
    assert 20 < result.before_death.steps_to_death <= 30
    assert {env.step(noop)[-1]["lives"] for _ in range(60)} == {6}
    env.restore(decompressed(result.after_death[0]))
    assert (env.ale.lives(), result.after_death[1]) == (5, 100)


def remembered(successes, first, rewards, ends=(), deaths=()):
    """Adds a rollout of one env, in which the observation and the action of each step are its number."""
    steps, spec = len(rewards), ObservationSpec((1,))
    numbers = np.arange(first, first + steps + 1)
    trajectory = Trajectory(
        store=FrameStore.of(spec, np.float32(numbers)[None, :, None]),
        actions=numbers[None, :-1],
        game_rewards=np.array([rewards]),
        starts=np.isin(numbers - 1, ends)[None],
        fates=np.where(np.isin(numbers[None, :-1], deaths), Fate.DYING, Fate.ALIVE),
        **dict.fromkeys(("log_probs", "values", "end_values", "memory")),
    )
    successes.add(trajectory, returns=np.full((1, steps), 8.0))
    samples = successes.sample(5000, np.random.default_rng(0)) if successes else []
    assert all(stretch.stack(step).item() == stretch.actions[step] for stretch, step in samples)
    return {int(stretch.actions[step]): stretch.returns[step] for stretch, step in samples}


def test_successes_are_the_steps_from_a_start_or_a_death_up_to_a_reward():
    successes = Successes(1, capacity=100, gamma=0.5)
    assert remembered(successes, 0, [0, 0, 0, 0], ends=[1]) == {}
    resumed = Successes(1, capacity=100, gamma=0.5)
    resumed.set_state(successes.get_state())
    assert remembered(resumed, 4, [0, 5, 0, -1, 0, 1, 0], deaths=[7]) == {2: 1, 3: 2, 4: 4, 5: 8, 8: 4, 9: 8}


def test_the_steps_into_a_penalty_are_no_success():
    assert remembered(Successes(1, capacity=100, gamma=1), 0, [0, -1, 0, 1]).keys() == {2, 3}


def test_the_oldest_successes_give_way_and_none_is_longer_than_the_horizon():
    assert remembered(Successes(1, capacity=5, gamma=1), 0, [0, 0, 1, 0, 1, 0, 1]).keys() == {3, 4, 5, 6}
    successes = Successes(1, capacity=10_000, gamma=1)
    assert min(remembered(successes, 0, [0] * (HORIZON + 50) + [1])) >= 51 and len(successes) == HORIZON
