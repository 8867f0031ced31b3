"""Segments a picture by colour and position.

python segment_image.py PICTURE SEGMENTED.png
"""

import sys

import motes
import numpy as np
from PIL import Image

COLOUR_BANDWIDTH = 32  # of 255
SPACE_BANDWIDTH = 0.1  # of the longer side

picture = Image.open(sys.argv[1]).convert("RGB")
colours = np.asarray(picture).reshape(-1, 3) / COLOUR_BANDWIDTH
places = np.indices((picture.height, picture.width)).reshape(2, -1).T / (
    SPACE_BANDWIDTH * max(picture.size)
)

found = motes.mean_shift(
    np.hstack([colours, places]), 1.0, seeds="bins", device=motes.devices()[-1]
)

painted = (found.centers[found.labels, :3] * COLOUR_BANDWIDTH).round().astype(np.uint8)
Image.fromarray(painted.reshape(picture.height, picture.width, 3)).save(sys.argv[2])
print(f"{len(found.centers)} segments")
