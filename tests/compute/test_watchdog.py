import threading

import pytest

from ppo_db.compute import watchdog
from ppo_db.compute.communicator import Communicator


@pytest.mark.parametrize("waiting", [True, False])
def test_only_a_rank_that_waits_for_the_others_suspects_the_network(waiting, tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "BEAT_SECONDS", 0.01)
    monkeypatch.setattr(watchdog, "GRACE_SECONDS", 0.01)
    communicator, aborted, messages = Communicator(), threading.Event(), []
    communicator.waiting, communicator.abort = waiting, lambda status: aborted.set()
    with (tmp_path / "log").open("w") as log:
        dog = watchdog.Watchdog(0.01, communicator, log, lambda: None, messages.append)
        dog.starting = False
        with dog:
            assert aborted.wait(60)
    assert "hung" in messages[0]
    assert ("network" in messages[0]) == waiting
