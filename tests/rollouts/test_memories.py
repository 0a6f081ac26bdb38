import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from ppo_db.storage.archive import read_archive, write_archive
from ppo_db_envs.packing import pack, unpack
from ppo_db_rollouts.episodic import episodic_counts
from ppo_db_rollouts.lifelong import distance_blocks, distinct_rows, lifelong_counts, uniform_sample

BATCHES = st.lists(st.lists(st.integers(0, 6), min_size=1, max_size=9), min_size=1, max_size=5)
KEYS = (
    st.integers() | st.text(max_size=3) | st.binary(max_size=3) | st.tuples(st.integers(), st.floats(allow_nan=False))
)
NESTS = st.recursive(KEYS | st.sets(KEYS), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8)


@given(BATCHES, st.integers(1, 12))
def test_episodic_counts_look_back_as_far_as_the_memory_however_the_episode_is_cut(batches, capacity):
    memory, seen = {}, [0]
    for batch in batches:
        counts = episodic_counts(memory, np.array([seen[-1]]), np.array(batch), capacity)
        for key, count in zip(batch, counts, strict=True):
            assert count == 1 + seen[-capacity:].count(key)
            seen.append(key)
        assert len(memory["visited"]) <= capacity


@given(BATCHES)
def test_lifelong_counts_equal_a_counter(batches):
    memory, table = {}, collections.Counter()
    for batch in batches:
        for key, count in zip(batch, lifelong_counts(memory, np.array(batch), 100), strict=True):
            table[key] += 1
            assert count == table[key]


def test_a_full_table_forgets_its_rarest_keys():
    memory = {}
    lifelong_counts(memory, np.array([5, 5, 5, 7, 9, 9]), 2)
    assert lifelong_counts(memory, np.array([5, 7, 9]), 2).tolist() == [4, 1, 3]


def test_the_sample_of_the_past_is_uniform_and_bounded():
    memory, rng = {}, np.random.default_rng(0)
    for batch in range(10):
        sample = uniform_sample(memory, 700, lambda rows, batch=batch: 700 * batch + rows, 1000, rng)
    assert len(set(sample)) == len(sample) == 1000
    assert np.bincount(sample // 700) == pytest.approx([100] * 10, abs=30)


@given(NESTS)
def test_a_memory_comes_back_from_a_file_as_it_was(tmp_path_factory, nest):
    memory = {"nest": nest, np.int32(3): collections.Counter("aab"), "array": np.eye(2, dtype=np.float32)}
    write_archive(path := tmp_path_factory.getbasetemp() / "memory.npz", {"memory": pack(memory)})
    restored = unpack(read_archive(path)["memory"])
    np.testing.assert_array_equal(restored.pop("array"), memory.pop("array"), strict=True)
    assert restored == memory
    assert [(type(key), type(value)) for key, value in restored.items()][1] == (np.int32, collections.Counter)


def test_what_could_not_come_back_is_refused():
    with pytest.raises(TypeError, match="no checkpoint could restore a deque"):
        pack({"queue": collections.deque()})


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1))
def test_distinct_rows_come_once_each_and_give_all_rows_back(rows):
    distinct, which = distinct_rows(np.float32(rows))
    assert list(map(tuple, distinct)) == list(dict.fromkeys(rows))
    assert list(map(tuple, distinct[which])) == rows


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_distance_blocks_are_scipys_squared_distances_and_never_negative(dtype, error):
    keys = np.random.default_rng(0).normal(size=(150, 7)).astype(dtype)
    distances = np.concatenate(list(distance_blocks(keys, keys[:40])))
    assert distances.dtype == dtype
    assert distances.min() >= 0
    np.testing.assert_allclose(distances, cdist(keys, keys[:40], "sqeuclidean"), atol=error, rtol=0)
