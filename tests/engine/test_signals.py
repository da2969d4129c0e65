"""Stopping on a signal, also one that arrives while another is being handled."""

import json
import subprocess
import sys

import pytest

from tests.processes import PATIENCE

# A process of its own, since the fault that this guards against is a deadlock.
ECHO_AT_EVERY_LINE = """
import signal, sys, time
from unflip.cli.console import stopping_on_signals

first, second = (signal.Signals[name] for name in sys.argv[1:])
time.monotonic = lambda: 0.0  # however slow the machine, each signal is an echo
echoes = []

def echo(*_):
    echoes.append(second)
    signal.raise_signal(second)
    return echo

def echo_once_setting(frame, *_):
    return echo if echoes or frame.f_code.co_name == "set" else None

with stopping_on_signals() as stopping:
    sys.settrace(echo_once_setting)
    signal.raise_signal(first)
    sys.settrace(None)
assert echoes and stopping.is_set()
"""


@pytest.mark.parametrize("first", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize("second", ["SIGINT", "SIGTERM"])
def test_a_signal_inside_the_handler_does_not_hang_the_stop(first, second):
    command = [sys.executable, "-c", ECHO_AT_EVERY_LINE, first, second]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr


def test_simulate_ends_on_a_whole_line_when_it_is_terminated():
    command = [sys.executable, "-m", "unflip", "simulate", "-", "--events", "0", "--rate", "2000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        first = process.stdout.readline()
        process.terminate()
        lines, errors = (first + process.stdout.read()).splitlines(), process.stderr.read()
    assert (process.returncode, b"Traceback" in errors) == (0, False)
    assert all("label" in json.loads(line) for line in lines)
