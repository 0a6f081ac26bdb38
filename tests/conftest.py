import os

import pytest
from hypothesis import settings

# Tests run side by side, where idle BLAS threads would spin on each other's CPUs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support")
