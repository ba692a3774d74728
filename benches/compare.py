"""Compare quotamatch with its peers. Tables go to standard output, raw times to standard error."""

import argparse
import json
import os
import platform
import sys
import time
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import quotamatch

PACKAGES = "numpy scipy POT ortools pylmcf laprust lapx scikit-learn k-means-constrained dask"


def _describe_environment() -> str:
    machine = f"{platform.system()} {platform.machine()}, {os.process_cpu_count()} cores"
    versions = ", ".join(f"{package} {version(package)}" for package in PACKAGES.split())
    ours = f"quotamatch {quotamatch.__version__}"
    return f"{machine}, Python {platform.python_version()}, {ours}, {versions}.\n"


def _parse_shape(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split("x")))


def main() -> None:
    # Imported here, so that the processes of the Dask suite do not load every peer.
    from constraint_suites import CONSTRAINT_SUITES
    from extra_suites import EXTRA_SUITES
    from harness import Options
    from point_suites import POINT_SUITES
    from posterior_suites import POSTERIOR_SUITES
    from report import Row, format_markdown
    from suites import SUITES
    from table_suites import TABLE_SUITES
    from transport_suites import TRANSPORT_SUITES

    extra_suites = (
        EXTRA_SUITES
        | CONSTRAINT_SUITES
        | TABLE_SUITES
        | POINT_SUITES
        | POSTERIOR_SUITES
        | TRANSPORT_SUITES
    )
    all_suites = SUITES | extra_suites
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument(
        "suites",
        nargs="*",
        choices=[*all_suites, "all"],
        metavar="suite",
        help=f"by default {', '.join(SUITES)}; on request {', '.join(extra_suites)}, or all",
    )
    parser.add_argument(
        "--shape",
        nargs="+",
        type=_parse_shape,
        default=[],
        help="shapes such as 10000x100, which replace those with as many dimensions",
    )
    parser.add_argument("--family", nargs="+", default=[], help="only these, such as ranks")
    parser.add_argument("--thorough", action="store_true", help="time every peer at full size")
    parser.add_argument("--timeout", type=float, default=5, help="seconds for a call of ours")
    parser.add_argument("--peer-timeout", type=float, default=1, help="seconds for a peer's call")
    parser.add_argument("--json", type=Path, help="also write every measurement to this file")
    arguments = parser.parse_args()

    options = Options(
        shapes=tuple(arguments.shape),
        families=tuple(arguments.family),
        thorough=arguments.thorough,
        timeout=arguments.timeout,
        peer_timeout=arguments.peer_timeout,
    )
    print(_describe_environment(), flush=True)
    all_rows: list[Row] = []
    for name in all_suites if "all" in arguments.suites else arguments.suites or SUITES:
        print(name, file=sys.stderr)
        start = time.perf_counter()
        if rows := list(all_suites[name](options)):
            print(format_markdown(rows), flush=True)
        print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
        all_rows += rows
        if arguments.json:
            arguments.json.write_text(json.dumps([asdict(row) for row in all_rows], indent=1))
    if not all_rows:
        parser.error("no selected suite has that shape and family")


if __name__ == "__main__":
    main()
