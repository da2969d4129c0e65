"""What the command does to its own process in order to start and end quickly."""

import subprocess
import sys

import pytest


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_modules_that_were_put_off_work_afterwards():
    done = python("""
import gc, sys
from unflip.cli.tuning import importing_engine
with importing_engine():
    import numba
assert "scipy" not in sys.modules and gc.isenabled()
import importlib.metadata, scipy.special
assert numba.njit(lambda x: x + 1)(1) == 2
print(importlib.metadata.version("numba") == numba.__version__)
""")
    assert done.stdout == "True\n", done.stderr


@pytest.mark.parametrize(("ending", "status"), [("sys.exit(3)", 3), ("1 / 0", 1), ("pass", 0)])
def test_leaving_at_once_waits_for_threads_and_handlers_and_loses_no_output(ending, status):
    done = python(f"""
import atexit, sys, threading
from unflip.cli.tuning import leaving_at_once
with leaving_at_once():
    atexit.register(print, "handler", end="")
    threading.Timer(0.1, print, ["thread"]).start()
    {ending}
""")
    assert (done.stdout, done.returncode) == ("thread\nhandler", status)
