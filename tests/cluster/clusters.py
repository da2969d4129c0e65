"""A real scheduler and workers, each a process of its own, on loopback only."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
from distributed import Client

from tests.processes import PATIENCE, wait_for

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_QUICK = {
    "OPENBLAS_NUM_THREADS": "1",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED": "False",
}


class Dask:
    def __init__(self, folder: Path, workers: int):
        self._folder = folder
        self.address = f"tcp://127.0.0.1:{free_port()}"
        self.arguments = ["--scheduler", self.address]
        self._started: list[subprocess.Popen] = []
        self.scheduler = self._start("scheduler", "--port", self.address.rpartition(":")[2])
        self.workers = [self.add_worker() for _ in range(workers)]

    def __enter__(self):
        try:
            self.client = Client(self.address, timeout=PATIENCE, set_as_default=False)
            self.await_workers(len(self.workers))
        except BaseException:
            self._kill_all()
            raise
        return self

    def __exit__(self, *_):
        try:
            self.client.close()
        finally:
            self._kill_all()

    def add_worker(self, **environment) -> subprocess.Popen:
        """It has no nanny, so a killed one stays dead."""
        options = ["--no-nanny", "--nthreads", "1", "--memory-limit", "0"]
        return self._start("worker", self.address, *options, **environment)

    def await_workers(self, count: int) -> None:
        wait_for(lambda: len(self.client.nthreads()) == count, f"{count} workers")

    def tasks_done(self) -> dict[str, int]:
        return self.client.run(lambda dask_worker: dask_worker.state.executed_count)

    def _start(self, kind: str, *arguments, **environment) -> subprocess.Popen:
        command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", *arguments, *LOOPBACK]
        environment = {**os.environ, **_QUICK, **environment}
        with (self._folder / "dask.log").open("a") as log:
            self._started.append(
                subprocess.Popen(command, cwd=self._folder, env=environment, stdout=log, stderr=log)
            )
        return self._started[-1]

    def _kill_all(self) -> None:
        for process in self._started:
            process.kill()
            process.wait()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
