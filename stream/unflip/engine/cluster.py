"""A Dask cluster whose workers are fit for the job."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import metadata
from typing import Any

from unflip.engine.worker import file_sizes
from unflip_connectors.opening import SourceSpec
from unflip_records.errors import InputError

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


@contextmanager
def connected(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """A client of the cluster at `scheduler`, or of a new local one."""
    try:
        import distributed
    except ImportError:
        raise InputError(
            "--workers and --scheduler need Dask: install unflip with its 'dask' extra."
        ) from None
    with ExitStack() as stack:
        cluster: Any = scheduler
        if scheduler is None:
            cluster = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                silence_logs=logging.CRITICAL,
                memory_limit=None,
            )
            stack.enter_context(cluster)
        try:
            client = stack.enter_context(
                distributed.Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"--scheduler {scheduler}: no Dask scheduler answers there ({error})."
            ) from error
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"--scheduler {scheduler}: no worker joined in {_WORKER_SECONDS} s."
            ) from error
        yield client


def check_workers(client: Any, source: SourceSpec, addresses: list[str]) -> None:
    """Each of these workers must have this version of unflip, and see the same files."""
    version = metadata.version("unflip")
    found = client.run(metadata.version, "unflip", workers=addresses, on_error="return")
    for address, theirs in found.items():
        if theirs != version and not isinstance(theirs, OSError):  # or it has just left
            has = f"unflip {theirs}" if isinstance(theirs, str) else "no unflip"
            raise InputError(
                f"the worker at {address} has {has}. Install unflip {version} there, as here."
            )
    paths = [] if source.is_topic else list(source.addresses)
    ours = file_sizes(paths)
    for address, sizes in client.run(
        file_sizes, paths, workers=addresses, on_error="ignore"
    ).items():
        for path, size, own in zip(paths, sizes, ours, strict=True):
            if size is None or size < (own or 0):
                raise InputError(
                    f"the worker at {address} cannot see {path}. "
                    "Put the file on storage that all workers mount at the same path."
                )
