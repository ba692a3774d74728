import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import quotamatch as qm
from problems import INTEGER_COSTS, problems
from quotamatch.paper import sample_graph, solve_graph


def get_copy_categories(counts):
    return np.repeat(np.arange(len(counts)), counts)


@pytest.mark.parametrize("c", [0.01, 1, 2.5, 10, 1e300])
def test_degrees_follow_the_paper(c):
    counts = [0, 1, 2, 35, 36, 37, 300]
    expected = [min(n, max(1, math.ceil(c * math.log(n)))) if n else 0 for n in counts]
    assert sample_graph(counts, c=c).degrees.tolist() == expected


@given(st.lists(st.integers(0, 80), max_size=4), st.integers(1, 90), st.integers(0, 2**64 - 1))
def test_each_row_has_distinct_copies_of_each_category(counts, degree, seed):
    graph = sample_graph(counts, degree=degree, seed=seed)
    degrees = [min(degree, count) for count in counts]
    assert graph.copies.shape == (sum(counts), sum(degrees))
    if sum(counts):
        assert np.all(get_copy_categories(counts)[graph.copies] == get_copy_categories(degrees))
        assert np.diff(np.sort(graph.copies)).all()


@pytest.mark.parametrize("degree", [1, 2, 5])
def test_every_subset_of_copies_is_equally_likely(degree):
    copies = sample_graph([6, 30_000], degree=[degree, 1]).copies[:, :degree]
    subset_counts = Counter(map(frozenset, copies.tolist()))
    subsets = map(frozenset, itertools.combinations(range(6), degree))
    assert stats.chisquare([subset_counts[subset] for subset in subsets]).pvalue > 1e-4


def test_every_copy_of_a_large_category_is_equally_likely():
    assert stats.chisquare(np.bincount(sample_graph([3_000]).copies.ravel())).pvalue > 1e-4


def test_draws_are_independent_across_rows_and_categories():
    copies = sample_graph([4, 4, 30_000], degree=1).copies
    cells = 16 * copies[1:, 0] + 4 * copies[:-1, 0] + (copies[1:, 1] - 4)
    assert stats.chisquare(np.bincount(cells, minlength=64)).pvalue > 1e-4


def test_the_graph_depends_on_the_seed_alone():
    graph = sample_graph([4_000] * 3, seed=1, threads=1).copies
    assert np.array_equal(graph, sample_graph([4_000] * 3, seed=1, threads=3).copies)
    assert not np.array_equal(graph, sample_graph([4_000] * 3, seed=2).copies)


@given(problems(INTEGER_COSTS, "counts"), st.integers(1, 3), st.integers(0, 99))
def test_matching_is_optimal_in_its_graph(problem, degree, seed):
    graph = sample_graph(problem.lower, degree=degree, seed=seed)
    rows, categories = np.arange(len(problem.cost)), get_copy_categories(problem.lower)
    copied = np.full((len(rows), len(rows)), problem.forbidden)
    copied[rows[:, None], graph.copies] = problem.array[rows[:, None], categories[graph.copies]]
    try:
        expected = copied[optimize.linear_sum_assignment(copied, problem.maximize)].sum()
    except ValueError:
        with pytest.raises(qm.InfeasibleError):
            solve_graph(problem.array, graph, maximize=problem.maximize)
        return
    matching = solve_graph(problem.array, graph, maximize=problem.maximize)
    assert sorted(matching.copies) == list(rows)
    assert np.array_equal(matching.labels, categories[matching.copies])
    assert matching.total == copied[rows, matching.copies].sum() == expected
    assert matching.optimal == (expected == problem.optimum[0])


@pytest.mark.parametrize(
    ("degree", "min_exact_count", "max_exact_count"), [(3, 0, 1), (7, 22, 38), (12, 39, 40)]
)
def test_frequency_of_exact_samples(rng, degree, min_exact_count, max_exact_count):
    costs = rng.random((40, 400, 4))
    graphs = (sample_graph([100] * 4, degree=degree, seed=seed) for seed in range(40))
    exact_count = sum(solve_graph(*pair).optimal for pair in zip(costs, graphs, strict=True))
    assert min_exact_count <= exact_count <= max_exact_count


@pytest.mark.parametrize(
    ("counts", "arguments", "message"),
    [
        ([5], {"c": 0}, "c must be positive"),
        ([5], {"c": math.nan}, "c must be positive"),
        ([5], {"c": math.inf}, "c must be positive"),
        ([5], {"c": "10"}, "c must be a number"),
        ([5], {"degree": 0}, "degree must be at least 1"),
        ([5], {"degree": -1}, "degree.*negative"),
        ([5], {"degree": 1.5}, "degree.*integer"),
        ([5, -1], {}, r"counts\[1\]"),
        (5, {}, "counts must be a sequence"),
    ],
)
def test_invalid_arguments_raise(counts, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sample_graph(counts, **arguments)


def test_cost_shape_must_match_the_graph():
    with pytest.raises(ValueError, match=r"\(3, 2\), but the graph is for \(4, 2\)"):
        solve_graph(np.ones((3, 2)), sample_graph([2, 2]))


def test_nan_outside_the_graph_raises():
    with pytest.raises(ValueError, match=r"cost\[1, 1\] is NaN"):
        solve_graph([[1, 1], [1, np.nan]], sample_graph([2, 0]))
