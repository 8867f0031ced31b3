"""The public names."""

from motes._assign import Assignment, Status, assign
from motes._hough import HoughPeaks, hough_peaks
from motes._mean_shift import Clusters, estimate_bandwidth, mean_shift
from motes._motes import DeviceError, Infeasible, InvalidArgument, OutOfMemory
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
from motes._sum import sum

__all__ = [
    "Assignment",
    "Clusters",
    "DeviceError",
    "HoughPeaks",
    "Infeasible",
    "InvalidArgument",
    "Nearest",
    "NeighborList",
    "Neighbors",
    "OutOfMemory",
    "Status",
    "assign",
    "count_neighbors",
    "devices",
    "estimate_bandwidth",
    "get_threads",
    "hough_peaks",
    "instruction_set",
    "mean_shift",
    "nearest",
    "neighbor_blocks",
    "neighbors",
    "progress",
    "release_cached_memory",
    "set_threads",
    "sum",
    "why_no_gpu",
]
