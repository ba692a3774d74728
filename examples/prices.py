"""Show how the prices move the boundaries between categories until the quotas are met.

Sorts scikit-learn's 178 wines into three styles by two measurements, under three kinds of quota.
Saves the plot to docs/images/prices.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import quotamatch as qm

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "images" / "prices.png"
QUOTAS = [{"min_counts": 0}, {"counts": [25, 128, 25]}, {"max_counts": 45, "reject": 1.5}]

wines = load_wine()
X = scale(wines.data[:, :2])
styles = np.array([X[wines.target == cultivar].mean(axis=0) for cultivar in range(3)])
cost = cdist(X, styles, "sqeuclidean")

x, y = np.meshgrid(np.linspace(-2.7, 2.6, 400), np.linspace(-1.7, 3.3, 400))
grid_cost = cdist(np.column_stack([x.ravel(), y.ravel()]), styles, "sqeuclidean")
color_options = {"cmap": ListedColormap(["darkgrey", "C0", "C1", "C2"]), "vmin": -1, "vmax": 2}

figure, panels = plt.subplots(1, 3, figsize=(9.5, 3.7), layout="constrained", sharey=True)
for panel, quota in zip(panels, QUOTAS, strict=True):
    result = qm.assign(cost, **quota)
    # The prices label any new point, with no further solve.
    reduced_cost = grid_cost + result.prices
    regions = np.where(
        reduced_cost.min(axis=1) > quota.get("reject", np.inf), -1, reduced_cost.argmin(axis=1)
    )

    call = ", ".join(f"{name}={value}" for name, value in quota.items())
    print(f"{call}: counts {result.counts}, prices {result.prices.round(2)}")
    panel.pcolormesh(x, y, regions.reshape(x.shape), alpha=0.2, **color_options)
    panel.scatter(*X.T, c=result.labels, s=10, **color_options)
    panel.scatter(*styles.T, c="black", marker="x")
    panel.set(title=f"{call}\nprices {result.prices.round(2).tolist()}", xlabel="alcohol")
panels[0].set(ylabel="malic acid")

figure.savefig(OUTPUT_PATH, dpi=90)
