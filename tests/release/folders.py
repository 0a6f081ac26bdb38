"""Where the stored runs lie. Other tests use them too, as trained agents that cost no training."""

from tests.support import DATA

FIRST, SECOND = DATA / "release-0.1.0", DATA / "release-4af9465"
STORED_RUNS = FIRST
ALL_STORED_RUNS = [FIRST, SECOND, DATA / "format-1"]
