"""Matches tracks with detections, leaving both unmatched where they are too far apart."""

import motes
import numpy as np

predicted = np.array([[0.0, 0.0], [10.0, 0.0], [50.0, 50.0]])
detected = np.array([[10.5, 0.5], [0.5, -0.5], [90.0, 10.0]])
gate = 3.0

squared_distances = ((predicted[:, None] - detected) ** 2).sum(-1)
found = motes.assign(squared_distances, cost_limit=gate**2)

print("detection of each track:", found.col_of_row.tolist())
print("detections that start tracks:", np.flatnonzero(found.row_of_col < 0).tolist())
