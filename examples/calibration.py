"""Check on handwritten digits that the posterior's probabilities are calibrated.

A weak classifier scores each of scikit-learn's digits from six principal components, without having
seen it. The digits are then shuffled into groups of ten whose counts are known. Saves the plot to
docs/images/calibration.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import softmax
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import quotamatch as qm

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "images" / "calibration.png"
GROUP_SIZE, SHUFFLE_COUNT = 10, 20

images, digits = load_digits(return_X_y=True)
model = make_pipeline(PCA(6), LogisticRegression(max_iter=1000))
folds = KFold(5, shuffle=True, random_state=0)
all_scores = cross_val_predict(model, images, digits, cv=folds, method="predict_log_proba")

rng = np.random.default_rng(0)
orders = rng.permuted(np.tile(np.arange(len(digits)), (SHUFFLE_COUNT, 1)), axis=1)
rows = orders[:, : len(digits) // GROUP_SIZE * GROUP_SIZE].reshape(-1, GROUP_SIZE)
scores, is_true = all_scores[rows], np.eye(10, dtype=bool)[digits[rows]]
counts = is_true.sum(axis=1)

groups = np.arange(len(rows)).repeat(GROUP_SIZE)
posterior = qm.compute_posterior(scores.reshape(-1, 10), groups=groups, group_counts=counts)
prices = qm.assign_batch(scores, counts, maximize=True).prices
net_scores = np.where(counts[:, None] > 0, scores - prices[:, None], -np.inf)
rules = {
    "The classifier alone": np.exp(scores),
    "softmax(scores - prices)": softmax(net_scores, axis=2),
    "compute_posterior": posterior.probabilities.reshape(scores.shape),
}

figure, axes = plt.subplots(figsize=(6.5, 5), layout="constrained")
axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
for name, probabilities in rules.items():
    accuracy = np.mean(probabilities.argmax(axis=2) == digits[rows])
    summary = f"claims {probabilities.max(axis=2).mean():.1%}, gets {accuracy:.1%} right"
    print(f"{name}: {summary}")
    frequencies, means = calibration_curve(
        is_true.ravel(), probabilities.ravel(), n_bins=10, strategy="uniform"
    )
    axes.plot(means, frequencies, "o-", label=f"{name}: {summary}")

axes.set(xlabel="stated probability of a label", ylabel="fraction of those labels that are true")
figure.legend(loc="outside upper center", frameon=False)
figure.savefig(OUTPUT_PATH, dpi=90)
