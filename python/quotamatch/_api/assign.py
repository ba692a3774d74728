"""`assign` and `match`."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from .._backends import revisions
from .._backends.native import Method, Options, Problem, as_options, build_problem
from .._backends.results import collect_fields
from .._distributions.log_densities import Distributions, as_log_densities, as_observations
from .._distributions.scores import build_scores
from .._inputs.arrays import is_dask
from .._inputs.constraints import Minimize, Quotas, Values
from .._inputs.costs import as_costs
from .._inputs.joint_limits import JointLimit
from .._inputs.labels import apply_categories
from .._inputs.limits import broadcast_number
from .._inputs.progress import track_rows
from .._inputs.revisions import Revision, as_revision_arguments
from .._names import get_matrix_names, get_observation_names
from .._result import Assignment


def assign(
    cost: Any,
    counts: Values | None = None,
    *,
    maximize: bool = False,
    min_counts: Values | None = None,
    max_counts: Values | None = None,
    proportions: Values | None = None,
    reject: Values | Minimize | None = None,
    labels_per_row: Values | None = None,
    excess_cost: Values | Minimize | None = None,
    deficit_cost: Values | Minimize | None = None,
    penalty_exponent: float = 1,
    groups: Values | None = None,
    group_counts: Values | None = None,
    group_min_counts: Values | None = None,
    group_max_counts: Values | None = None,
    joint_limits: Iterable[JointLimit] | None = None,
    categories: Iterable[Hashable] | None = None,
    fixed_labels: Values | None = None,
    previous_labels: Values | Assignment | None = None,
    change_cost: float = 0,
    method: Method = "auto",
    prices: Values | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Assignment:
    """Give each row a category, at the least total cost that meets the quotas.

    Minimises ``sum(cost[i, labels[i]])``. Give `counts`, or `proportions`, or limits. With none of
    them and no `reject`, proportions are equal. Each takes one number for all categories, a
    sequence, or a mapping or Series, which is aligned by name and never by position. An unnamed
    matrix has the names 0 to k - 1. A name missing from `min_counts` means 0, and so does one
    missing from `counts` whose other values sum to N.

    Parameters
    ----------
    cost : array_like, DataFrame, sparse matrix or Dask array, shape (N, k)
        Rows are observations and columns are categories. ``+inf`` forbids a pair (``-inf`` when
        maximising), as does a masked entry or one missing from a sparse matrix. A stored zero is
        a cost of 0. It is never written to. A memory map is read in place. A Dask array is read
        where its chunks are, and gives `labels` as a lazy Dask array.
    counts : int, sequence or mapping, optional
        Exactly this many rows in each category.
    maximize : bool, default False
        Treat `cost` and `reject` as scores, and maximise their total.
    min_counts, max_counts : int, sequence or mapping, optional
        Hard limits on each category. A maximum may be above N, or infinite.
    proportions : sequence or mapping, optional
        Weights, normalised to shares of N. Each count lies between the floor and the ceiling of
        its share, and the optimum decides which.
    reject : float, one for each row, or "minimize", optional
        The cost of rejecting a row, with label -1. It is part of the total. With it there are
        no limits by default, `counts` may sum to less than N, and `proportions` is an error.
        "minimize" first rejects as few rows as possible, and adds nothing to the total.
    labels_per_row : int, or one for each row, optional
        Each row takes this many distinct categories. `labels` is then N x max, cheapest first,
        padded with -1. Counts and shares refer to labels, and `reject` to each unfilled label.
    excess_cost, deficit_cost : float, one for each category, or "minimize", optional
        The penalty for each row above a category's upper limit, or below its lower limit. It
        always worsens the total. With none or an infinite one, the limit is hard. "minimize"
        makes the number of such rows as small as possible before the cost, in the order `reject`,
        `deficit_cost`, `excess_cost`.
    penalty_exponent : float, default 1
        At least 1. A category pays ``excess_cost * excess ** penalty_exponent``, and likewise for
        a deficit. It also applies under "minimize".
    groups : array_like, shape (N,), optional
        The name of each row's group.
    group_counts, group_min_counts, group_max_counts : int or table, optional
        Hard limits on each group's rows in each category: one number, or a groups x categories
        table or nested mapping. Without names, groups are in sorted order. With these alone,
        categories have no overall limit.
    joint_limits : sequence of JointLimit, optional
        Hard limits on sums over disjoint or nested sets of categories. With these alone,
        categories have no limit of their own.
    categories : sequence, optional
        Names for the columns of a matrix that has none.
    fixed_labels : mapping or Series, optional
        From row names to the category that each must take, or to a list of them under
        `labels_per_row`. A missing value, such as None, means that the row must be rejected.
    previous_labels : array_like, mapping, Series or Assignment, optional
        Among the optima, return one that changes the fewest of these labels. They are read as in
        `verify`. Named rows may have come or gone, and a new row is no change.
    change_cost : float, default 0
        How much each changed label, to or from -1 too, worsens the total.
    method : {"auto", "sparsified", "dense"}, default "auto"
        All return an optimum. "auto" is the fast one. "sparsified" is the algorithm of Chewi et
        al. and "dense" is its cubic baseline; both need exact counts.
    prices : sequence or mapping, optional
        A warm start, such as the prices of a similar problem. Inaccurate ones affect only the time.
    seed : int, default 0
        Seeds the sampling, and the pseudo-random choice among tied optima.
    threads : int, optional
        The maximum number of threads. By default it follows ``OMP_NUM_THREADS``,
        ``PYTHON_CPU_COUNT`` and the CPU affinity. The labels do not depend on it.
    progress : bool, default False
        Show the time and the rows scanned, of which there may be more than N. It needs the extra
        ``quotamatch[progress]``.

    Returns
    -------
    Assignment
        The labels, counts, total, prices and statistics.

    Raises
    ------
    InfeasibleError
        If no labelling meets the constraints. It names the conflicting rows and categories.
    ValueError, TypeError
        For bad input, such as NaN or ``-inf`` (``+inf`` when maximising).

    See Also
    --------
    match : The same for observations and distributions.
    verify : Check any labels.
    assign_batch : Many problems in one call.

    Notes
    -----
    The result is the true optimum for integer costs whose sums stay below 2**53. For floats, no
    exchange of rows improves the total by more than a small multiple of float64 epsilon times the
    entries that it changes. Integers too large for float64 are solved exactly too, more slowly if
    the optimum uses them.

    References
    ----------
    Chewi, Yang, Ghosh, Parekh and Ramchandran, "Matching Observations to Distributions:
    Efficient Estimation via Sparsified Hungarian Algorithm", Allerton 2019, arXiv:1806.06766.

    Examples
    --------
    >>> import quotamatch as qm
    >>> cost = [[1, 2], [1, 9], [1, 5]]
    >>> qm.assign(cost, [2, 1])
    Assignment(total=4, labels=[1, 0, 0], counts=[2, 1])
    >>> qm.assign(cost, max_counts=1, reject=[6, 7, 6])
    Assignment(total=9, labels=[1, 0, -1], counts=[1, 1])
    """
    options = as_options(method, seed, threads)
    revision_arguments = as_revision_arguments(fixed_labels, previous_labels, change_cost)
    maximize = bool(maximize)
    # `Quotas.from_arguments(locals())` would add a tenth to the time of a small problem.
    quotas = Quotas(
        counts, min_counts, max_counts, proportions, reject, labels_per_row, excess_cost,
        deficit_cost, penalty_exponent, groups, group_counts, group_min_counts, group_max_counts,
        joint_limits,
    )  # fmt: skip
    if type(cost) is not np.ndarray and is_dask(cost):
        from .._backends.dask import DaskProblem

        names = get_matrix_names(cost)
        chunked = DaskProblem(
            cost, None, names, quotas, revision_arguments, maximize, prices, categories
        )
        return chunked.solve(options, progress)
    costs, names = as_costs(cost, maximize)
    if categories is not None:
        names = apply_categories(names, categories, costs.shape[1])
    problem = build_problem(costs, names, quotas, maximize, prices)
    revision = revisions.build_revision(problem, revision_arguments)
    return _solve(problem, revision, options, progress)


def match(
    X: Any,
    distributions: Distributions,
    counts: Values | None = None,
    *,
    min_counts: Values | None = None,
    max_counts: Values | None = None,
    proportions: Values | None = None,
    reject: Values | Minimize | None = None,
    labels_per_row: Values | None = None,
    excess_cost: Values | Minimize | None = None,
    deficit_cost: Values | Minimize | None = None,
    penalty_exponent: float = 1,
    groups: Values | None = None,
    group_counts: Values | None = None,
    group_min_counts: Values | None = None,
    group_max_counts: Values | None = None,
    joint_limits: Iterable[JointLimit] | None = None,
    fixed_labels: Values | None = None,
    previous_labels: Values | Assignment | None = None,
    change_cost: float = 0,
    method: Method = "auto",
    prices: Values | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Assignment:
    """Find the jointly most likely labels, given how many observations came from each source.

    Maximises ``sum(log p[labels[i]](X[i]))`` under the quotas. An observation is forbidden where
    its density is zero.

    Use it when the labels must meet the counts, or must all be right together. It does not minimise
    the number of wrong labels: for many observations with unequal counts, ``argmax(log-density +
    log counts)`` usually has fewer.

    Parameters
    ----------
    X : array_like, Series, DataFrame or Dask array, shape (N, ...)
        The first axis counts observations, whatever the distributions' own convention. Memory
        maps and Dask arrays are read as in `assign`.
    distributions : sequence, or mapping from names
        Each is a SciPy distribution (frozen or new-style; continuous, discrete or multivariate),
        an object with ``logpdf`` or ``logpmf``, or a function from a block of observations to
        their log-densities. Discrete and continuous ones cannot be mixed.
    counts, min_counts, max_counts, proportions : optional
        The quotas, as in `assign`. By default, proportions are equal.
    reject : float, one for each observation, or "minimize", optional
        The log-density credited to a rejected observation, with label -1.
    labels_per_row, excess_cost, deficit_cost, penalty_exponent, joint_limits : optional
        As in `assign`. A penalty is subtracted from the log-likelihood.
    groups, group_counts, group_min_counts, group_max_counts : optional
        As in `assign`.
    fixed_labels, previous_labels, change_cost : optional
        As in `assign`. With them, the N x k log-densities are stored.
    method, prices, seed, threads, progress : optional
        As in `assign`.

    Returns
    -------
    Assignment
        The labels, counts, `log_likelihood`, prices and statistics.

    Raises
    ------
    InfeasibleError
        If no labelling meets the constraints, as when an observation is outside every support.
    ValueError, TypeError
        For bad input, such as a density that is infinite or NaN at an observation, or a function
        that raises or returns the wrong shape.

    See Also
    --------
    assign : The same for a matrix of costs.
    match_batch : Many sets of observations in one call.

    Examples
    --------
    >>> import quotamatch as qm
    >>> from scipy.stats import norm
    >>> result = qm.match([0.1, 0.7, 0.4, 2.2], {"low": norm(0, 1), "high": norm(2, 1)}, [2, 2])
    >>> result.named_labels().tolist()
    ['low', 'high', 'low', 'high']
    >>> round(result.log_likelihood, 3)
    -4.626
    """
    options = as_options(method, seed, threads)
    revision_arguments = as_revision_arguments(fixed_labels, previous_labels, change_cost)
    categories, densities = as_log_densities(distributions)
    names = get_observation_names(X, categories)
    quotas = Quotas.from_arguments(locals())
    if type(X) is not np.ndarray and is_dask(X):
        from .._backends.dask import DaskProblem

        chunked = DaskProblem(X, densities, names, quotas, revision_arguments, True, prices)
        return chunked.solve(options, progress)
    observations = as_observations(X)
    # Validate the quotas before evaluating any density.
    placeholder = broadcast_number(np.nan, (len(observations), len(densities)))
    problem = build_problem(placeholder, names, quotas, True, prices)
    revision = revisions.build_revision(problem, revision_arguments)
    problem.costs = build_scores(observations, densities, options.threads)  # type: ignore[assignment]
    return _solve(problem, revision, options, progress)


def _solve(
    problem: Problem, revision: Revision | None, options: Options, progress: bool
) -> Assignment:
    if progress:
        with track_rows(problem.costs.shape[0]) as problem.progress_callback:
            return _solve(problem, revision, options, progress=False)
    return Assignment(*collect_fields(revisions.solve(problem, revision, options), problem))
