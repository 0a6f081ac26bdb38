import gc
import os

import pytest
from hypothesis import settings

# Tests run side by side, where idle BLAS threads would spin on each other's CPUs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")  # And so would MPICH, within a collective.
# Expected values are those of a CPU in full float32, also in the processes that tests start.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["NVIDIA_TF32_OVERRIDE"] = "0"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support")


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """Keeps the lists of trusted code out of the real home folder."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


def pytest_collection_finish():
    gc.freeze()  # Every new agent collects garbage, which need not walk all that has been imported.


@pytest.fixture
def quick_bfloat16(monkeypatch):
    """Without the instructions, a bfloat16 product may take 100 times longer. This gives the same from float32."""
    import tensorflow as tf

    from ppo_db.compute.machine import cpu_has_bfloat16

    matmul = tf.matmul

    def rounded_product(left, right, **options):
        if left.dtype != tf.bfloat16:
            return matmul(left, right, **options)
        return tf.cast(matmul(tf.cast(left, tf.float32), tf.cast(right, tf.float32), **options), tf.bfloat16)

    if not cpu_has_bfloat16():
        monkeypatch.setattr(tf, "matmul", rounded_product)
