"""Give each of two photographs the colours of the other, by optimal transport of their histograms.

The photographs are scikit-learn's china.jpg (by danielbuechele) and flower.jpg (by vultilion), both
CC BY 2.0. Saves the plot to docs/images/color-transfer.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

import quotamatch as qm

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "images" / "color-transfer.png"
BIN_WIDTH = 8
GRID_SHAPE = (256 // BIN_WIDTH,) * 3


def build_histogram(photograph):
    """Return the colour of each occupied bin, the bin of each pixel, and each bin's pixel count."""
    codes = np.ravel_multi_index(np.moveaxis(photograph // BIN_WIDTH, 2, 0), GRID_SHAPE)
    occupied_codes, bins, pixel_counts = np.unique(codes, return_inverse=True, return_counts=True)
    return (
        BIN_WIDTH * np.transpose(np.unravel_index(occupied_codes, GRID_SHAPE)),
        bins,
        pixel_counts,
    )


photographs = [load_sample_image(name) for name in ("china.jpg", "flower.jpg")]
colors, bins, pixel_counts = zip(*map(build_histogram, photographs), strict=True)

plan = qm.solve_transport(qm.PairwiseCost(*colors), *pixel_counts)
print(f"{len(colors[0])} x {len(colors[1])} colours: {plan}")

# The transposed plan is optimal in the other direction.
flows = plan.to_sparse(), plan.to_sparse().T
figure, panels = plt.subplots(2, 2, figsize=(6, 4.4), layout="constrained")
for index, photograph in enumerate(photographs):
    shifts = flows[index] @ colors[1 - index] / pixel_counts[index][:, None] - colors[index]
    panels[index, 0].imshow(photograph)
    panels[index, 1].imshow(np.clip((photograph + shifts[bins[index]]) / 255, 0, 1))
panels[0, 0].set(title="Photograph")
panels[0, 1].set(title="In the colours of the other")
for panel in panels.flat:
    panel.set(xticks=[], yticks=[])

figure.savefig(OUTPUT_PATH, dpi=90)
