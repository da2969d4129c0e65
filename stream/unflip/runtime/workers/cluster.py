"""A Dask cluster whose workers are fit for the job."""

import logging
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata
from itertools import cycle
from typing import Any

from unflip.runtime.workers.share import ShareResult, WorkerShare, file_sizes, learn_share
from unflip_records.errors import InputError, RunError

log = logging.getLogger("unflip")

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 60  # that a cluster may have no worker
_SILENT = logging.CRITICAL + 1
_SCHEMES = ("tcp", "tls", "ws", "wss")
_CLIENT_CONFIG = {
    "distributed.admin.large-graph-warning-threshold": "1TB",  # each task carries the model
    "distributed.comm.timeouts.connect": _CONNECT_SECONDS,
}
_LOCAL_CONFIG = {
    # These sample a worker many times a second, and take the GIL from its task each time.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "1s",
    # Dask's 64 KiB makes malloc give each block's arrays back, and fault them in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}
_LOCAL_PRELOAD = """
import atexit, gc, signal
gc.set_threshold(100_000)  # as in the command: importing Numba makes no garbage
atexit.register(gc.freeze)  # spares a last, slow collection
signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the driver, which stops its workers
"""


class Cluster:
    """Runs shares on Dask workers. Any failure comes out as an InputError or a RunError."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._checked: set[str] = set()
        self._empty_since: float | None = None

    def threads(self, paths: list[str]) -> list[str]:
        """A worker's address for each task that can run at once. New workers are checked first."""
        with self._explained():
            counts = self._client.nthreads()
            if new := sorted(counts.keys() - self._checked):
                self._check_versions(new)
                self._check_files(new, paths)
        self._checked = set(counts)
        self._note_emptiness(is_empty=not counts)
        return [address for address in sorted(counts) for _ in range(counts[address])]

    def start(self, shares: Sequence[WorkerShare], threads: list[str]) -> Future[list[ShareResult]]:
        """Each share has a thread of its own, or another if that one's worker dies."""
        import asyncio

        async def gathered() -> list[ShareResult]:
            tasks = [
                self._client.submit(
                    learn_share, share, pure=False, workers=[address], allow_other_workers=True
                )
                for share, address in zip(shares, cycle(threads))
            ]
            try:
                return list(await asyncio.gather(*tasks))
            finally:
                for task in tasks:
                    task.release()

        return asyncio.run_coroutine_threadsafe(gathered(), self._client.loop.asyncio_loop)

    def results(self, finished: Future[list[ShareResult]]) -> list[ShareResult]:
        with self._explained():
            return finished.result()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            if self._client.status != "running":
                raise ConnectionError
            yield
        except (InputError, RunError):
            raise
        except Exception as error:
            if self._client.status != "running" or isinstance(error, CancelledError):
                cause = "the connection to the Dask scheduler was lost"
            elif isinstance(error, KilledWorker):
                cause = "workers keep dying on one task. If they lack memory, lower --round-events"
            else:
                cause = f"the Dask cluster failed: {error!r}"
            raise RunError(f"{cause}. A run resumes from its last checkpoint.") from error

    def _note_emptiness(self, *, is_empty: bool) -> None:
        if not is_empty:
            self._empty_since = None
        elif self._empty_since is None:
            self._empty_since = time.monotonic()
            log.warning("The Dask cluster has no worker. Waiting %d s for one.", _WORKER_SECONDS)
        elif time.monotonic() - self._empty_since > _WORKER_SECONDS:
            raise RunError(f"no worker joined the Dask cluster in {_WORKER_SECONDS} s.")

    def _answers(self, addresses: list[str], *call: Any) -> dict[str, Any]:
        """What a call returns or raises on each of these workers that is still there."""
        answers = self._client.run(*call, workers=addresses, on_error="return")
        return {key: found for key, found in answers.items() if not isinstance(found, OSError)}

    def _check_versions(self, addresses: list[str]) -> None:
        version = metadata.version("unflip")
        for address, theirs in self._answers(addresses, metadata.version, "unflip").items():
            if theirs != version:
                has = f"unflip {theirs}" if isinstance(theirs, str) else "no unflip"
                raise InputError(
                    f"the worker at {address} has {has}. Install unflip {version} there, as here."
                )

    def _check_files(self, addresses: list[str], paths: list[str]) -> None:
        ours = file_sizes(paths)
        for address, sizes in self._answers(addresses, file_sizes, paths).items():
            if isinstance(sizes, Exception):
                raise InputError(f"the worker at {address} cannot run unflip: {sizes!r}.")
            for path, size, own in zip(paths, sizes, ours, strict=True):
                if size is None or size < (own or 0):
                    raise InputError(
                        f"the worker at {address} cannot see {'all of ' * (size is not None)}"
                        f"{path}. Put the file on storage that all workers mount at the same path."
                    )


@contextmanager
def connected(workers: int | None, scheduler: str | None) -> Iterator[Cluster]:
    """The cluster at `scheduler`, or a new local one."""
    try:
        import dask.config
        import distributed
    except ImportError:
        raise InputError(
            "--workers and --scheduler need Dask: in unflip's folder, pip install '.[dask]'."
        ) from None
    with dask.config.set(_CLIENT_CONFIG), warnings.catch_warnings(), ExitStack() as stack:
        warnings.simplefilter("ignore", distributed.versions.VersionMismatchWarning)
        for name in "distributed", "distributed.client":  # their tracebacks become one line here
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(_SILENT)
        if scheduler is None:
            stack.enter_context(dask.config.set(_LOCAL_CONFIG))
            scheduler = stack.enter_context(_local_cluster(workers)).scheduler_address
        client = _client_of(scheduler)
        stack.callback(_close, client)
        yield Cluster(client)


def _local_cluster(workers: int | None) -> Any:
    """Without a host, Dask would find its address by a route to a public one."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # or it takes port 8787
        silence_logs=_SILENT,
        memory_limit=None,
        preload=[_LOCAL_PRELOAD],
    )


def _client_of(scheduler: str) -> Any:
    from distributed import Client

    scheme, _, place = scheduler.rpartition("://")
    port = place.rpartition(":")[2]
    if (scheme or "tcp") not in _SCHEMES or not (port.isdecimal() and int(port) < 65536):
        raise InputError(f"--scheduler {scheduler}: give an address such as tcp://HOST:8786.")
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"--scheduler {scheduler}: no Dask scheduler answers there ({error})."
        ) from error


def _close(client: Any) -> None:
    with suppress(OSError):  # the scheduler has gone
        client.close(timeout=1)
