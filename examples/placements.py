"""Place simulated students at project centres from a long table of ranks, and plot the counts.

Saves the plot to docs/images/counts.png.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import quotamatch as qm
from quotamatch.plot import plot_counts

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "images" / "counts.png"
CAPACITIES = pd.Series(
    {"Lisbon": 24, "Tokyo": 16, "Venice": 28, "Nairobi": 20, "Quito": 24, "Oslo": 32}
    | {"Hanoi": 28, "Perth": 36, "Rabat": 24, "Tirana": 32, "Leeds": 36, "Omaha": 28}
)

rng = np.random.default_rng(0)
popularity = np.geomspace(12, 1, len(CAPACITIES))
lines = [
    (student, centre, rank)
    for student in range(270)
    for rank, centre in enumerate(
        rng.choice(CAPACITIES.index, 5, replace=False, p=popularity / popularity.sum()), start=1
    )
]
survey = pd.DataFrame(lines, columns=["student", "centre", "rank"])

cost = qm.pivot_costs(
    survey, row="student", category="centre", cost="rank", categories=CAPACITIES.index
)
result = qm.assign(cost, min_counts=14, max_counts=CAPACITIES)
print(result.summarize_categories())
plot_counts(result).figure.savefig(OUTPUT_PATH, dpi=100)
