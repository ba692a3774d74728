"""Make a mosaic of a photograph from a box that holds equally many tiles of six colours.

Each of the 273,280 pixels of scikit-learn's china.jpg (by danielbuechele, CC BY 2.0) is a row.
Saves the plot to docs/images/palette.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgb
from scipy.spatial.distance import cdist
from sklearn.datasets import load_sample_image

import quotamatch as qm

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "images" / "palette.png"

photograph = load_sample_image("china.jpg") / 255
names = ["black", "darkolivegreen", "chocolate", "slategrey", "lightblue", "white"]
tiles = np.array([to_rgb(name) for name in names])

cost = cdist(photograph.reshape(-1, 3), tiles, "sqeuclidean")
labelings = {"Nearest colour": cost.argmin(axis=1), "Equal shares": qm.assign(cost).labels}

figure, panels = plt.subplots(2, 3, figsize=(9, 2.7), height_ratios=[10, 1], layout="constrained")
panels[0, 0].imshow(photograph)
panels[0, 0].set(title="Photograph")
for (top, bottom), (name, labels) in zip(panels.T[1:], labelings.items(), strict=True):
    print(f"{name}: {np.bincount(labels).tolist()}")
    top.imshow(tiles[labels].reshape(photograph.shape))
    top.set(title=name)
    bottom.imshow(tiles[np.sort(labels)[None, ::500]], aspect="auto", interpolation="nearest")
for panel in panels.flat:
    panel.set(xticks=[], yticks=[])
panels[1, 0].set_axis_off()

figure.savefig(OUTPUT_PATH, dpi=90)
