"""Optimal linear assignment."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

from motes import _motes
from motes._arrays import Argument, Caller
from motes._libraries import Array

_Goal: TypeAlias = tuple[bool, bool, float | None, bool]


class Status(IntEnum):
    """The values in `Assignment.status`."""

    OPTIMAL = 0
    INFEASIBLE = 1
    INVALID = 2

    def __array_ufunc__(self, ufunc: object, method: str, *inputs: object, **options: Any) -> Any:
        """Lets CuPy, which takes only plain integers, compare its arrays with a status."""
        plain = [int(value) if isinstance(value, Status) else value for value in inputs]
        return getattr(ufunc, method)(*plain, **options)


@dataclass(slots=True, repr=False, eq=False)
class Assignment:
    """What `assign` found. For a batch, every field has a leading axis of items."""

    col_of_row: Array
    """(n,), int64, with -1 for unmatched."""
    row_of_col: Array
    status: Array
    """int8, one of `Status`."""
    total: Array
    """The sum of the matched costs: int64 for integers, and otherwise correctly rounded float64."""
    row_duals: Array | None
    """With `col_duals`, the proof: u[i] + v[j] <= cost[i, j], with equality on matches."""
    col_duals: Array | None

    def __repr__(self) -> str:
        *items, rows = self.col_of_row.shape
        shape = f"{rows:,} × {self.row_of_col.shape[-1]:,}"
        if items:
            return f"Assignment({items[0]:,} items of up to {shape})"
        return f"Assignment({shape}, total={self.total.item()})"


def assign(
    cost: object,
    *,
    maximize: bool = False,
    partial: bool = False,
    cost_limit: float | None = None,
    sizes: object = None,
    check: bool = True,
    device: object = None,
) -> Assignment:
    """Matches rows with columns at the least total cost.

    Every row is matched, or every column if there are fewer. A pair that costs inf (or -inf when
    maximising), or that a sparse matrix does not store, is forbidden.

    Args:
        cost: (n, m); (items, n, m); a list of arrays; or a sparse matrix of SciPy, CuPy or PyTorch.
        maximize: Find the greatest total instead.
        partial: Make as many matches as the forbidden pairs allow. Gives no duals.
        cost_limit: Optimise the sum of (cost - cost_limit), so that anything may stay unmatched.
        sizes: (items, 2), the rows and columns in use in each item of a 3-D `cost`.
        check: If False, a bad or infeasible item only says so in `.status`. A dense call on a GPU
            then does not wait, and can be captured in a CUDA graph.
        device: Where to compute. By default, where `cost` lives.

    Raises:
        Infeasible: If the forbidden pairs leave no full matching.

    >>> motes.assign([[4, 1], [2, 8]])
    Assignment(2 × 2, total=3)
    """
    goal = (
        bool(maximize),
        bool(partial),
        None if cost_limit is None else float(cost_limit),
        bool(check),
    )
    first = cost[:1] if isinstance(cost, list | tuple) else None
    if first is not None and len(first) == 0 and sizes is None:
        cost = np.zeros((0, 0, 0))
    # With sizes, nested lists are one 3-D array.
    is_list = any(
        getattr(item, "ndim", 0) == 2 or (sizes is None and np.ndim(item) == 2)
        for item in first or ()
    )
    is_sparse = hasattr(cost, "tocsr") or "sparse" in str(getattr(cost, "layout", ""))
    if sizes is not None and (is_list or is_sparse):
        raise _motes.InvalidArgument("sizes goes only with a 3-D array of costs")
    if is_list:
        caller, found = _assign_list(cost, goal, device)  # type: ignore[arg-type]
    elif is_sparse:
        caller, found = _assign_sparse(cost, goal, device)
    else:
        caller, found = _assign_dense(Argument("cost", cost), sizes, goal, device)
    fields = [*caller.receive_all(found[:3]), *map(caller.receive_wide, found[3:])]
    return Assignment(*fields)


def _assign_dense(
    cost: Argument, sizes: object, goal: _Goal, device: object
) -> tuple[Caller, tuple[Array, ...]]:
    if len(cost.array.shape) not in (2, 3):
        raise _motes.InvalidArgument(
            f"cost must be 2-D, or 3-D for a batch, but its shape is {tuple(cost.array.shape)}"
        )
    is_contiguous = cost.library.is_contiguous
    transposed = not is_contiguous(cost.array) and is_contiguous(cost.array.swapaxes(-1, -2))
    if transposed:
        cost.array = cost.array.swapaxes(-1, -2)
    caller = Caller(cost, device)
    lent = caller.lend(cost, cost.cost_type)
    return caller, _motes.assign_dense(
        lent, transposed, caller.lend_indices("sizes", sizes), goal, caller.setting
    )


def _assign_list(
    costs: Sequence[object], goal: _Goal, device: object
) -> tuple[Caller, tuple[Array, ...]]:
    items = [Argument(f"cost item {index}", cost) for index, cost in enumerate(costs)]
    types = {item.cost_type for item in items}
    dtype = min(types) if len(types) == 1 else "int64" if types == {"int32", "int64"} else "float64"
    caller = Caller(items[0], device)
    return caller, _motes.assign_list(
        [caller.lend(item, dtype) for item in items], goal, caller.setting
    )


def _stored_entries(cost: Any) -> tuple[object, object, object, object]:
    """Row offsets or rows, then columns and values. Repeats add up, as in their library."""
    if hasattr(cost, "tocsr"):
        matrix = cost.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix.indptr, None, matrix.indices, matrix.data
    if str(cost.layout) == "torch.sparse_csr":
        return cost.crow_indices(), None, cost.col_indices(), cost.values()
    matrix = cost.detach().to_sparse_coo().coalesce()
    return None, matrix.indices()[0], matrix.indices()[1], matrix.values()


def _assign_sparse(cost: Any, goal: _Goal, device: object) -> tuple[Caller, tuple[Array, ...]]:
    if len(cost.shape) != 2:
        raise _motes.InvalidArgument(
            f"a sparse cost must be 2-D, but its shape is {tuple(cost.shape)}"
        )
    offsets, rows, columns, stored = _stored_entries(cost)
    values = Argument("cost", stored)
    caller = Caller(values, device)
    return caller, _motes.assign_sparse(
        tuple(cost.shape),
        caller.lend_indices("cost's row offsets", offsets),
        None if rows is None else caller.lend(Argument("cost's rows", rows), "int32"),
        caller.lend(Argument("cost's columns", columns), "int32"),
        caller.lend(values, values.cost_type),
        goal,
        caller.setting,
    )
