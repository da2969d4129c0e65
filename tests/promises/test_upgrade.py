"""After an upgrade, no loop that was compiled from the old sources runs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]
STEP = "from unflip_records.jit import inlined\n\n@inlined\ndef step(n):\n    return n + {}\n"
LOOP = """from unflip_records.jit import compiled
from unflip_records.probe_step import step

@compiled
def loop(n):
    return step(n)
"""
RUN = "from unflip_records.probe import loop; print(loop(0), len(loop.stats.cache_hits))"


def test_a_new_wheel_recompiles_a_loop_whose_step_changed_in_another_file(tmp_path):
    project, site = tmp_path / "project", tmp_path / "site"
    for name in "stream", "connectors":
        shutil.copytree(ROOT / name, project / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, project)
    package = project / "connectors/unflip_records"
    (package / "probe.py").write_text(LOOP)

    def install(added: int) -> None:
        (package / "probe_step.py").write_text(STEP.format(added))
        builder = WheelBuilder(str(project))
        [wheel] = builder.build(directory=str(tmp_path / str(added)), versions=["standard"])
        shutil.unpack_archive(wheel, site, "zip")
        os.utime(site / "unflip_records/probe.py", (1e9, 1e9))  # Only the step's file differs.

    def run() -> list[str]:
        """The loop's result, and whether it came from the cache."""
        paths = {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(tmp_path / "compiled")}
        command = [sys.executable, "-c", RUN]
        return subprocess.check_output(command, env=os.environ | paths, text=True).split()

    install(1)
    assert [run(), run()] == [["1", "0"], ["1", "1"]]
    install(20)
    assert run() == ["20", "0"]
