"""`compute_posterior` and its result."""

from collections.abc import Hashable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._backends.native import as_integer, as_seed, as_threads
from .._backends.posterior import LabelSampler, PosteriorProblem, compute_probabilities
from .._core import InfeasibleError
from .._distributions.log_densities import Distributions, as_log_densities, as_observations
from .._distributions.scores import build_scores
from .._frames import build_matrix_table
from .._html import format_html
from .._inputs.arrays import Floats, Ints, is_dask
from .._inputs.constraints import Quotas, Values
from .._inputs.costs import as_costs
from .._inputs.groups import as_groups, compute_group_bounds
from .._inputs.progress import track_rows
from .._names import Names, get_observation_names
from .._result import FrozenResult


class _ScoreNames(Names):
    """The names of a matrix of log-likelihoods."""

    __slots__ = ()

    def entry(self, row: int, column: int, /) -> str:
        return f"data[{self.row(row)}, {self.category(column)}]"


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(FrozenResult):
    """The probability of each label, given all rows and the counts. Immutable and picklable.

    Attributes
    ----------
    probabilities : ndarray of float64, shape (N, k)
        The probability that row i belongs to category j. Rows sum to 1, and columns to the counts.
    max_error : float
        An estimate, from above, of the largest error in `probabilities`. It is 0 if they are exact
        up to rounding.
    labels : ndarray of int64, shape (N,)
        Each row's most probable category. These labels have the fewest expected errors, and need
        not meet the counts.
    expected_error_count : float
        The expected number of wrong `labels`.
    categories : tuple or None
        The names of the categories, if the input had any.
    """

    probabilities: Floats
    max_error: float
    _names: Names
    _sampler: LabelSampler

    @cached_property
    def labels(self) -> Ints:
        """Each row's most probable category, and the first of those that tie."""
        has_entries = self.probabilities.size > 0
        labels = self.probabilities.argmax(axis=1) if has_entries else np.empty(0, np.int64)
        labels.setflags(write=False)
        return labels

    @cached_property
    def expected_error_count(self) -> float:
        """The expected number of wrong `labels`."""
        return float((1 - np.take_along_axis(self.probabilities, self.labels[:, None], 1)).sum())

    @property
    def categories(self) -> tuple[Hashable, ...] | None:
        """The names of the categories, if the input had any."""
        return self._names.categories

    def sample_labels(self, sample_count: int, *, seed: int = 0) -> Ints:
        """Draw labellings from the posterior, for multiple imputation.

        Parameters
        ----------
        sample_count : int
            The number of labellings.
        seed : int, default 0
            The same seed gives the same labellings.

        Returns
        -------
        ndarray of int64, shape (sample_count, N)
            Each labelling meets the counts. They are independent if the product of (count + 1) is
            at most a million, and otherwise may be distant states of a Markov chain.

        Notes
        -----
        This reads the log-likelihoods again. Above 131,072 of them, the result refers to `data` and
        holds no copy, so `data` must not be modified.

        Examples
        --------
        >>> import quotamatch as qm
        >>> posterior = qm.compute_posterior([[0, -1], [0, 1], [0, 0]], counts=[2, 1])
        >>> posterior.sample_labels(4).sum(axis=1).tolist()
        [1, 1, 1, 1]
        """
        sample_count = as_integer(sample_count, "sample_count")
        if not 0 <= sample_count < 2**63:
            raise ValueError(f"sample_count must be from 0 to 2**63 - 1, not {sample_count}")
        return self._sampler.sample_labels(sample_count, as_seed(seed))

    def to_frame(self) -> Any:
        """Return `probabilities` with the names of the rows and categories.

        Returns
        -------
        DataFrame or Table
            It is from the library of the input table, or from pandas for an array.
        """
        return build_matrix_table(self._names, self.probabilities)

    def _repr_html_(self) -> str:
        row_count, category_count = self.probabilities.shape
        facts = {
            "rows": row_count,
            "expected errors": float(f"{self.expected_error_count:.4g}"),
            "max error": float(f"{self.max_error:.2g}"),
        }
        columns = {
            "category": self.categories or range(category_count),
            "count": self.probabilities.sum(axis=0).round().astype(np.int64),
            "most probable for": np.bincount(self.labels, minlength=category_count),
        }
        return format_html("Posterior", facts, columns)

    def __repr__(self) -> str:
        return (
            f"Posterior(shape={self.probabilities.shape}, "
            f"expected_error_count={self.expected_error_count:.4g}, max_error={self.max_error:.2g})"
        )


def compute_posterior(
    data: Any,
    counts: Values | None = None,
    *,
    distributions: Distributions | None = None,
    groups: Any = None,
    group_counts: Any = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Posterior:
    """Compute the probability of each label, given all rows and how many each category has.

    Every labelling with the given counts is equally likely beforehand, so its posterior is
    proportional to ``exp(sum(data[i, labels[i]]))``.

    Parameters
    ----------
    data : array_like, DataFrame or sparse matrix, shape (N, k)
        The log-likelihood of each row under each category. ``-inf`` forbids a pair, as does a
        masked entry or one missing from a sparse matrix. A constant added to a row or to a column
        has no effect, so a classifier's log-probabilities serve too. With `distributions`, it is
        the N observations, as in `match`.
    counts : int, sequence or mapping, optional
        The number of rows in each category, as in `assign`.
    distributions : sequence, or mapping from names, optional
        The distribution of each category, as in `match`.
    groups : sequence, shape (N,), optional
        One group name for each row.
    group_counts : int or table, optional
        The number of rows of each group in each category, as a table of groups x categories. It is
        aligned by name, and without names the groups are in sorted order. Either it or `counts` is
        required.
    seed : int, default 0
        Seeds the random draws of the approximate methods.
    threads : int, optional
        The maximum number of threads, as in `assign`. The result does not depend on it.
    progress : bool, default False
        Show the time and the rows scanned. It needs the extra ``quotamatch[progress]``.

    Returns
    -------
    Posterior
        The probabilities, their error, and the labels with the fewest expected errors.

    Raises
    ------
    InfeasibleError
        If no labelling meets the counts.
    ValueError, TypeError
        For bad input, such as NaN or ``+inf``.

    See Also
    --------
    match : The most likely labelling that meets the counts.

    Notes
    -----
    The probabilities are exact if the product of (count + 1) is at most a million, in each group.
    Otherwise they come from a saddlepoint expansion, or from Markov chains where few rows are
    uncertain, and `max_error` is usually below 0.01.

    Examples
    --------
    >>> import quotamatch as qm
    >>> from scipy.stats import norm
    >>> sources = {"low": norm(0, 1), "high": norm(2, 1)}
    >>> posterior = qm.compute_posterior([0.1, 0.7, 0.4, 2.2], [2, 2], distributions=sources)
    >>> posterior.probabilities[:, 1].round(2).tolist()
    [0.17, 0.55, 0.31, 0.97]
    >>> posterior.labels.tolist()
    [0, 1, 0, 1]
    """
    seed, threads = as_seed(seed), as_threads(threads)
    if type(data) is not np.ndarray and is_dask(data):
        data = data.compute()
    quotas = Quotas(counts, groups=groups, group_counts=group_counts)
    scores: Any
    if distributions is None:
        scores, names = as_costs(data, True, "data")
        names = _ScoreNames(names.index, names.categories, names.backend)
        problem = _build_problem(scores, names, quotas, threads)
        source = scores if isinstance(scores, np.ndarray) else getattr(scores, "values", None)
    else:
        categories, densities = as_log_densities(distributions)
        names = get_observation_names(data, categories)
        source = as_observations(data)
        # Validate the counts before evaluating any density.
        placeholder = np.broadcast_to(np.nan, (len(source), len(densities)))
        problem = _build_problem(placeholder, names, quotas, threads)
        problem.scores = scores = build_scores(source, densities, threads)  # type: ignore[assignment]
        source = None if isinstance(scores, np.ndarray) else source
    with track_rows(scores.shape[0]) if progress else nullcontext() as progress_callback:
        probabilities, max_error = compute_probabilities(problem, seed, progress_callback)
    return Posterior(probabilities, max_error, names, LabelSampler(problem, source))


def _build_problem(scores: Any, names: Names, quotas: Quotas, threads: int) -> PosteriorProblem:
    """Align the counts with the scores."""
    if (quotas.groups is None) != (quotas.group_counts is None):
        raise ValueError("groups and group_counts must be given together")
    if quotas.counts is None and quotas.groups is None:
        raise ValueError("give counts, or groups and group_counts")
    counts = None if quotas.counts is None else quotas.compute_bounds(scores.shape, names)[0]
    if counts is not None and quotas.groups is None:
        return PosteriorProblem(scores, counts, None, (), names, threads)
    groups = as_groups(quotas.groups, scores.shape[0], names)
    table, _ = compute_group_bounds(quotas, groups, scores.shape, names)
    if counts is not None and (columns := np.flatnonzero(table.sum(axis=0) != counts)).size:
        column = int(columns[0])
        raise InfeasibleError(
            f"counts[{names.category(column)}] is {counts[column]}, "
            f"but group_counts sum to {table[:, column].sum()} for that category",
            range(scores.shape[0]),
            [column],
        )
    return PosteriorProblem(scores, table.ravel(), groups.codes, groups.names, names, threads)
