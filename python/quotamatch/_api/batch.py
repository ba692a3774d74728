"""`assign_batch` and `match_batch`: many problems in one call to the core."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from .._backends.batch import BatchSolver, ErrorMode
from .._backends.dispatch import INPUT_ERRORS, split_by_lengths
from .._backends.native import Method, as_options
from .._distributions.log_densities import (
    Distributions,
    LogDensity,
    as_log_densities,
    as_observations,
)
from .._distributions.scores import build_stacked_scores, compute_score_matrix
from .._inputs.arrays import Array, is_dask
from .._inputs.batches import as_batch, as_cost_batch
from .._inputs.constraints import Minimize, Quotas, Values
from .._inputs.costs import Costs, as_costs
from .._inputs.joint_limits import JointLimit
from .._inputs.labels import apply_categories, as_category_names
from .._names import DEFAULT_NAMES, Names, ObservationNames, build_names, get_observation_names
from .._result import BatchAssignment

#: Shared by all problems, or one for each.
type BatchValues = Values | Sequence[Values | None]
type BatchJointLimits = Iterable[JointLimit] | Sequence[Iterable[JointLimit] | None]


def assign_batch(
    costs: Any,
    counts: BatchValues | None = None,
    *,
    maximize: bool = False,
    min_counts: BatchValues | None = None,
    max_counts: BatchValues | None = None,
    proportions: BatchValues | None = None,
    reject: BatchValues | Minimize | None = None,
    labels_per_row: BatchValues | None = None,
    excess_cost: BatchValues | Minimize | None = None,
    deficit_cost: BatchValues | Minimize | None = None,
    penalty_exponent: float = 1,
    groups: BatchValues | None = None,
    group_counts: BatchValues | None = None,
    group_min_counts: BatchValues | None = None,
    group_max_counts: BatchValues | None = None,
    joint_limits: BatchJointLimits | None = None,
    categories: Iterable[Hashable] | None = None,
    errors: ErrorMode = "raise",
    method: Method = "auto",
    prices: BatchValues | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> BatchAssignment:
    """Solve many `assign` problems at once, spread over threads.

    Parameters
    ----------
    costs : array of shape (B, N, k), or list or mapping of B matrices
        The matrices of a list or mapping may differ in shape, and be of any type that `assign`
        takes. A mapping's keys name the problems. One array is fastest for many small problems.
    counts, min_counts, max_counts, proportions, reject, prices : optional
        As in `assign`. A number, a 1-D value or a mapping to numbers is shared. For one value
        per problem, add a leading batch axis: a 2-D array, a table with a row for each problem,
        or a list of sequences or mappings. A table's index is aligned with the names of the
        problems, and must be 0 to B - 1 if they have none.
    labels_per_row, excess_cost, deficit_cost, groups : optional
        As in `assign`, and shared or given for each problem in the same way.
    group_counts, group_min_counts, group_max_counts, joint_limits : optional
        As in `assign`. One table, or one sequence of joint limits, is shared. A list of them has
        one for each problem, and so does a mapping from the names of the problems.
    penalty_exponent, categories : optional
        As in `assign`. They are shared.
    errors : {"raise", "mask"}, default "raise"
        With "mask", an invalid or infeasible problem does not stop the rest. It gets a false
        `ok`, a NaN total and labels of -1, and indexing it raises its error.
    maximize, method, seed, threads : optional
        As in `assign`.
    progress : bool, default False
        Show a bar over the problems. It needs the extra ``quotamatch[progress]``.

    Returns
    -------
    BatchAssignment

    Raises
    ------
    InfeasibleError, ValueError, TypeError
        As in `assign`, naming the first problem that failed.

    Examples
    --------
    >>> import numpy as np
    >>> import quotamatch as qm
    >>> costs = np.array([[[1, 2], [1, 9]], [[1, np.inf], [1, np.inf]]])
    >>> batch = qm.assign_batch(costs, errors="mask")
    >>> batch.ok.tolist(), batch.labels.tolist()
    ([True, False], [[1, 0], [-1, -1]])
    >>> batch[0]
    Assignment(total=3, labels=[1, 0], counts=[1, 1])
    """
    maximize, options = bool(maximize), as_options(method, seed, threads)
    quotas = Quotas.from_arguments(locals())
    batch = as_cost_batch(costs, maximize)
    solver = BatchSolver(batch, quotas, prices, maximize, errors, options, progress)
    if categories is not None:
        categories = as_category_names(categories)  # An iterator can be read only once.
    if not batch.is_stack:

        def read_costs(index: int) -> tuple[Costs, Names]:
            matrix, names = as_costs(batch.problems[index], maximize)
            if categories is None:
                return matrix, names
            return matrix, apply_categories(names, categories, matrix.shape[1])

        return solver.solve_list(read_costs)
    names = build_names(*batch.axis_names) if batch.axis_names else DEFAULT_NAMES
    if categories is not None:
        names = apply_categories(names, categories, batch.problems.shape[2])
    return solver.solve_stack(batch.problems, names)


def match_batch(
    Xs: Any,
    distributions: Distributions,
    counts: BatchValues | None = None,
    *,
    min_counts: BatchValues | None = None,
    max_counts: BatchValues | None = None,
    proportions: BatchValues | None = None,
    reject: BatchValues | Minimize | None = None,
    labels_per_row: BatchValues | None = None,
    excess_cost: BatchValues | Minimize | None = None,
    deficit_cost: BatchValues | Minimize | None = None,
    penalty_exponent: float = 1,
    groups: BatchValues | None = None,
    group_counts: BatchValues | None = None,
    group_min_counts: BatchValues | None = None,
    group_max_counts: BatchValues | None = None,
    joint_limits: BatchJointLimits | None = None,
    errors: ErrorMode = "raise",
    method: Method = "auto",
    prices: BatchValues | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> BatchAssignment:
    """Solve many `match` problems that share their distributions.

    Parameters
    ----------
    Xs : array of shape (B, N, ...), or list or mapping of B sets of observations
        The sets of a list or mapping may differ in length. A mapping's keys name the problems.
    distributions : sequence, or mapping from names
        As in `match`. One block given to a function may span several problems.
    counts, min_counts, max_counts, proportions, reject, prices, errors, progress : optional
        As in `assign_batch`.
    labels_per_row, excess_cost, deficit_cost, penalty_exponent, joint_limits : optional
        As in `assign_batch`.
    groups, group_counts, group_min_counts, group_max_counts : optional
        As in `assign_batch`.
    method, seed, threads : optional
        As in `assign`.

    Returns
    -------
    BatchAssignment
        Its `totals` are log-likelihoods.

    Raises
    ------
    InfeasibleError, ValueError, TypeError
        As in `match`, naming the first problem that failed.

    Examples
    --------
    >>> import numpy as np
    >>> import quotamatch as qm
    >>> from scipy.stats import norm
    >>> Xs = np.array([[0.1, 0.4], [3.0, 1.9]])
    >>> qm.match_batch(Xs, [norm(0, 1), norm(2, 1)]).labels.tolist()
    [[0, 1], [1, 0]]
    """
    options = as_options(method, seed, threads)
    quotas = Quotas.from_arguments(locals())
    categories, densities = as_log_densities(distributions)
    batch = as_batch(Xs, "Xs")
    Xs = batch.problems
    if not batch.is_stack:
        Xs = [X.compute() if is_dask(X) else X for X in Xs]
    elif Xs.ndim < 2:
        raise ValueError(f"Xs must have shape (problems, observations, ...), not {Xs.shape}")
    solver = BatchSolver(batch, quotas, prices, True, errors, options, progress)
    stack_names = ObservationNames(batch.axis_names[0] if batch.axis_names else None, categories)

    scores = _try_score_together(Xs, densities, options.threads)
    if batch.is_stack and scores is not None:
        return solver.solve_stack(scores, stack_names)

    def read_scores(index: int) -> tuple[Costs, Names]:
        X = Xs[index]
        names = stack_names if batch.is_stack else get_observation_names(X, categories)
        if scores is None:
            return compute_score_matrix(as_observations(X), densities, options.threads), names
        return scores[index], names

    return solver.solve_list(read_scores, len(densities))


def _try_score_together(
    Xs: Array | list[Any], densities: Sequence[LogDensity], threads: int
) -> Any:
    """Return the log-densities of all problems, or None if each must be evaluated separately.

    SciPy's overhead per call would dominate a small problem. After an error, evaluating the
    problems one by one finds those that caused it.
    """
    try:
        if not isinstance(Xs, list):
            return build_stacked_scores(as_observations(Xs, "Xs"), densities, threads)
        arrays = [as_observations(X) for X in Xs]
        scores = compute_score_matrix(np.concatenate(arrays, casting="no"), densities, threads)
    except INPUT_ERRORS:
        return None
    return split_by_lengths(scores, map(len, arrays))
