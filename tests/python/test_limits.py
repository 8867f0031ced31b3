"""Input just past each size limit is refused before it takes memory."""

import motes
import numpy as np
import pytest
from memory_cap import spare_only

POINTS = 2 * 10**9 + 1
COLUMNS = 2**20 + 1
FEW = np.ones((2, 3), np.float32)


def peaks(hits, **options):
    return motes.hough_peaks(hits, **{"rho_range": (1, 9), "rho_bins": 8, "phi_bins": 8} | options)


# A call, the shape that it gets, and the number that its message must name.
TOO_LARGE = {
    "neighbors": (lambda x: motes.neighbors(x, 1), (POINTS, 1), 2 * 10**9),
    "queries": (lambda x: motes.neighbors(FEW[:, :1], 1, queries=x), (POINTS, 1), 2 * 10**9),
    "nearest": (lambda x: motes.nearest(x, 1), (POINTS, 1), 2 * 10**9),
    "mean_shift": (lambda x: motes.mean_shift(x, 1), (POINTS, 1), 2 * 10**9),
    "estimate_bandwidth": (motes.estimate_bandwidth, (POINTS, 1), 2 * 10**9),
    "hough_peaks": (peaks, (POINTS, 3), 2 * 10**9),
    "find_tracks": (motes.find_tracks, (POINTS, 3), 2 * 10**9),
    "Linker": (lambda x: motes.Linker(1).step(x), (POINTS, 1), 2 * 10**9),
    "rows": (motes.assign, (10**9 + 1, 1), 10**9),
    "columns": (motes.assign, (1, 10**9 + 1), 10**9),
    "dimensions": (lambda x: motes.neighbors(x, 1), (2, COLUMNS), 2**20),
    "linked dimensions": (lambda x: motes.link(x, [0, 1], 1), (2, COLUMNS), 2**20),
    "rho_bins": (lambda x: peaks(x, rho_bins=65_537), (2, 3), 65_536),
    "phi_bins": (lambda x: peaks(x, phi_bins=65_537), (2, 3), 65_536),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_size_past_the_limit_is_refused(tmp_path, name):
    call, shape, limit = TOO_LARGE[name]
    zeros = np.memmap(tmp_path / "hole", np.float32, "w+", shape=shape)  # takes no disk
    with spare_only(200 << 20), pytest.raises(ValueError, match=str(limit)):
        call(zeros)
