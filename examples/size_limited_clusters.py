"""Split customers into eight delivery zones, with and without a limit on the size of a zone.

Saves the plot to docs/images/size-limited-clusters.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from quotamatch.cluster import KMeansConstrained

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "images" / "size-limited-clusters.png"

# A city, two towns, and the countryside.
customers, _ = make_blobs(
    n_samples=[2400, 600, 300, 700],
    centers=[(0, 0), (5, 3), (-4, 4), (1, 1)],
    cluster_std=[0.9, 0.8, 0.6, 3.0],
    random_state=0,
)
models = {
    "KMeans": KMeans(8, n_init=10, random_state=0),
    "KMeansConstrained, 450 to 550 each": KMeansConstrained(8, 450, 550, random_state=0),
}

figure, panels = plt.subplots(1, 2, figsize=(10, 5.2), layout="constrained")
for panel, (name, model) in zip(panels, models.items(), strict=True):
    labels = model.fit_predict(customers)
    sizes = np.bincount(labels)
    print(f"{name}: sizes {sorted(sizes.tolist())}, inertia {model.inertia_:.0f}")
    panel.scatter(*customers.T, c=labels, s=5, cmap="tab10", vmin=0, vmax=9)
    label_box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0.5}
    for center, size in zip(model.cluster_centers_, sizes, strict=True):
        panel.text(*center, size, ha="center", va="center", fontsize=8, bbox=label_box)
    panel.set(title=name, aspect="equal", xlim=(-7, 8), ylim=(-6, 8), xticks=[], yticks=[])

figure.savefig(OUTPUT_PATH, dpi=100)
print(f"saved {OUTPUT_PATH}")
