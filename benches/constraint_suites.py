"""The suites for several labels a row, soft and joint limits, groups, and revised solves.

Each takes the costs of a family, with limits of its own. The slowest measurements use only a few
families, unless the command line selects families or is thorough.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter
from typing import Any

import families
import numpy as np
import peers
from families import FAMILIES
from harness import ROUNDING_TOLERANCE, Options, Shape, check_total, format_shape, log_message
from report import Measurement, Row, Table
from timing import Job, Timing, time_call, time_job

import quotamatch as qm

type Arguments = dict[str, Any]

FEW_FAMILIES = ["uniform", "plane", "ranks"]
#: Rows, categories and labels a row. In the last, each category takes at most `MAX_REVIEWS`.
ROUTING_SHAPES, REVIEW_SHAPE = [(16_384, 64, 2), (65_536, 256, 8)], (2_000, 1_200, 3)
MAX_REVIEWS = 6
#: OR-Tools is stopped once it has taken this many times as long as we did, or this many seconds.
MAX_MEASURED_SPEED_UP, MAX_PEER_SECONDS = 60, 10.0
MAX_VERIFIED_ENTRIES = 3_000_000
GROUP_SHAPES = [(1_000_000, 10, group_count) for group_count in (2, 100, 10_000, 100_000)]
LIMIT_SHAPE, REVISION_SHAPES = (100_000, 10), [(50_000, 20), (1_000, 1_000)]


def make_costs(family: str, n: int, k: int) -> tuple[Any, Arguments]:
    """Return the costs of a family, and `maximize` if it needs that."""
    cost, arguments = families.make_problem(family, n, k)
    return cost, {"maximize": arguments.get("maximize", False)}


def select_families(options: Options, default: Sequence[str]) -> Sequence[str]:
    return FAMILIES if options.thorough or options.families else default


def check_prices(cost: Any, result: qm.Assignment, groups: Any) -> None:
    """Raise unless each row's labels have its least costs plus prices."""
    prices = result.prices if groups is None else result.prices + result.group_prices[groups]
    values, labels = cost + prices, result.labels.reshape(len(cost), -1)
    max_chosen = np.take_along_axis(values, labels, axis=1).max(axis=1)
    np.put_along_axis(values, labels, np.inf, axis=1)
    tolerance = ROUNDING_TOLERANCE * (abs(max_chosen) + abs(prices).max())
    if (max_chosen > values.min(axis=1) + tolerance).any():
        raise RuntimeError("the prices of assign do not prove its labels")


def time_solve(options: Options, cost: Any, arguments: Arguments) -> Timing | None:
    """Time `assign`, or return None if the limits are infeasible for these costs.

    The summary is the total to minimize. As a peer may time out, `verify` checks the labels. On
    a large matrix that takes seconds, so only the prices are checked, unless `options` is thorough.
    """

    def solve() -> qm.Assignment | None:
        try:
            return qm.assign(cost, **arguments)
        except qm.InfeasibleError as error:
            log_message(f"  excluded: {error}")
            return None

    def summarize(result: qm.Assignment | None) -> float | None:
        if result is None:
            return None
        sign = -1 if arguments["maximize"] else 1
        if cost.size > MAX_VERIFIED_ENTRIES and not options.thorough:
            check_prices(sign * np.asarray(cost), result, arguments.get("groups"))
        elif not qm.verify(cost, result.labels, **arguments):
            raise RuntimeError("verify rejects the labels of assign")
        return sign * result.total

    timing = options.time_own_job("ours", Job(solve, summarize))
    return None if timing.summary is None and not timing.timed_out else timing


def run_label_suite(options: Options) -> Iterator[Row]:
    partition_table = Table("Several labels a row: time over NumPy's `argpartition`")
    peer_table = Table("Several labels a row: speed-up over OR-Tools", higher_is_better=True)

    def make_problem(family: str, n: int, k: int, label_count: int) -> tuple[Any, Arguments]:
        cost, arguments = make_costs(family, n, k)
        if (n, k, label_count) == REVIEW_SHAPE:
            limits = {"max_counts": MAX_REVIEWS}
        else:
            limits = {"counts": families.compute_equal_counts(n * label_count, k)}
        return cost, arguments | limits | {"labels_per_row": label_count}

    @cache
    def time_ours(*key: Any) -> tuple[Timing | None, Timing]:
        cost, arguments = make_problem(*key)
        partition = partial(np.asarray(cost).argpartition, arguments["labels_per_row"] - 1, axis=1)
        return time_solve(options, cost, arguments), Timing("argpartition", time_call(partition))

    def compare_with_partition(*key: Any) -> Measurement | None:
        ours, baseline = time_ours(*key)
        return ours and partition_table.compare(ours, baseline)

    def compare_with_peer(*key: Any) -> Measurement | None:
        if (ours := time_ours(*key)[0]) is None:
            return None
        problem = replace(peers.Transport.from_arguments(*make_problem(*key)), label_count=key[-1])
        timeout = max(
            options.peer_timeout, min(MAX_MEASURED_SPEED_UP * ours.seconds, MAX_PEER_SECONDS)
        )
        peer = time_job("OR-Tools", peers.list_transport_peers(problem)["OR-Tools"], timeout)
        if not check_total(peer, ours.summary):
            log_message(f"  excluded: OR-Tools has total {peer.summary}, not {ours.summary}")
            return None
        return peer_table.compare(ours, peer)

    def format_work(shape: Shape) -> str:
        return f"{format_shape(shape[:2])}, {shape[2]} labels"

    small, large = ROUTING_SHAPES
    for table, compare, shapes, default_families in [
        (partition_table, compare_with_partition, [small], FAMILIES),
        (partition_table, compare_with_partition, [large], FEW_FAMILIES),
        (peer_table, compare_with_peer, [small, REVIEW_SHAPE], FEW_FAMILIES),
        (peer_table, compare_with_peer, [large], FEW_FAMILIES[:1]),
    ]:
        # A shape from the command line replaces only the first ones of each table.
        if small in shapes or not options.shapes:
            selected = select_families(options, default_families)
            yield from options.measure_rows(table, shapes, selected, compare, format_work)


def run_limit_suite(options: Options) -> Iterator[Row]:
    table = Table("Soft and joint limits: time over that with hard limits")

    @cache
    def solve_hard(family: str, n: int, k: int) -> tuple[Any, Arguments, Timing | None]:
        cost, arguments = make_costs(family, n, k)
        return cost, arguments, time_solve(options, cost, arguments)

    def build_soft(cost: Any, arguments: Arguments, exponent: int) -> Arguments:
        # About half of the categories miss their limit, by about 1% under a convex penalty.
        penalty = np.median(abs(qm.assign(cost, **arguments).prices))
        penalty /= (len(cost) / cost.shape[1] / 100) ** (exponent - 1)
        return {"excess_cost": penalty, "deficit_cost": penalty, "penalty_exponent": exponent}

    def build_joint(cost: Any, _: Arguments) -> Arguments:
        (n, k), share = cost.shape, -(-len(cost) // cost.shape[1])
        pairs = [range(start, min(start + 2, k)) for start in range(0, k, 2)]
        limits = [qm.JointLimit(pair, max_count=share * len(pair)) for pair in pairs]
        return {"max_counts": min(share * 5 // 4, n), "joint_limits": limits}

    variants: dict[str, Callable[[Any, Arguments], Arguments]] = {
        "linear penalties": partial(build_soft, exponent=1),
        "quadratic penalties": partial(build_soft, exponent=2),
        '`reject="minimize"`': lambda cost, _: {
            "max_counts": len(cost) * 9 // 10 // cost.shape[1],
            "reject": "minimize",
        },
        "joint limits": build_joint,
    }

    def measure(variant: str, family: str, n: int, k: int) -> Measurement | None:
        cost, arguments, hard = solve_hard(family, n, k)
        if hard is None or hard.timed_out:
            return None
        ours = time_solve(options, cost, arguments | variants[variant](cost, arguments))
        return ours and table.compare(ours, replace(hard, name="hard limits"))

    for variant in variants:
        for row in options.measure_rows(table, [LIMIT_SHAPE], FAMILIES, partial(measure, variant)):
            yield replace(row, work=f"{row.work}, {variant}")


def run_group_suite(options: Options) -> Iterator[Row]:
    table = Table("Groups: time over `argmin`")
    make_cached_costs = cache(make_costs)

    def measure(
        is_coupled: bool, family: str, n: int, k: int, group_count: int
    ) -> Measurement | None:
        cost, arguments = make_cached_costs(family, n, k)
        rng = np.random.default_rng(0)
        groups, labels = rng.permutation(n) % group_count, rng.permutation(n) % k
        counts = np.bincount(groups * k + labels, minlength=group_count * k).reshape(-1, k)
        # Coupled groups have ceilings that bind, under equal counts for the categories.
        limits = {"counts": counts.sum(axis=0), "group_max_counts": counts + 1 + counts // 100}
        arguments = (
            arguments | {"groups": groups} | (limits if is_coupled else {"group_counts": counts})
        )
        ours = time_solve(options, cost, arguments)
        argmin = Timing("argmin", time_call(partial(np.asarray(cost).argmin, axis=1)))
        return ours and table.compare(ours, argmin)

    selected = select_families(options, ["uniform", "ranks"])
    for is_coupled, limits in [(False, "exact counts"), (True, "ceilings and overall counts")]:
        yield from options.measure_rows(
            table,
            GROUP_SHAPES,
            selected,
            partial(measure, is_coupled),
            lambda shape, limits=limits: (
                f"{format_shape(shape[:2])}, {shape[2]:,} groups, {limits}"
            ),
        )


def run_revision_suite(options: Options) -> Iterator[Row]:
    table = Table("Revising a result: time over that of one solve")

    @cache
    def time_calls(family: str, n: int, k: int) -> dict[str, Timing]:
        """Time each call after the first row has left a solved problem."""
        cost, arguments = make_costs(family, n, k)
        arguments["max_counts"] = -(-n // k)
        try:
            previous_labels, cost = qm.assign(cost, **arguments).labels[1:], cost[1:]
        except qm.InfeasibleError:
            return {}
        solve = partial(qm.assign, cost, **arguments)
        result = solve()
        # Two rows that can swap their labels give a move that is feasible.
        labels, is_allowed = result.labels, np.isfinite(np.asarray(cost))
        row, column = next(
            (row, int(labels[can_swap.argmax()]))
            for row, label in enumerate(labels)
            if (
                can_swap := is_allowed[row, labels] & is_allowed[:, label] & (labels != label)
            ).any()
        )
        jobs = {
            "solve": Job(solve),
            "`previous_labels`": Job(
                partial(solve, previous_labels=previous_labels), attrgetter("total")
            ),
            "`explain_move`": Job(partial(qm.explain_move, cost, result, row, column, **arguments)),
        }
        timings = {name: options.time_own_job(name, job) for name, job in jobs.items()}
        total = timings["`previous_labels`"].summary
        if total is not None and not np.isclose(total, result.total, rtol=1e-9):
            raise RuntimeError(f"previous_labels changes the total from {result.total} to {total}")
        return timings

    def measure(name: str, *key: Any) -> Measurement | None:
        timings = time_calls(*key)
        return table.compare(timings[name], timings["solve"]) if timings else None

    for name in ("`previous_labels`", "`explain_move`"):
        for shapes, default_families in zip(REVISION_SHAPES, [FAMILIES, FEW_FAMILIES], strict=True):
            if shapes == REVISION_SHAPES[0] or not options.shapes:
                selected = select_families(options, default_families)
                for row in options.measure_rows(table, [shapes], selected, partial(measure, name)):
                    yield replace(row, work=f"{row.work}, {name}")


CONSTRAINT_SUITES = {
    "labels": run_label_suite,
    "soft-limits": run_limit_suite,
    "groups": run_group_suite,
    "revisions": run_revision_suite,
}
