"""A signal ends `export`, `record` and `video`, wherever it finds them."""

import signal
import sys
import textwrap

import pytest

from tests.support import run

PROGRAM = """
import contextlib, signal, time
from ppo_db.cli.stopping import cleaning_up_on_signals

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
signal.signal(signal.SIGHUP, signal.{on_hangup})  # Set here, since the tests themselves may run under nohup.

def send():
    signal.raise_signal(signal.{name})

with cleaning_up_on_signals():
{body}
"""
CAUGHT = "with contextlib.suppress(BaseException):\n    send()\n"
GOES_ON = "time.sleep(30)\nprint('went on')"


def signalled(body, name, on_hangup="SIG_DFL"):
    return run(sys.executable, "-c", PROGRAM.format(name=name, on_hangup=on_hangup, body=textwrap.indent(body, "    ")))


def stopped(body, name="SIGTERM"):
    result = signalled(body, name)
    assert result.stderr.endswith(f"ppo-db: stopped by {name}. No unfinished file is left.\n")
    assert result.returncode == 128 + signal.Signals[name]
    return result.stdout


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"])
def test_a_library_that_catches_everything_cannot_hold_up_the_stop(name):
    assert stopped(CAUGHT + GOES_ON, name) == ""


def test_nor_can_a_finalizer():
    assert stopped("import weakref\nweakref.finalize(set(), send)\n" + GOES_ON) == ""


def test_a_command_under_nohup_outlives_its_terminal():
    result = signalled("send()\nprint('went on')", "SIGHUP", on_hangup="SIG_IGN")
    assert (result.returncode, result.stdout) == (0, "went on\n")


def test_the_exit_status_tells_of_a_signal_just_before_the_end():
    assert stopped(CAUGHT) == ""


def test_a_stop_that_a_library_turns_into_an_error_is_still_a_stop():
    assert stopped("try:\n    send()\nexcept BaseException as stop:\n    raise ImportError from stop") == ""


def test_neither_the_timer_nor_a_second_signal_interrupts_the_cleaning():
    body = """
try:
    send()
finally:
    try:
        raise OSError
    except OSError:
        send()
        time.sleep(0.3)
    print('cleaned')
"""
    assert stopped(body) == "cleaned\n"
