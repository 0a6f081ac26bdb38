"""Waiting awake, on a clock that moves only while the CPU is offered to others."""

import multiprocessing
from types import SimpleNamespace

import pytest

from ppo_db_envs.vector import waiting


@pytest.fixture
def cpu(monkeypatch):
    cpu = SimpleNamespace(now=0.0, offers=0, seconds_per_offer=0.0003)

    def offer():
        cpu.now += cpu.seconds_per_offer
        cpu.offers += 1

    monkeypatch.setattr(waiting, "time", SimpleNamespace(perf_counter=lambda: cpu.now))
    monkeypatch.setattr(waiting, "os", SimpleNamespace(sched_yield=offer))
    return cpu


def test_it_stays_awake_for_two_milliseconds_unless_a_message_has_come(cpu):
    ours, theirs = multiprocessing.Pipe()
    inbox = waiting.Inbox(ours)
    inbox.wait_awake()
    assert cpu.offers == 7
    theirs.send("step")
    inbox.wait_awake()
    assert cpu.offers == 7


@pytest.mark.parametrize(("lost", "rest"), [(0.004, 0.2), (3600, 1)], ids=["busy CPU", "suspended job"])
def test_it_rests_after_someone_else_took_the_cpu(cpu, lost, rest):
    ours, _theirs = multiprocessing.Pipe()
    inbox, cpu.seconds_per_offer = waiting.Inbox(ours), lost
    offers = []
    for pause in (0, 0.9 * rest, 0.2 * rest):
        cpu.now += pause
        inbox.wait_awake()
        offers.append(cpu.offers)
    assert offers == [1, 1, 2]
