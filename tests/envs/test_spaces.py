import numpy as np
import pytest
from gymnasium import spaces

from ppo_db_envs import UnusableEnv
from ppo_db_envs.gymnasium.spaces import ActionCodec, ObservationCodec

IMAGE = spaces.Box(0, 255, (40, 40, 3), np.uint8)


def test_a_dict_becomes_its_images_and_then_its_numbers():
    codec = ObservationCodec(spaces.Dict(a=spaces.Discrete(3, start=1), b=spaces.Box(-1, 1, (2,)), c=IMAGE))
    encoded = codec.encode({"a": 3, "b": np.float32([0.5, -1]), "c": np.full((40, 40, 3), 7, np.uint8)})
    assert codec.spec.embedded_images == ((40, 40, 3),)
    assert encoded.tolist() == [7] * 4800 + [0, 0, 1, 0.5, -1]


def test_channels_first_images_are_turned():
    image = np.random.default_rng(0).integers(256, size=(3, 40, 50), dtype=np.uint8)
    encoded = ObservationCodec(spaces.Box(0, 255, image.shape, np.uint8)).encode(image)
    np.testing.assert_array_equal(encoded, image.transpose(1, 2, 0))


def test_actions_are_clipped_and_shifted_on_the_way_into_the_env():
    assert ActionCodec(spaces.Box(-2, 2, (1, 2))).decode(np.float32([5, -1])).tolist() == [[2, -1]]
    assert ActionCodec(spaces.Discrete(3, start=-1)).decode(np.int32(0)) == -1


@pytest.mark.parametrize(("codec", "space"), [(ObservationCodec, spaces.Text(5)), (ActionCodec, spaces.Text(2))])
def test_an_unsupported_space_is_named(codec, space):
    with pytest.raises(UnusableEnv, match=f"{type(space).__name__}.* is not supported"):
        codec(space)
