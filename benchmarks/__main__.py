"""Runs the chosen rows, and prints each one's time, ratio and target."""

import argparse
import sys
import warnings
from fnmatch import fnmatch

import motes
import numpy as np

from benchmarks import assign, hough, link, mean_shift, nearest, neighbors, sums, tracks, workers
from benchmarks.harness import Contest, Row, Timing, Unavailable, in_child


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def show(*cells: str) -> None:
    print("{:44} {:>9} {:>8}  {:30} {:16} {}".format(*cells).rstrip(), flush=True)


def race(contest: Contest, ours: Timing, limit: float) -> tuple[str, Timing | None, list[str]]:
    """The fastest peer, and remarks. A peer is stopped once it can no longer be the fastest."""
    best: tuple[str, Timing | None] = ("", None)
    remarks = []
    for name, peer in contest.peers.items():
        allowed = (
            limit
            if best[1] is None or best[1].note
            else min(limit, 4 * min(best[1].seconds, 1.5) + best[1].seconds + 3)
        )
        try:
            timing = in_child(peer, allowed) if contest.isolate_peers else peer()
        except (Unavailable, ImportError) as why:
            remarks.append(f"{name}: {str(why)[:60]}")
            continue
        timing = timing or Timing(allowed, note="at least")
        compared = timing.answer is not None and ours.answer is not None
        if compared and not (
            np.shape(timing.answer) == np.shape(ours.answer)
            and np.allclose(timing.answer, ours.answer, rtol=contest.tolerance, atol=0)
        ):
            remarks.append(f"DISAGREES with {name}")
        if best[1] is None or timing.seconds < best[1].seconds:
            best = (name, timing)
    return *best, remarks


def run(row: Row, seed: int, limit: float) -> bool:
    """Prints the row. Returns whether the answers agree."""
    try:
        contest = row.prepare(seed)
        ours = contest.ours()
    except (Unavailable, ImportError) as why:
        print(f"{row.name:44} skipped: {why}", flush=True)
        return True
    name, peer, remarks = (
        race(contest, ours, limit) if limit > 0 or not contest.isolate_peers else ("", None, [])
    )
    ratio = peer.seconds / ours.seconds if peer else None
    targets = []
    if row.ratio is not None:
        targets.append(
            f"{round(row.ratio, 2):g}×"
            + ("" if ratio is None else " met" if ratio >= row.ratio else " MISSED")
        )
    if row.seconds is not None:
        targets.append(
            duration(row.seconds) + (" met" if ours.seconds <= row.seconds else " MISSED")
        )
    if row.extra_seconds is not None and peer is not None:
        is_met = ours.seconds <= peer.seconds + row.extra_seconds
        targets.append(f"+{duration(row.extra_seconds)}" + (" met" if is_met else " MISSED"))
    against = f"{name} {duration(peer.seconds)} {peer.note}" if peer else ""
    times = f"{float(f'{ratio:.3g}'):g}×" if ratio else ""
    notes = "; ".join(filter(None, [ours.note, *remarks]))
    show(row.name, duration(ours.seconds), times, against, ", ".join(targets), notes)
    return not any(remark.startswith("DISAGREES") for remark in remarks)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "rows", nargs="*", default=["*"], help="an engine, a row, or a pattern such as '*/gpu/*'"
    )
    parser.add_argument("--list", action="store_true", help="only name the rows")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--limit", type=float, default=60, help="seconds for each CPU peer; 0 runs none"
    )
    options = parser.parse_args()

    every_row = [
        row
        for engine in (assign, neighbors, nearest, mean_shift, hough, tracks, link, sums, workers)
        for row in engine.rows()
    ]
    rows = [
        row
        for row in every_row
        if any(fnmatch(row.name, p) or fnmatch(row.name, f"{p}/*") for p in options.rows)
    ]
    if not rows:
        parser.error("no row matches; see --list")
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return 0
    warnings.filterwarnings("ignore", message=".*use of fork.*")
    show(f"row ({motes.instruction_set()})", "motes", "ratio", "fastest peer", "target", "")
    agreements = [run(row, options.seed, options.limit) for row in rows]
    return 0 if all(agreements) else 1


if __name__ == "__main__":  # worker processes import this too
    sys.exit(main())
