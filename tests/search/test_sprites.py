"""`sprite-count`, on drawn screens and on the emulator's."""

import numpy as np
import pytest

import ppo_db
from ppo_db.bonuses.sprite_count import SpriteCount
from ppo_db.bonuses.sprites import Scene, find_scene, find_sprites
from ppo_db_envs import AtariEnv, AtariOptions
from ppo_db_rollouts.frame_store import FrameStore
from ppo_db_rollouts.play import Play, Steps

ROOM = np.zeros((84, 84), np.uint8)
ROOM[60:] = 100
OTHER_ROOM = np.flipud(ROOM)
KNOWN = Scene(1, ROOM, np.full_like(ROOM, 20))


def screen(*sprites, room=ROOM):
    """Four equal frames, with a 4 × 6 sprite at each (column, row, shade)."""
    frame = room.copy()
    for column, row, shade in sprites:
        frame[row : row + 6, column : column + 4] = shade
    return np.stack([frame] * 4)


def number(column, row, shade):
    return 1 + (row * 4096 + column * 16 + shade)


def test_a_sprite_is_named_by_its_tile_and_shade():
    found = find_sprites(screen((8, 12, 200), (40, 30, 70)), KNOWN)
    assert found.tolist() == [number(1, 2, 2), number(6, 5, 0)]


def test_a_large_patch_counts_only_if_it_lasts():
    frames = screen((8, 12, 200))
    frames[-1, 32:44, 40:52] = 130
    assert find_sprites(frames, KNOWN).tolist() == [number(1, 2, 2)]
    frames[:, 32:44, 40:52] = 130
    assert find_sprites(frames, KNOWN).tolist() == [number(1, 2, 2), number(7, 6, 1)]


def test_scenes_are_told_apart_and_the_player_leaves_the_background():
    memory = {}
    numbers = [find_scene(memory, screen((8 * step, 12, 200)), 4)[0] for step in range(7)]
    assert numbers == [1] * 7
    assert find_scene(memory, screen(room=OTHER_ROOM), 4)[0] == 2
    scene, background, _ = find_scene(memory, screen(), 4)
    assert scene == 1 and np.array_equal(background, ROOM)


def test_flickering_lava_is_no_new_scene():
    memory, numbers = {}, set()
    for step in range(12):
        frames = screen()
        for age, frame in enumerate(frames):
            frame[70:80] = 20 * ((step + age) // 2 % 8)
        numbers.add(find_scene(memory, frames, 4)[0])
    assert numbers == {1}


def test_the_scene_that_went_unseen_for_longest_is_forgotten():
    memory, rooms = {}, [screen(room=ROOM + 40 * shade) for shade in range(3)]
    assert [find_scene(memory, rooms[room], 2)[0] for room in (0, 1, 0, 2, 0, 1)] == [1, 2, 1, 3, 1, 4]


def scored(stacks, episodes, lifelong):
    """Scores each stack as the one step of an env, as a search does."""
    config = ppo_db.configure(env="Breakout", bonus="sprite-count")
    spec = ppo_db.config.environment.env_spec(config)
    bonus = SpriteCount(spec, SpriteCount.Settings(), None)
    after = [np.moveaxis(frames, 0, -1) for frames in stacks]
    before = [np.roll(observation, 1, axis=-1) for observation in after]
    store, size = FrameStore.of_steps(spec.observation, before, after), len(after)
    steps = Steps(store, np.zeros((size, 1)), np.zeros((size, 2), bool), np.zeros((0, 84, 84, 4), np.uint8), {})
    play = Play(steps, episodes, lifelong, dict, dict, np.random.default_rng(0))
    return bonus.score_play(play)[:, 0], play.cells[:, 0]


def test_a_step_pays_for_its_rarest_sprite():
    player, enemy, moved = (8, 12, 150), (40, 30, 250), (16, 12, 150)
    first, second, lifelong = {}, {}, {}
    stacks = [screen()] * 6 + [screen(player, enemy)] * 2 + [screen(moved, enemy), screen(player, enemy)]
    bonus, cells = scored(stacks, [first] * 9 + [second], lifelong)
    # The sprite's counts in the episode and in the run are (1, 1), (2, 2), (1, 1) and, in the second episode, (1, 3).
    # The scene's are (7, 7), (8, 8), (9, 9) and (1, 10).
    np.testing.assert_allclose(bonus[6:], [0.677611, 0.420448, 0.644394, 0.673646], rtol=1e-5)
    assert cells[6] == cells[7] == cells[9] != cells[8]


def test_a_new_pair_of_common_sprites_pays_a_fifth():
    one, other, episode = (8, 12, 150), (40, 30, 250), {}
    stacks = [screen()] * 20 + [screen(one), screen(), screen(other), screen()] * 20 + [screen(one, other)]
    bonus, cells = scored(stacks, [episode] * 101, {})
    assert bonus[-1] == pytest.approx(0.079463, rel=1e-4) and cells[-1] not in cells[:-1]


def seen_in_random_play(box_noise):
    env, rng = AtariEnv("MontezumaRevenge", AtariOptions(box_noise=box_noise)), np.random.default_rng(0)
    env.reset(seed=0)
    memory, scenes, sprites = {}, set(), set()
    for step in range(400):
        frames = np.ascontiguousarray(np.moveaxis(env.step(rng.integers(18))[0], -1, 0))
        if step >= 3:
            scene = find_scene(memory, frames, 16)
            scenes.add(scene.number)
            sprites |= set(find_sprites(frames, scene).tolist())
    return scenes, sprites


def test_noise_adds_no_scene_and_few_sprites_to_the_first_room_of_montezumas_revenge():
    (clean_scenes, clean), (noisy_scenes, noisy) = seen_in_random_play(False), seen_in_random_play(True)
    assert clean_scenes == noisy_scenes == {1}
    assert len(clean & noisy) > 0.75 * len(clean) > 20 and len(noisy - clean) < 0.5 * len(clean)
