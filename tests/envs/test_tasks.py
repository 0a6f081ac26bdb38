"""The exploration tasks, against literal values and against minigrid's own view."""

import functools
import importlib.util

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import ppo_db
from ppo_db_envs import TASKS, InProcessVecEnv, ShmemVecEnv, UnusableEnv
from ppo_db_envs.adapter import describe, open_env
from ppo_db_envs.registry import make_gymnasium_env as make

UP, DOWN, LEFT, RIGHT, TV = range(5)
TURN_LEFT, TURN_RIGHT, FORWARD, PICK_UP, DROP, TOGGLE, DONE = range(7)

needs_minigrid = pytest.mark.skipif(not importlib.util.find_spec("minigrid"), reason="needs the minigrid extra")
ALL_TASKS = [pytest.param(name, marks=[needs_minigrid] * ("level" in TASKS[name][1])) for name in TASKS]


def play(env, actions):
    env.reset(seed=0)
    return [env.step(action) for action in actions]


@pytest.mark.parametrize(
    ("layout", "cells", "farthest", "limit"),
    [("snake", 183, 70, 150), ("rooms", 233, 56, 150), ("spiral", 148, 67, 150), ("branches", 233, 16, 150)],
)
def test_layouts(layout, cells, farthest, limit):
    maze = make("ppo-db/Maze-v0", layout=layout).unwrapped
    assert len(maze.layout.distances) == (~maze.layout.walls).sum() == cells
    assert (maze.layout.distances[maze.layout.goal], maze.step_limit) == (farthest, limit)


def test_random_layouts_follow_their_seed_and_reach_every_cell():
    first, again, other = (make("ppo-db/Maze-v0", layout="random", layout_seed=s).unwrapped for s in (0, 0, 1))
    assert (first.layout.walls == again.layout.walls).all() and (first.layout.walls != other.layout.walls).any()
    assert len(first.layout.distances) == 64 + 63  # A tree over 8 × 8 junctions.


def test_the_snake_is_walked_to_its_end_without_reward():
    there, back = [RIGHT] * 14 + [DOWN] * 4, [LEFT] * 14 + [DOWN] * 4
    steps = play(make("ppo-db/Maze-v0"), [UP, LEFT, *there, *back, *there, *back, *[TV] * 76])
    assert [steps[time][4]["position"] for time in (1, 19, 37, 55, 149)] == [(0, 0), (14, 4), (0, 8), (14, 12), (0, 14)]
    assert steps[19][0].shape == (46,) and np.flatnonzero(steps[19][0]).tolist() == [4, 15 + 14]
    assert [step[1:4] for step in steps] == [(0.0, False, False)] * 149 + [(0.0, False, True)]


@pytest.mark.parametrize(
    ("name", "noisy"), [("Maze", [0, 0, 0, 0]), ("Maze-TV", [0, 16, 16, 0]), ("Maze-Noise", [16, 16, 16, 16])]
)
def test_when_the_noise_shows(name, noisy):
    env = make(f"ppo-db/{name}-v0")
    steps = play(env, [RIGHT, TV, TV, DOWN])
    assert [np.count_nonzero(step[0][30:]) for step in steps] == noisy
    assert [step[4]["tv"] for step in steps] == [0.0, 1.0, 1.0, 0.0]
    assert (steps[1][0] != steps[2][0]).sum() == noisy[1]
    observation, info = env.reset()
    assert np.flatnonzero(observation).tolist() == [0, 15] and info == {"position": (0, 0), "tv": 0.0}


@pytest.mark.parametrize("drawing", ["S#G\n...", "S#G ...", ["S#G", "..."]])
def test_a_drawn_maze_with_a_goal(drawing):
    steps = play(make("ppo-db/Maze-v0", layout=drawing, goal_reward=2), [RIGHT, DOWN, RIGHT, RIGHT, UP])
    assert [step[4]["position"] for step in steps] == [(0, 0), (0, 1), (1, 1), (2, 1), (2, 0)]
    assert [step[1:3] for step in steps] == [(0.0, False)] * 4 + [(2.0, True)]


def test_the_strongest_continuous_component_acts():
    actions = np.array([[0.9, 0.2, 0], [0.1, 0.5, -1], [0.1, 0.1, 0.3], [-0.4, 0.3, 0], [0, -0.1, 0]])
    infos = [step[4] for step in play(make("ppo-db/Maze-TV-v0", actions="continuous"), actions)]
    assert [info["position"] for info in infos] == [(1, 0), (1, 1), (1, 1), (0, 1), (0, 0)]
    assert [info["tv"] for info in infos] == [0, 0, 1, 0, 0]


def test_images_show_the_agent_and_the_screen():
    factory = functools.partial(make, "ppo-db/Maze-TV-v0", observation="image")
    assert describe(factory).observation.shape == (60, 60, 3)  # 51 × 45 in a frame.
    moved, watching = (step[0][4:55, 7:52] for step in play(factory(), [RIGHT, TV]))
    assert moved[0, 3].tolist() == [255, 220, 60] and not moved[0, 0].any()
    assert (moved[:45] == watching[:45]).all() and (moved[45:] != watching[45:]).any()
    assert describe(functools.partial(factory, layout="S.")).observation.is_image


def test_the_convolutions_see_the_screen_of_an_image_maze():
    factory = functools.partial(make, "ppo-db/Maze-TV-v0", observation="image")
    agent = ppo_db.Agent(ppo_db.configure(env=factory, eager=True), describe(factory))
    moved, watching = agent.logits(np.array([step[0] for step in play(factory(), [RIGHT, TV])]))
    assert (moved != watching).all()


def test_deep_sea_pays_only_the_diagonal():
    env = make("ppo-db/DeepSea-v0", size=4)
    # NumPy's legacy generator, seeded with 42, starts 0.37, 0.95, 0.73, 0.60.
    assert env.unwrapped.right_actions.tolist() == [[0, 1, 1, 1], [0, 0, 0, 1], [1, 1, 0, 1], [1, 0, 0, 0]]
    best = play(env, [0, 0, 0, 0])
    assert [step[1] for step in best] == pytest.approx([-0.0025, -0.0025, -0.0025, 0.9975])
    assert [np.argwhere(step[0]).tolist() for step in best] == [[[1, 1]], [[2, 2]], [[3, 3]], []]
    assert [step[2] for step in best] == [False, False, False, True]
    astray = play(env, [1, 0, 0, 1])
    assert [step[4]["position"] for step in astray] == [(0, 1), (1, 2), (0, 3), (1, 4)]
    assert [step[1] for step in astray] == [0, -0.0025, 0, -0.0025]


@pytest.mark.parametrize("name", ALL_TASKS)
def test_a_used_env_replays_an_episode(name):
    env, other = (open_env(lambda: make(name, render_mode="rgb_array")) for _ in range(2))
    actions = np.random.default_rng(0).integers(env.action_spec.size, size=8 if "Catch" in name else 15)
    play(other, actions[::-1])
    env.reset(seed=7)
    observations = [env.step(action)[0] for action in actions]
    assert (other.set_state(env.get_state()) == observations[-1]).all()
    assert env.render().dtype == np.uint8 and env.render().shape[2] == 3 and (env.render() == other.render()).all()


@pytest.mark.parametrize("name", ["ppo-db/Maze-Noise-v0", pytest.param(ALL_TASKS[-1].values[0], marks=needs_minigrid)])
def test_workers_play_as_this_process_does(name):
    factory = functools.partial(make, name)
    with InProcessVecEnv(factory, 2) as here, ShmemVecEnv(factory, 2, workers=1) as there:
        for envs in (here, there):
            envs.reset([1, 2])
            envs.step(np.array([1, 2]))
        assert (here.observations == there.observations).all()


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("Maze", {"layout": "snek"}, "unknown layout 'snek'. Choose from snake"),
        ("Maze", {"layout": 3}, "Give a name, a drawing"),
        ("Maze", {"layout": "S.x"}, "holds 'x'"),
        ("Maze", {"layout": "S. ..."}, "differ in length"),
        ("Maze", {"layout": "..."}, "has 0 S"),
        ("Maze", {"layout": "S#."}, "no floor beside it"),
        ("Maze", {"layout": "S.#G"}, "no path"),
        ("Maze", {"noise": "loud"}, "Choose from none, tv, constant"),
        ("Maze", {"step_limit": 0}, "whole number of at least 1"),
        ("Maze", {"goal_reward": "1"}, "finite number"),
        ("DeepSea", {"size": 2.5}, "size cannot be 2.5"),
        pytest.param("DoorKey-8x8-Noise", {"level": "CartPole-v1"}, "Give a MiniGrid id", marks=needs_minigrid),
    ],
)
def test_bad_arguments_are_explained(name, keywords, message):
    with pytest.raises(UnusableEnv, match=message):
        make(f"ppo-db/{name}-v0", **keywords)


def test_a_missing_extra_gives_the_install_line(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UnusableEnv, match=r'^ppo-db/MultiRoom-N7-S4-v0 needs .* pip install "\.\[minigrid\]"$'):
        make("ppo-db/MultiRoom-N7-S4-v0")


@needs_minigrid
@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("DoorKey-5x5", {}),
        ("DoorKey-8x8", {"agent_view_size": 3}),
        ("MultiRoom-N6", {"agent_view_size": 9}),
        ("KeyCorridorS3R3", {}),
        ("ObstructedMaze-1Dlhb", {}),  # Keys in boxes.
        ("Dynamic-Obstacles-6x6", {}),  # Sees through walls.
        ("Fetch-8x8-N3", {}),
        ("LavaCrossingS9N2", {}),
    ],
)
def test_the_fast_view_equals_minigrids(name, keywords):
    fast = make(f"MiniGrid-{name}-v0", **keywords)
    original = gymnasium.make(f"MiniGrid-{name}-v0", **keywords)
    assert "gen_obs" in vars(fast.unwrapped) and "gen_obs" not in vars(original.unwrapped)
    rng = np.random.default_rng(0)
    for seed in range(6):
        assert data_equivalence(fast.reset(seed=seed), original.reset(seed=seed), exact=True)
        for action in rng.choice([TURN_LEFT, TURN_RIGHT, FORWARD, FORWARD, PICK_UP, DROP, TOGGLE], 150):
            step = fast.step(action)
            assert data_equivalence(step, original.step(action), exact=True)
            if step[2] or step[3]:
                break


@needs_minigrid
def test_the_fast_view_equals_minigrids_amid_random_clutter():
    from minigrid.core.world_object import Ball, Box, Door, Floor, Goal, Key, Lava, Wall
    from minigrid.minigrid_env import MiniGridEnv

    doors = [Door("red"), Door("blue", is_open=True), Door("green", is_locked=True)]

    class Window(Wall):
        def see_behind(self):
            return True

        def encode(self):
            return np.array([2, 5, 1])

    portable = [None, Key("yellow"), Window(), Box("grey", Key("red"))]
    things = [*doors, *portable, Ball("purple"), Floor(), Goal(), Lava(), Wall(), Wall(), Wall("red"), None, None]
    level, rng = make("MiniGrid-Empty-8x8-v0").unwrapped, np.random.default_rng(0)
    for _ in range(1000):
        level.grid.grid = [things[index] for index in rng.integers(len(things), size=64)]
        level.agent_pos, level.agent_dir = rng.integers(8, size=2), rng.integers(4)
        level.carrying, level.see_through_walls = portable[rng.integers(4)], rng.random() < 0.2
        assert data_equivalence(level.gen_obs(), MiniGridEnv.gen_obs(level), exact=True)


@needs_minigrid
def test_an_env_keeps_a_view_of_its_own(monkeypatch):
    from minigrid.envs import EmptyEnv

    monkeypatch.setattr(EmptyEnv, "get_view_exts", lambda *_: (0, 0, 7, 7))
    assert "gen_obs" not in vars(make("MiniGrid-Empty-8x8-v0").unwrapped)


@needs_minigrid
def test_noise_is_added_to_the_same_level():
    actions = np.random.default_rng(0).integers(7, size=200)
    noisy, clean = (
        np.array([step[0]["image"] for step in play(make(name), actions)])
        for name in ("ppo-db/DoorKey-8x8-Noise-v0", "MiniGrid-DoorKey-8x8-v0")
    )
    noise = noisy - clean
    assert noise.mean() == pytest.approx(0, abs=0.003) and noise.std(axis=0) == pytest.approx(0.1, abs=0.02)


@needs_minigrid
def test_drop_changes_only_the_balls_colour():
    env = make("ppo-db/MultiRoom-N7-S4-TV-v0")
    level = env.unwrapped
    for seed in range(5):
        env.reset(seed=seed)
        (ball,) = (thing for thing in level.grid.grid if thing and thing.type == "ball")
        assert (len(level.rooms), level.max_steps) == (7, 140)
        assert set(np.subtract(ball.cur_pos, level.rooms[0].top).tolist()) <= {1, 2}
    before, colours = level.grid.encode(), set()
    for _ in range(60):
        assert env.step(DROP)[4] == {"tv": 1.0}
        colours.add(ball.color)
    assert len(colours) == 6 and (level.grid.encode() != before).sum() <= 1
    assert env.step(DONE)[4] == {"tv": 0.0}


@needs_minigrid
@pytest.mark.parametrize(
    ("level", "reason"),
    [
        ("MiniGrid-GoToDoor-5x5-v0", "would end the episode"),
        ("MiniGrid-GoToObject-6x6-N2-v0", "would end the episode"),
        ("MiniGrid-KeyCorridorS3R1-v0", "to drop things"),
        ("MiniGrid-PutNear-6x6-N2-v0", "to drop things"),
        ("BabyAI-PutNextLocal-v0", "to drop things"),
        ("MiniGrid-Dynamic-Obstacles-5x5-v0", "lacks MiniGrid's seven actions"),
    ],
)
def test_the_tv_is_refused_where_its_action_means_something(level, reason):
    with pytest.raises(ValueError, match=f"the noisy TV cannot go into .*{reason}"):
        make("ppo-db/DoorKey-8x8-Noise-v0", level=level, tv=True)


@needs_minigrid
@pytest.mark.parametrize("level", ["MiniGrid-Unlock-v0", "MiniGrid-MemoryS7-v0", "MiniGrid-Fetch-5x5-N2-v0"])
def test_the_tv_goes_into_a_level_whose_own_rules_ignore_it(level):
    env = make("ppo-db/DoorKey-8x8-Noise-v0", level=level, tv=True)
    env.reset(seed=0)
    assert env.step(DROP)[1:] == (0, False, False, {"tv": 1.0})
