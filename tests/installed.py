"""Smoke-test an installed quotamatch, in an environment with only its required dependencies."""

from importlib.resources import files

import numpy as np

import quotamatch as qm

counts = [50_000, 30_000, 20_000]
X = np.random.default_rng(0).normal(np.repeat([0, 2, 4], counts))
densities = [lambda x, mean=mean: -((x - mean) ** 2) / 2 for mean in (0, 2, 4)]
result = qm.match(X, densities, counts)

# On a line, the optimum labels the observations in order.
assert np.array_equal(result.labels[X.argsort()], np.repeat([0, 1, 2], counts))
scores = np.column_stack([density(X) for density in densities])
assert qm.verify(scores, result.labels, counts, maximize=True)
assert qm.assign_batch(np.array([[[1, 2], [1, 9]]])).totals.tolist() == [3]
assert qm.linear_sum_assignment([[1, 2], [1, 9]])[1].tolist() == [1, 0]
assert qm.assign([[1, 2, 3]], labels_per_row=2, max_counts=1).labels.tolist() == [[0, 1]]
assert qm.solve_transport(qm.PairwiseCost([0, 1], [0, 3]), [1, 3], [2, 2]).total == 9
assert qm.explain_move([[1, 2], [1, 9]], qm.assign([[1, 2], [1, 9]]), 0, 0).cost_increase == 7
assert np.allclose(qm.compute_posterior(np.zeros((2, 2)), [1, 1]).probabilities, 0.5)
assert qm.stats.mismatch_fraction([0, 1], [0, 0]) == 0.5
assert all((files(qm) / name).is_file() for name in ("py.typed", "_core.pyi"))

print(f"quotamatch {qm.__version__} works with NumPy {np.__version__}")
