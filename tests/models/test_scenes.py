"""The input scaling that subtracts each room's background."""

import numpy as np
import pytest
import tensorflow as tf

from ppo_db.models.encoders import CONVOLUTIONS, EncoderStyle, ImageEncoder
from ppo_db.models.layers import Layers
from ppo_db.models.patches import Patches
from ppo_db.models.scenes import MOST_SCENES, SceneScaling, backgrounds_of
from ppo_db_envs.spec import ObservationSpec
from tests.support import relative_error


def walk(rooms):
    """A dot crosses each room in 20 frames."""
    frames = np.repeat(rooms, 20, axis=0)
    frames[np.arange(len(frames)), 5, np.arange(len(frames)) % 20] = 255
    return frames


def test_each_room_gives_its_background_without_what_moves():
    rooms = np.random.default_rng(0).integers(200, size=(3, 36, 36, 1), dtype=np.uint8)
    assert {room.tobytes() for room in backgrounds_of(walk(rooms))} == {room.tobytes() for room in rooms}
    assert len(backgrounds_of(np.random.default_rng(0).integers(256, size=(99, 8, 8, 1), dtype="u1"))) == MOST_SCENES


def test_a_dim_sprite_stands_out_in_a_dark_room_and_in_a_bright_one():
    rooms = np.uint8([0, 160])[:, None, None, None] + np.zeros((36, 36, 1), np.uint8)
    scaling = SceneScaling(ObservationSpec((36, 36, 4), frame_stack=4))
    scaling.fit(walk(rooms))
    seen = np.tile(rooms, 4)
    seen[:, 7, 7] += np.uint8([0, 8, 16, 90])
    scaled = scaling(seen).numpy()
    assert scaled[:, 7, 7] == pytest.approx(np.array([[-0.2, 0.8, 1.8, 2.8], [0.2, 1.2, 2.2, 3.2]]))
    assert np.unique(scaled[:, 8:]) == pytest.approx([-0.2, 0.2])


def test_a_longer_route_adds_its_rooms_and_leaves_the_known_ones_as_they_were():
    rooms = np.uint8([0, 160, 80])[:, None, None, None] + np.zeros((36, 36, 1), np.uint8)
    scaling = SceneScaling(ObservationSpec((36, 36, 1)))
    scaling.fit(walk(rooms[:2]))
    scaling.extend(walk(rooms[1:] + 1))
    assert np.unique(scaling.backgrounds).tolist() == [0, 81, 160]
    assert scaling(rooms).numpy()[:, 0, 0, 0] == pytest.approx([-0.2, 0.2, -1 / 8 + 1 / 400])


@pytest.mark.parametrize(("stack", "shape"), [(4, (84, 84, 1)), (1, (47, 38, 3))])
def test_patches_give_the_features_of_whole_images(stack, shape):
    rng = np.random.default_rng(0)
    rooms = rng.integers(2, size=(3, *shape), dtype=np.uint8) * 100
    frames = walk(rooms)[rng.integers(60, size=(6, stack))]
    images = np.concatenate(frames.swapaxes(0, 1), axis=-1)
    scaling = SceneScaling(ObservationSpec(images.shape[1:], frame_stack=stack))
    scaling.fit(walk(rooms))
    encoder = ImageEncoder(Layers(rng), images.shape[1:], 8, EncoderStyle(convolutions=CONVOLUTIONS["small"]), True)
    ours = tf.function(lambda: encoder(Patches(tf.constant(frames), scaling)), autograph=False)()
    assert relative_error(ours, encoder(scaling(images)).numpy()) < 1e-5
