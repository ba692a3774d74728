"""The scikit-learn estimator."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core import Distances, LloydResult
from .._inputs.arrays import Array, Floats, Ints, as_unmasked, is_sparse
from .._inputs.constraints import Values
from .._inputs.progress import open_progress_bar
from ._checks import (
    as_limits,
    as_sample_weights,
    as_thread_count,
    check_coordinates,
    require_labels,
)
from ._duplicates import separate_equal_centers
from ._initialization import Dataset, generate_initial_centers


class KMeansConstrained(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ClusterMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """k-means with a minimum and a maximum size for each cluster.

    It alternates between the exact best assignment within the limits and moving each center to
    the mean of its rows (Bradley, Bennett and Demiriz 2000). Like any k-means, it finds a local
    optimum. The parameters are those of the ``k-means-constrained`` package.

    Parameters
    ----------
    n_clusters : int, default 8
    size_min, size_max : number or sequence of numbers, optional
        The minimum and maximum size of a cluster: one number for all, or one for each. The size
        is the number of rows, or their summed `sample_weight`.
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable
        The initial centers. A callable takes ``(X, n_clusters, random_state)``, with a copy of `X`.
    n_init : int or "auto", default 10
        The number of starts, of which the best is kept. An array `init` makes one start, and so
        does ``"auto"`` with k-means++.
    max_iter : int, default 300
        The maximum number of iterations from each start.
    tol : float, default 1e-4
        A run ends once the squared displacements of the centers sum to no more than `tol` times
        the mean variance of the features.
    verbose : bool or int, default False
        Show a progress bar.
    random_state : int or RandomState, optional
        The same integer gives the same result, for any `n_jobs`.
    copy_x : bool, default True
        Ignored: `X` is never changed.
    n_jobs : int, optional
        The maximum number of threads. None and -1 select the default of `quotamatch.assign`, and
        -2 all cores but one.

    Attributes
    ----------
    cluster_centers_ : ndarray, shape (n_clusters, n_features)
        float32 if `X` is, and float64 otherwise.
    labels_ : ndarray, shape (n_samples,)
        The best labels within the limits for those centers. Weighted labels are rounded.
    inertia_ : float
        The weighted sum of the squared distances from the rows to their centers.
    prices_ : ndarray, shape (n_clusters,)
        Each row's label minimises its squared distance plus the price, unless it was rounded.
    n_iter_ : int
        The iterations of the best run.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

    Examples
    --------
    >>> from quotamatch.cluster import KMeansConstrained
    >>> X = [[0.0], [1.0], [2.0], [10.0]]
    >>> model = KMeansConstrained(2, size_max=2, init=[[0.0], [10.0]]).fit(X)
    >>> model.labels_.tolist(), model.cluster_centers_.tolist()
    ([0, 0, 1, 1], [[0.5], [6.0]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "size_min": "no_validation",
        "size_max": "no_validation",
        "init": [StrOptions({"k-means++", "random"}), callable, "array-like"],
        "n_init": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"})],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "copy_x": ["boolean"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        size_min: Values | None = None,
        size_max: Values | None = None,
        init: Any = "k-means++",
        n_init: int | str = 10,
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = False,
        random_state: int | np.random.RandomState | None = None,
        copy_x: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.size_min = size_min
        self.size_max = size_max
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.n_jobs = n_jobs

    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> KMeansConstrained:
        """Cluster the rows of `X`. Limits that they cannot meet raise `InfeasibleError`.

        With `sample_weight`, the centers are weighted means, and the limits apply to summed weight.
        Each step may split a row among clusters. The final labels are rounded within the limits,
        and `ValueError` is raised if no start finds such labels.
        """
        self._validate_params()
        # A fit reads the rows often enough to amortize a row-major copy.
        points = self._as_points(X, reset=True, order="C")
        if len(points) < self.n_clusters:
            raise ValueError(f"n_samples={len(points)} should be >= n_clusters={self.n_clusters}")
        weights = as_sample_weights(sample_weight, len(points))
        limits = as_limits(self.size_min, self.size_max, weights, (len(points), self.n_clusters))
        runs = self._generate_runs(Dataset(points, limits, as_thread_count(self.n_jobs)))
        best, iteration_count = min(runs, key=lambda run: (run[0].labels is None, run[0].inertia))

        self.labels_, self.n_iter_ = require_labels(best, limits), iteration_count
        self.cluster_centers_ = best.centers.astype(points.dtype)
        self.prices_, self.inertia_ = best.prices, best.inertia
        return self

    def predict(
        self,
        X: ArrayLike,
        size_min: Values | None = "auto",
        size_max: Values | None = "auto",
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Ints:
        """Label each row by itself, or the whole batch within limits.

        By default a row goes to the cluster with the least squared distance plus price, whatever
        the rest of its batch. Data like the training data then fills the clusters in about the
        same proportions.

        Parameters
        ----------
        X : array-like, shape (n_samples, n_features)
        size_min, size_max : number, sequence of numbers, None or "init", optional
            Give either to get the best labels for this batch within the limits given. ``"init"``
            stands for the constructor's limit, and None for no limit.
        sample_weight : array-like, shape (n_samples,), optional
            Those limits then apply to summed weight, and the labels are rounded as in `fit`.
        """
        points = self._as_new_points(X)
        weights = as_sample_weights(sample_weight, len(points))
        distances = self._build_distances(points)
        if _is_keyword(size_min, "auto") and _is_keyword(size_max, "auto"):
            return distances.predict_labels(self.prices_)
        size_min, size_max = (
            _resolve_limit(size_min, self.size_min),
            _resolve_limit(size_max, self.size_max),
        )
        limits = as_limits(size_min, size_max, weights, (len(points), len(self.prices_)))
        return require_labels(distances.run_lloyd(limits, max_iterations=0), limits)

    def transform(self, X: ArrayLike) -> Array:
        """Return the Euclidean distance from each row to each center."""
        points = self._as_new_points(X)
        squared = self._build_distances(points).materialize()
        return np.sqrt(squared, out=squared).astype(points.dtype, copy=False)

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return minus the weighted inertia of the labels that ``predict(X)`` gives."""
        points = self._as_new_points(X)
        weights = as_sample_weights(sample_weight, len(points))
        return -self._build_distances(points).predict_inertia(self.prices_, weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _generate_runs(self, dataset: Dataset) -> Iterator[tuple[LloydResult, int]]:
        """Yield the result and the iteration count from each set of initial centers."""
        initial_centers = generate_initial_centers(
            dataset, self.init, check_random_state(self.random_state)
        )
        start_count = self._count_starts()
        with open_progress_bar(start_count, "start", bool(self.verbose)) as bar:
            report = None if bar is None else partial(_show_iteration, bar)
            for centers in islice(initial_centers, start_count):
                yield self._run_lloyd(dataset, centers.astype(np.float64), report)
                if bar is not None:
                    bar.update()

    def _run_lloyd(
        self, dataset: Dataset, centers: Floats, report: Callable[[int, float], None] | None
    ) -> tuple[LloydResult, int]:
        """Run Lloyd's algorithm, and resume it whenever it stalls on equal centers."""
        tolerance = self.tol and self.tol * dataset.variance
        iteration_count = 0
        while True:
            result = Distances(dataset.points, centers, dataset.threads).run_lloyd(
                dataset.limits,
                max_iterations=self.max_iter - iteration_count,
                tolerance=tolerance,
                callback=report,
            )
            iteration_count += result.iteration_count
            if result.labels is None or iteration_count == self.max_iter:
                return result, iteration_count
            separated = separate_equal_centers(
                dataset.points, dataset.limits.weights, result.labels, result.centers
            )
            if separated is None:
                return result, iteration_count
            centers = separated

    def _count_starts(self) -> int:
        if not (isinstance(self.init, str) or callable(self.init)):
            return 1
        if self.n_init == "auto":
            return 1 if self.init == "k-means++" else 10
        return int(self.n_init)

    def _as_points(self, X: ArrayLike, **options: Any) -> Array:
        # scikit-learn reads the feature names of a table, and has its own error for sparse input.
        if not (hasattr(X, "columns") or is_sparse(X)):
            X = as_unmasked(X, "X")
        points: Array = validate_data(
            self, X, dtype=[np.float64, np.float32], ensure_all_finite=False, **options
        )
        check_coordinates(points, "X")
        return points if points.flags.aligned else points.copy()

    def _as_new_points(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "prices_")
        return self._as_points(X, reset=False)

    def _build_distances(self, points: Array) -> Distances:
        centers = np.asarray(self.cluster_centers_, np.float64)
        return Distances(points, centers, as_thread_count(self.n_jobs))


def _is_keyword(value: object, keyword: str) -> bool:
    return isinstance(value, str) and value == keyword


def _resolve_limit(limit: Values | None, constructor_limit: Values | None) -> Values | None:
    if _is_keyword(limit, "init"):
        return constructor_limit
    return None if _is_keyword(limit, "auto") else limit


def _show_iteration(bar: Any, iteration: int, inertia: float) -> None:
    bar.set_postfix(iteration=iteration, inertia=inertia, refresh=False)
    bar.update(0)
