"""A DETR-style matcher that never leaves the GPU, or waits for it."""

import motes
import torch


def match(
    logits: torch.Tensor,
    boxes: torch.Tensor,
    labels: torch.Tensor,
    target_boxes: torch.Tensor,
    target_counts: torch.Tensor,
) -> torch.Tensor:
    """The prediction for each target, as (images, targets), with -1 for padding.

    `logits` and `boxes` are (images, predictions, ...), and the targets are padded likewise.
    """
    predictions = logits.shape[1]
    scores = logits.softmax(-1).gather(2, labels[:, None, :].expand(-1, predictions, -1))
    cost = 5 * torch.cdist(boxes, target_boxes, p=1) - scores
    sizes = torch.stack([torch.full_like(target_counts, predictions), target_counts], dim=1)
    found: torch.Tensor = motes.assign(cost, sizes=sizes, check=False).row_of_col
    return found


if __name__ == "__main__":
    torch.set_default_device(motes.devices()[-1])
    torch.manual_seed(0)
    boxes = torch.rand(2, 900, 4)
    targets = boxes[:, [7, 300, 899]] + 0.001
    print(
        match(
            torch.zeros(2, 900, 80),
            boxes,
            torch.zeros(2, 3, dtype=torch.int64),
            targets,
            torch.tensor([3, 2]),
        ).tolist()
    )
