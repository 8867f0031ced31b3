"""The engines on Dask collections, lazily. Each gives what one machine would, for any chunks.

Results hold Dask arrays. `compute()` on a result fills them all at once.
"""

from importlib.util import find_spec

if find_spec("dask") is None:
    raise ImportError("motes.dask needs dask: pip install 'motes[dask]'", name="dask")

from motes.dask._batches import assign, find_tracks
from motes.dask._mean_shift import mean_shift
from motes.dask._neighbors import count_neighbors, neighbors
from motes.dask._sum import sum

__all__ = ["assign", "count_neighbors", "find_tracks", "mean_shift", "neighbors", "sum"]
