"""Whatever happens to the cache of compiled loops, a run gives the right result."""

import os
import subprocess
import sys

import pytest

LOOP = "from unflip_records.jit import compiled\n\n@compiled\ndef loop(n):\n    return n + {}\n"
RUN = """
import resource, sys
resource.setrlimit(resource.RLIMIT_FSIZE, [int(sys.argv[1])] * 2)
from probe import loop
print(loop(0), "loaded" if loop.stats.cache_hits else "compiled")
"""


@pytest.fixture
def run(tmp_path):
    """Runs a loop that returns `result`, in a process that can write no larger file than given."""

    def run(result=1, largest_file=1 << 30):
        (tmp_path / "probe.py").write_text(LOOP.format(result))
        done = subprocess.run(
            [sys.executable, "-B", "-c", RUN, str(largest_file)],
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run


def zeroed_machine_code(data: bytes) -> bytes:
    """The pickle around it still loads."""
    start = data.index(b"\x7fELF" if sys.platform == "linux" else b"\xcf\xfa\xed\xfe") + 64
    return data[:start] + bytes(512) + data[start + 512 :]


def test_a_damaged_file_is_written_anew(run, tmp_path):
    assert run() == "1 compiled"
    for pattern, damage in [
        ("*.nbi", lambda data: b""),
        ("*.nbi", lambda data: data[: len(data) // 2]),
        ("*.nbc", lambda data: b""),
        ("*.nbc", zeroed_machine_code),
    ]:
        [path] = tmp_path.rglob(pattern)
        path.write_bytes(damage(path.read_bytes()))
        assert run() == "1 compiled"
    assert run() == "1 loaded"


def test_a_run_goes_on_where_nothing_can_be_written(run, tmp_path):
    assert run(largest_file=0) == "1 compiled"
    assert not [it for it in (tmp_path / "cache").rglob("*") if it.is_file()]


def test_old_code_does_not_run_after_a_full_disk_took_only_the_new_index(run, tmp_path):
    assert run(1) == "1 compiled"
    [index], [code] = tmp_path.rglob("*.nbi"), tmp_path.rglob("*.nbc")
    old_index, old_code = index.read_bytes(), code.read_bytes()
    assert run(2, largest_file=len(old_index) + 100) == "2 compiled"
    assert (index.read_bytes() != old_index, code.read_bytes() == old_code) == (True, True)
    assert run(2) == "2 compiled"
