"""A drop-in for `scipy.optimize.linear_sum_assignment`."""

from typing import Any

import numpy as np
from numpy import arange, asarray, empty  # a tiny call would notice looking these up
from numpy.typing import NDArray

from motes._motes import assign_columns

__all__ = ["linear_sum_assignment"]

_ON_THE_CPU = (None, 0, None, None)
_IS_FLOAT = {np.dtype(name): name[0] == "f" for name in ("float64", "float32", "int32", "int64")}
_INFEASIBLE = 1
_INT64 = np.dtype(np.int64)
_FEW = 64
_ROW_NUMBERS = [arange(rows) for rows in range(_FEW + 1)]  # copying one takes half as long


def linear_sum_assignment(
    cost_matrix: Any, maximize: bool = False
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The matched rows, in order, and their columns.

    It may choose differently from SciPy among equally good matchings, and solves large integers
    exactly where SciPy rounds them.

    >>> motes.scipy.linear_sum_assignment([[4, 1], [2, 8]])
    (array([0, 1]), array([1, 0]))
    """
    cost = asarray(cost_matrix)
    if cost.ndim != 2:
        raise ValueError(f"expected a matrix (2-D array), got a {cost.ndim} array")
    is_float = _IS_FLOAT.get(cost.dtype)
    if is_float is None:
        cost, is_float = _as_float64(cost_matrix), True
    flags = cost.flags
    rows, columns = cost.shape
    matched = empty(rows, _INT64)
    if flags.c_contiguous and flags.aligned:
        status = assign_columns(cost, is_float, False, bool(maximize), matched, _ON_THE_CPU)
    else:
        status = assign_columns(
            np.require(cost.T, requirements=["C", "A"]),
            is_float,
            True,
            bool(maximize),
            matched,
            _ON_THE_CPU,
        )

    if status:
        if not is_float:  # too wide a range to be exact, which SciPy rounds
            return linear_sum_assignment(_as_float64(cost), maximize)
        raise ValueError(
            "cost matrix is infeasible"
            if status == _INFEASIBLE
            else "matrix contains invalid numeric entries"
        )
    if rows <= columns:
        return _ROW_NUMBERS[rows].copy() if rows <= _FEW else arange(rows), matched
    used = np.flatnonzero(matched >= 0)
    return used, matched[used]


def _as_float64(cost: Any) -> NDArray[np.float64]:
    if isinstance(cost, np.ndarray):
        return np.asarray(cost).astype(np.float64, casting="safe")
    return np.asarray(cost, np.float64)
