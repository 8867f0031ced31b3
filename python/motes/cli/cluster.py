"""Runs a function on many files: here, or on a Dask cluster."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from motes.cli.job import set_threads
from motes.cli.options import count
from motes.files.errors import InputError, require_extra
from motes.files.source import STANDARD_STREAM

Result = TypeVar("Result")

_CONNECT_SECONDS = 10


def add_cluster_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("many files").add_mutually_exclusive_group()
    group.add_argument("--workers", type=count, metavar="N", help="start N local Dask workers")
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="use a Dask cluster that sees the same files"
    )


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
    from distributed import Client, LocalCluster, as_completed

    if STANDARD_STREAM in paths:
        raise InputError("the workers of a cluster cannot read standard input")
    # They would log each error that is reported here anyway.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        cluster = arguments.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=arguments.workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
        )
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
