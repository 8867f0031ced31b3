"""Runs a function on many files: here, or on a Dask cluster."""

import logging
import multiprocessing.resource_tracker
import os
import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from motes.cli.job import set_threads
from motes.cli.options import count
from motes.files.errors import InputError, require_extra
from motes.files.source import STANDARD_STREAM

Result = TypeVar("Result")

_CONNECT_SECONDS = 10
LOCAL_CLUSTER: dict[str, Any] = {
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}


def add_cluster_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("many files").add_mutually_exclusive_group()
    group.add_argument("--workers", type=count, metavar="N", help="start N local Dask workers")
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="use a Dask cluster that sees the same files"
    )


def _start_cluster(workers: int, stack: ExitStack) -> Any:
    """A local cluster that ends with `stack`, and that leaves Ctrl-C to this thread."""
    from distributed import LocalCluster

    def start() -> Any:
        multiprocessing.resource_tracker.ensure_running()  # which would unblock the signal later
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # the workers inherit this
        cluster = LocalCluster(n_workers=workers, **LOCAL_CLUSTER)
        stack.enter_context(cluster)
        stack.callback(_kill_workers, cluster)
        return cluster

    # Dask cannot close a cluster that was interrupted while it started.
    with ThreadPoolExecutor(1) as starter:
        return starter.submit(start).result()


def _kill_workers(cluster: Any) -> None:
    """Closing alone would wait seconds for the tasks that are running."""
    for nanny in cluster.workers.values():
        nanny.close_gracefully()  # so that it starts no other
        if nanny.is_alive():
            os.kill(nanny.pid, signal.SIGKILL)


def map_files(
    work: Callable[[str], Result],
    paths: Sequence[str],
    arguments: Namespace,
    report: Callable[[float], None],
) -> list[Result]:
    if not arguments.workers and not arguments.scheduler:
        results = []
        for path in paths:
            results.append(work(path))
            report(len(results) / len(paths))
        return results

    require_extra("distributed", "dask", "a cluster")
    from distributed import Client, as_completed

    if STANDARD_STREAM in paths:
        raise InputError("the workers of a cluster cannot read standard input")
    # They would log each error that is reported here anyway.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        cluster = arguments.scheduler or _start_cluster(arguments.workers, stack)
        try:
            client = stack.enter_context(Client(cluster, timeout=_CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the scheduler at {cluster}: {error}") from None
        if arguments.workers:
            client.run(set_threads, arguments.threads or 1)
        futures = client.map(work, [str(Path(path).absolute()) for path in paths], pure=False)
        for done, future in enumerate(as_completed(futures), 1):
            if future.status == "error":
                future.result()
            report(done / len(paths))
        return list(client.gather(futures))
