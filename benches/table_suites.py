"""The suite for long tables: `pivot_costs` and a sparse solve, against pandas and a dense solve."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from harness import Options, check_total
from report import Measurement, Row, Table
from timing import Job, time_job

import quotamatch as qm

#: The library of the long table, the type of its names, and whether its lines are shuffled.
SURVEY_FAMILIES = {
    "pandas-integers": (pd.DataFrame, int, False),
    "pandas-text-shuffled": (pd.DataFrame, str, True),
    "polars-text": (pl.DataFrame, str, False),
    "pyarrow-text": (pa.table, str, False),
}
CAPACITY_FACTOR = 1.1
MIN_BASELINE_TIMEOUT = 10.0


def generate_survey(
    row_count: int, category_count: int, choice_count: int, name_type: type, is_shuffled: bool
) -> dict[str, Any]:
    """Return the columns of a survey in which each row ranks some categories, unevenly popular."""
    rng = np.random.default_rng(0)
    popularity = rng.uniform(1, 4, category_count)
    draw = partial(rng.choice, category_count, p=popularity / popularity.sum())
    choices = draw((row_count, choice_count))
    while (is_repeated := (np.diff(np.sort(choices)) == 0).any(axis=1)).any():
        choices[is_repeated] = draw((is_repeated.sum(), choice_count))
    lines = rng.permutation(choices.size) if is_shuffled else np.arange(choices.size)
    rows, ranks = np.divmod(lines, choice_count)
    students, sites = rng.permutation(row_count)[rows], choices[rows, ranks]
    if name_type is str:
        students, sites = [f"S{x}" for x in students], [f"Site {x}" for x in sites]
    return {"student": students, "site": sites, "rank": ranks + 1}


def solve_pivoted(table: Any, max_count: int) -> qm.Assignment:
    cost = qm.pivot_costs(table, row="student", category="site", cost="rank")
    return qm.assign(cost, max_counts=max_count)


def solve_dense(frame: pd.DataFrame, max_count: int) -> qm.Assignment:
    cost = frame.pivot(index="student", columns="site", values="rank").fillna(np.inf)
    return qm.assign(cost, max_counts=max_count)


def run_pivot_suite(options: Options) -> Iterator[Row]:
    title = "`pivot_costs` and a solve: speed-up over pandas' `pivot` and a dense solve"
    table, get_total = Table(title, higher_is_better=True), attrgetter("total")

    def measure(family: str, n: int, k: int, choice_count: int) -> Measurement:
        build_table, name_type, is_shuffled = SURVEY_FAMILIES[family]
        columns = generate_survey(n, k, choice_count, name_type, is_shuffled)
        max_count = int(CAPACITY_FACTOR * n / k) + 1

        # Each table is built in the process that times it: polars' threads do not survive a fork.
        def build_job() -> Job:
            solve_pivoted(build_table({key: x[:1] for key, x in columns.items()}), 1)
            return Job(partial(solve_pivoted, build_table(columns), max_count), get_total)

        def build_baseline() -> Job:
            return Job(partial(solve_dense, pd.DataFrame(columns), max_count), get_total)

        ours = time_job("ours", build_job, options.timeout)
        baseline = time_job("pandas", build_baseline, max(options.timeout, MIN_BASELINE_TIMEOUT))
        if not check_total(baseline, ours.summary):
            raise RuntimeError(f"our total is {ours.summary}, but pandas' is {baseline.summary}")
        return table.compare(ours, baseline)

    def format_work(shape: tuple[int, ...]) -> str:
        return f"{shape[0]:,} rows that list {shape[2]} of {shape[1]:,}"

    return options.measure_rows(table, [(200_000, 500, 5)], SURVEY_FAMILIES, measure, format_work)


TABLE_SUITES = {"pivot": run_pivot_suite}
