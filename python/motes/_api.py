"""The public names."""

from motes._assign import Assignment, Status, assign
from motes._detector import Detector, Layer
from motes._hough import HoughPeaks, hough_peaks
from motes._link import CrowdingWarning, Linker, Links, LinkSources, link
from motes._mean_shift import Clusters, estimate_bandwidth, mean_shift
from motes._motes import DeviceError, Infeasible, InvalidArgument, OutOfMemory, Overflow
from motes._neighbors import (
    Nearest,
    NeighborList,
    Neighbors,
    count_neighbors,
    nearest,
    neighbor_blocks,
    neighbors,
)
from motes._runtime import (
    devices,
    get_threads,
    instruction_set,
    progress,
    release_cached_memory,
    set_threads,
    why_no_gpu,
)
from motes._sum import Accumulator, sum
from motes._track_truth import Event, Particles, Rates, Scores, score_tracks, simulate_event
from motes._tracks import Tracks, find_tracks

__all__ = [
    "Accumulator",
    "Assignment",
    "Clusters",
    "CrowdingWarning",
    "Detector",
    "DeviceError",
    "Event",
    "HoughPeaks",
    "Infeasible",
    "InvalidArgument",
    "Layer",
    "LinkSources",
    "Linker",
    "Links",
    "Nearest",
    "NeighborList",
    "Neighbors",
    "OutOfMemory",
    "Overflow",
    "Particles",
    "Rates",
    "Scores",
    "Status",
    "Tracks",
    "assign",
    "count_neighbors",
    "devices",
    "estimate_bandwidth",
    "find_tracks",
    "get_threads",
    "hough_peaks",
    "instruction_set",
    "link",
    "mean_shift",
    "nearest",
    "neighbor_blocks",
    "neighbors",
    "progress",
    "release_cached_memory",
    "score_tracks",
    "set_threads",
    "simulate_event",
    "sum",
    "why_no_gpu",
]
