"""Measurements, and the Markdown tables that show them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from timing import Timing


@dataclass(frozen=True)
class Measurement:
    """One figure on one input. After a timeout, `value` is only a bound on the true figure."""

    value: float
    is_lower_bound: bool = False
    is_upper_bound: bool = False
    #: The same figure with quotamatch on one thread.
    one_thread: Measurement | None = None
    our_seconds: float | None = None
    note: str = ""

    def format(self, unit: str) -> str:
        prefix = ["", "at least ", "at most ", "roughly "][
            self.is_lower_bound + 2 * self.is_upper_bound
        ]
        return f"{prefix}{format_number(self.value)}{unit}"


@dataclass(frozen=True)
class Table:
    """What a figure means."""

    title: str
    higher_is_better: bool = False
    unit: str = "x"

    def compare(
        self,
        ours: Timing,
        baseline: Timing,
        one_thread: Timing | None = None,
        baseline_one_thread: Timing | None = None,
    ) -> Measurement:
        """Return the speed-up over `baseline` if higher is better, and otherwise its inverse."""
        numerator, denominator = (baseline, ours) if self.higher_is_better else (ours, baseline)
        return Measurement(
            numerator.seconds / denominator.seconds,
            is_lower_bound=numerator.timed_out,
            is_upper_bound=denominator.timed_out,
            one_thread=one_thread and self.compare(one_thread, baseline_one_thread or baseline),
            our_seconds=ours.seconds,
            note=", ".join(map(str, filter(None, [ours, one_thread, baseline]))),
        )


@dataclass(frozen=True)
class Row:
    """One shape of input, measured on each family."""

    table: Table
    work: str
    families: dict[str, Measurement]

    def find_worst_family(self) -> str:
        sign = 1 if self.table.higher_is_better else -1
        return min(self.families, key=lambda family: sign * self.families[family].value)

    def format_summary(self) -> dict[str, str]:
        measurements, unit = list(self.families.values()), self.table.unit
        cells, mean = {"Work": self.work}, _compute_mean(measurements).format(unit)
        if len(measurements) == 1:
            cells["Result"] = mean
        else:
            worst = self.find_worst_family()
            cells["Geometric mean"] = mean
            cells["Worst"] = f"{self.families[worst].format(unit)} ({worst})"
        if one_thread := [each.one_thread for each in measurements if each.one_thread]:
            cells["One thread"] = _compute_mean(one_thread).format(unit)
        if seconds := [each.our_seconds for each in measurements if each.our_seconds]:
            cells["Our ms"] = format_number(geometric_mean(seconds) * 1e3)
        return cells


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_markdown(rows: Sequence[Row]) -> str:
    """Return two tables for each title: a summary of each row, and the families, worst first."""
    lines = []
    for table in dict.fromkeys(row.table for row in rows):
        members = [row for row in rows if row.table == table]
        lines += [f"### {table.title}", ""]
        lines += _format_table([row.format_summary() for row in members])
        lines += _format_table(_rank_by_worst_row([r for r in members if len(r.families) > 1]))
    return "\n".join(lines)


def _compute_mean(measurements: Sequence[Measurement]) -> Measurement:
    """Return the geometric mean. It is a bound if any of `measurements` is."""
    values = [each.value for each in measurements]
    is_lower_bound = any(each.is_lower_bound for each in measurements)
    is_upper_bound = any(each.is_upper_bound for each in measurements)
    return Measurement(geometric_mean(values), is_lower_bound, is_upper_bound)


def _rank_by_worst_row(rows: Sequence[Row]) -> list[dict[str, str]]:
    """Return one line for each family, ordered by its worst figure in any of `rows`."""
    figures = sorted(
        (measurement.value * (1 if row.table.higher_is_better else -1), family)
        for row in rows
        for family, measurement in row.families.items()
    )
    return [
        {"Family": family}
        | {
            row.work: row.families[family].format(row.table.unit)
            for row in rows
            if family in row.families
        }
        for family in dict.fromkeys(family for _, family in figures)
    ]


def _format_table(records: Sequence[dict[str, str]]) -> Iterable[str]:
    if not records:
        return []
    header = list(dict.fromkeys(name for record in records for name in record))
    body = [[record.get(name, "") for name in header] for record in records]
    return [*(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *body]), ""]
