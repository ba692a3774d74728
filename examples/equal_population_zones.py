"""Split simulated towns into twelve zones, with and without a limit on the population of a zone.

Saves the plot to docs/images/equal-population-zones.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans

from quotamatch.cluster import KMeansConstrained

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "images" / "equal-population-zones.png"
ZONE_COUNT = 12

# Towns are larger near the three cities.
rng = np.random.default_rng(0)
towns = rng.uniform(0, 100, size=(4000, 2))
cities = np.array([(25, 30), (70, 75), (80, 20)])
closeness = np.exp(-np.linalg.norm(towns[:, None] - cities, axis=2) / 7) @ [60, 30, 12]
population = (100 * (1 + closeness) * rng.lognormal(sigma=0.5, size=len(towns))).round()

share = population.sum() / ZONE_COUNT
models = {
    "KMeans": KMeans(ZONE_COUNT, n_init=10, random_state=0),
    "KMeansConstrained, within 0.1% of equal": KMeansConstrained(
        ZONE_COUNT, 0.999 * share, 1.001 * share, random_state=0
    ),
}

figure, panels = plt.subplots(1, 2, figsize=(10, 5.4), layout="constrained")
for panel, (name, model) in zip(panels, models.items(), strict=True):
    labels = model.fit_predict(towns, sample_weight=population)
    sizes = np.bincount(labels, population)
    print(f"{name}: {sizes.min():,.0f} to {sizes.max():,.0f} people a zone")
    colors = plt.colormaps["tab20"](np.r_[0:20:2, 1:20:2][labels])
    panel.scatter(*towns.T, c=colors, s=3 + population / 60, linewidths=0)
    label_box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0.5}
    for center, size in zip(model.cluster_centers_, sizes, strict=True):
        panel.text(*center, f"{size / 1000:.0f}k", ha="center", va="center", bbox=label_box)
    panel.set(title=name, aspect="equal", xlim=(0, 100), ylim=(0, 100), xticks=[], yticks=[])

figure.savefig(OUTPUT_PATH, dpi=100)
print(f"saved {OUTPUT_PATH}")
