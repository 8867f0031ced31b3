"""What a row of the benchmark is, and how its contestants are timed."""

import math
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import motes
import threadpoolctl

from benchmarks.workloads import Array


class Unavailable(Exception):
    """A row or a peer cannot run here. The message says why."""


@dataclass
class Timing:
    seconds: float
    answer: Any = None
    """What contestants must agree on, or None if this one has nothing to compare."""
    note: str = ""


Contestant = Callable[[], Timing]


@dataclass
class Contest:
    ours: Contestant
    peers: Mapping[str, Contestant] = field(default_factory=dict)
    tolerance: float = 0.0
    isolate_peers: bool = True
    """Run each peer in a child process, under the time limit. CUDA does not survive that."""


@dataclass
class Row:
    name: str
    prepare: Callable[[int], Contest]
    """Makes the input from a seed."""
    ratio: float | None = None
    """The target: how many times faster than the fastest peer."""
    seconds: float | None = None
    extra_seconds: float | None = None
    """Or: how much longer than the fastest peer."""


def timed(
    work: Callable[[], Any], answer: Callable[[Any], Any] | None = None, threads: int = 1
) -> Timing:
    """The median of runs that fill about half a second. A slower call is run once."""
    with threadpoolctl.threadpool_limits(threads):
        motes.set_threads(threads)
        seconds: list[float] = []
        found = None
        while len(seconds) < 4 or (sum(seconds[1:]) < 0.5 and len(seconds) < 2000):
            start = time.perf_counter()
            result = work()
            seconds.append(time.perf_counter() - start)
            if len(seconds) == 1 and answer is not None:
                found = answer(result)
            del result
            if min(seconds) > 1.5:
                break
    return Timing(statistics.median(seconds[1:] or seconds), found)


def torch_on_gpu() -> Any:
    if why := motes.why_no_gpu():
        raise Unavailable(why)
    import torch

    return torch


def timed_on_gpu(work: Callable[[], Any], answer: Callable[[Any], Any] | None = None) -> Timing:
    synchronize = torch_on_gpu().cuda.current_stream().synchronize
    work()  # loads the kernels
    return timed(lambda: (work(), synchronize())[0], answer)


def many_threads(wanted: int = 16) -> int:
    if len(os.sched_getaffinity(0)) < wanted:
        raise Unavailable(f"needs {wanted} cores")
    return wanted


def timed_natively(work: str, device: str, values: Array, *numbers: float) -> dict[str, Timing]:
    """Runs motes_bench, which MOTES_BENCH names."""
    if device != "cpu" and (why := motes.why_no_gpu()):
        raise Unavailable(why)
    with tempfile.NamedTemporaryFile() as file:
        values.tofile(file)
        file.flush()
        program = os.environ.get("MOTES_BENCH", "build/dev/bin/motes_bench")
        command = [program, work, device, values.dtype.name, file.name, *map(str, numbers)]
        lines = subprocess.run(
            command, check=True, stdout=subprocess.PIPE, text=True
        ).stdout.splitlines()
    return {
        name: Timing(float(seconds), None if math.isnan(float(answer)) else float(answer))
        for name, seconds, answer in map(str.split, lines)
    }


def native_contest(timings: dict[str, Timing]) -> Contest:
    contestants = {name: (lambda timing=timing: timing) for name, timing in timings.items()}
    return Contest(contestants.pop("motes"), contestants, isolate_peers=False)


def data_file(name: str) -> Path:
    if "MOTES_DATA" not in os.environ:
        raise Unavailable("MOTES_DATA is not set")
    return Path(os.environ["MOTES_DATA"], name)


def use_peer_folder(name: str) -> None:
    """Some peers install modules of the same name, so each has its own folder in MOTES_PEERS."""
    folder = Path(os.environ.get("MOTES_PEERS", "build/peers"), name)
    if not folder.is_dir():
        raise Unavailable(f"{folder} is missing")
    sys.path.insert(0, str(folder))


def in_child(peer: Contestant, limit: float) -> Timing | None:
    """None if the peer takes longer than `limit`."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run() -> None:
        try:
            sender.send(peer())
        except Exception as error:
            sender.send(Unavailable(f"{type(error).__name__}: {error}"))

    child = context.Process(target=run)
    child.start()
    sender.close()
    try:
        outcome = receiver.recv() if receiver.poll(limit) else None
    except EOFError:
        outcome = Unavailable("crashed")
    finally:
        child.kill()
        child.join()
    if isinstance(outcome, Unavailable):
        raise outcome
    return outcome
