"""Handle repeated points, which the size limits can force into several clusters.

k-means++ gives a repeated point one center, however many clusters its copies fill. And Lloyd's
algorithm cannot separate equal centers, because every division of their points costs the same.
"""

import numpy as np
from numpy.typing import NDArray

from .._inputs.arrays import Array, Floats, Ints


def reserve_centers(points: Array, lower: Ints, upper: Ints) -> tuple[Ints, NDArray[np.bool_]]:
    """Choose initial centers for the clusters that copies of one point can or must fill.

    Returns the row at the center of each cluster, or -1 for a cluster that is left to k-means++,
    and a mask of the rows that the chosen clusters do not hold.
    """
    row_count, cluster_count = len(points), len(lower)
    # A cluster cannot take the rows that the minimums of the others need.
    capacities = np.minimum(upper, row_count - lower.sum() + lower)
    keys = _hash_rows(points)
    distinct_keys, uncovered = np.unique(keys, return_counts=True)
    # The copies of each point beyond the maximums, and beyond the minimums, of its clusters.
    surplus = uncovered.copy()
    groups = np.full(cluster_count, -1)
    center_rows, is_remaining = np.full(cluster_count, -1), np.ones(row_count, bool)
    if len(distinct_keys) > cluster_count and uncovered.max() < max(int(capacities.min()), 2):
        return center_rows, is_remaining

    unreserved_count = cluster_count
    for cluster in np.lexsort((-capacities, -lower)):
        group = uncovered.argmax()
        fills_cluster = uncovered[group] >= max(capacities[cluster], 2)
        if not fills_cluster and np.count_nonzero(uncovered > 0) > unreserved_count:
            continue
        if uncovered[group] <= 0:
            group = surplus.argmax()
        unreserved_count -= 1
        groups[cluster] = group
        uncovered[group] -= capacities[cluster]
        surplus[group] -= lower[cluster]

    for group in np.unique(groups[groups >= 0]):
        rows = np.flatnonzero(keys == distinct_keys[group])
        center_rows[groups == group] = rows[0]
        is_remaining[rows[max(uncovered[group], 0) :]] = False
    return center_rows, is_remaining


def separate_equal_centers(
    points: Array, weights: Floats | None, labels: Ints, centers: Floats
) -> Floats | None:
    """Return centers of lower inertia if equal ones share unequal points, and otherwise None.

    The shared points are sorted along their widest coordinate, and divided into runs of the
    clusters' sizes.
    """
    _, groups, multiplicities = np.unique(centers, return_inverse=True, return_counts=True, axis=0)
    separated = centers.copy()
    for group in np.flatnonzero(multiplicities > 1):
        is_shared = (groups[labels] == group) & (weights is None or weights > 0)
        clusters, sizes = np.unique(labels[is_shared], return_counts=True)
        shared = points[is_shared]
        if len(clusters) > 1 and (extents := np.ptp(shared, axis=0)).any():
            runs = np.split(shared[shared[:, extents.argmax()].argsort()], sizes.cumsum()[:-1])
            separated[clusters] = [run.mean(axis=0, dtype=np.float64) for run in runs]
    separated = separated.astype(points.dtype).astype(np.float64)
    return None if np.array_equal(separated, centers) else separated


def _hash_rows(points: Array) -> NDArray[np.uint64]:
    """Return a multilinear hash of each row's bits. A collision only worsens an initial center."""
    words = points.view(np.uint32)
    multipliers = np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64)
    keys: NDArray[np.uint64] = np.einsum("ij,j->i", words, multipliers)
    return keys
