"""Makes a neighbour list's vectors and distances differentiable in PyTorch, to any order."""

import sys
from typing import Any


def needs_gradients(points: object, *others: object) -> bool:
    torch = sys.modules.get("torch")
    return (
        torch is not None
        and isinstance(points, torch.Tensor)
        and torch.is_grad_enabled()
        and any(getattr(x, "requires_grad", False) for x in (points, *others))
    )


def attach_gradients(found: Any, points: Any, queries: Any, cell: Any, offsets: Any) -> None:
    """Rebuilds the vectors from PyTorch operations. The values keep their native bits."""
    torch = sys.modules["torch"]
    dtype = (found.distances if found.vectors is None else found.vectors).dtype

    def beside_points(x: object, dtype: object = dtype) -> Any:
        return torch.as_tensor(x, dtype=dtype, device=points.device)

    i, j = found.pairs()
    targets, origins = beside_points(points), beside_points(points if queries is None else queries)
    if len(targets) == 0 or len(origins) == 0:  # any entries are padding
        targets = origins = torch.cat([targets, origins]).sum(0, keepdim=True)
    vectors = targets[j] - origins[i]
    if cell is not None:
        cell, shifts = beside_points(cell), found.shifts.to(dtype)
        if cell.ndim == 1:
            vectors = vectors + shifts * cell
        else:
            if cell.ndim == 3:
                bounds = beside_points([0, 0] if offsets is None else offsets, torch.int64)
                cell = cell[torch.bucketize(j, bounds[1:-1].contiguous(), right=True)]
            # Not as a matrix product, which may use TF32.
            vectors = vectors + (shifts.unsqueeze(-1) * cell).sum(-2)

    is_pair = (j >= 0).unsqueeze(-1)
    if found.vectors is not None:
        found.vectors = found.vectors + torch.where(is_pair, vectors - vectors.detach(), 0)
    if found.distances is not None:
        # A length has no derivative at zero, where it is taken as 0.
        apart = is_pair & (found.distances > 0).unsqueeze(-1)
        lengths = torch.linalg.vector_norm(torch.where(apart, vectors, 1), dim=-1)
        found.distances = found.distances + (lengths - lengths.detach())
