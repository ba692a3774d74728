"""Compare exact counts with counts as a prior, for two models and groups of many sizes.

Fits two models on the first 900 of scikit-learn's digits. Draws groups from the other 897, and
labels each group under its true counts, and by argmax(log-density + log counts). Saves the plot
to docs/images/known-counts.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import multivariate_normal
from sklearn.datasets import load_digits

import quotamatch as qm

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "images" / "known-counts.png"
GROUP_SIZES = [2, 5, 10, 20, 50, 100, 200, 450, 897]

images, digits = load_digits(return_X_y=True)
classes = [images[:900][digits[:900] == digit] for digit in range(10)]
unknown, truth = images[900:], digits[900:]
covariances = {
    "Full covariances": [np.cov(x.T) + np.eye(64) for x in classes],
    "Diagonal covariances": [np.diag(x.var(axis=0) + 1) for x in classes],
}

rng = np.random.default_rng(0)
orders = rng.permuted(np.tile(np.arange(len(truth)), (60, 1)), axis=1)

figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
for name, model in covariances.items():
    gaussians = map(multivariate_normal, [x.mean(axis=0) for x in classes], model, strict=False)
    scores = np.column_stack([gaussian.logpdf(unknown) for gaussian in gaussians])
    exact_errors, prior_errors = [], []
    for size in GROUP_SIZES:
        groups = orders[:, : len(truth) // size * size].reshape(-1, size)
        counts = np.eye(10, dtype=int)[truth[groups]].sum(axis=1)
        batch = qm.assign_batch(scores[groups], counts, maximize=True)
        exact_errors.append(np.mean(batch.labels != truth[groups]))
        with np.errstate(divide="ignore"):
            prior_labels = np.argmax(scores[groups] + np.log(counts)[:, None], axis=2)
        prior_errors.append(np.mean(prior_labels != truth[groups]))
    print(name)
    for size, exact, prior in zip(GROUP_SIZES, exact_errors, prior_errors, strict=True):
        print(f"  groups of {size}: {exact:.1%} wrong with exact counts, {prior:.1%} with a prior")
    (line,) = axes.semilogx(GROUP_SIZES, exact_errors, "o-", label=f"{name}, exact counts")
    style = {"color": line.get_color(), "linestyle": "--"}
    axes.semilogx(GROUP_SIZES, prior_errors, label=f"{name}, counts as a prior", **style)

axes.set(xlabel="digits in a group whose counts are known", ylabel="fraction of wrong labels")
axes.set_ylim(bottom=0)
figure.legend(loc="outside upper center", ncols=2, frameon=False)
figure.savefig(OUTPUT_PATH, dpi=90)
