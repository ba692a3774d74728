"""Draw the speed-ups over the peers into docs/images, from a file that `--json` wrote."""

import json
import sys
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

IMAGE = Path(__file__).resolve().parents[1] / "docs" / "images" / "speed-ups.png"


def main() -> None:
    all_rows = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    rows = [row for row in all_rows if "fastest peer" in row["table"]["title"]]
    figure = Figure(figsize=(10, 1 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for index, row in enumerate(rows):
        for result in row["families"].values():
            axes.plot(
                result["value"], index, ">C0" if result["is_lower_bound"] else "oC0", alpha=0.4
            )
        speedups = {family: result["value"] for family, result in row["families"].items()}
        axes.plot(geometric_mean(speedups.values()), index, "k|", markersize=14)
        worst = min(speedups, key=speedups.__getitem__)
        axes.annotate(f"{worst}  ", (speedups[worst], index), ha="right", va="center", fontsize=7)
    axes.plot([], [], "oC0", alpha=0.4, label="a family")
    axes.plot([], [], ">C0", alpha=0.4, label="at least")
    axes.plot([], [], "k|", markersize=14, label="geometric mean")
    axes.axvline(1, color="gray")
    axes.margins(x=0.3)
    names = [f"{row['table']['title'].split('`')[1]}, {row['work']}" for row in rows]
    axes.set_yticks(range(len(rows)), names)
    axes.set(xscale="log", xlabel="times faster than the fastest peer", ylim=(len(rows), -1))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.grid(alpha=0.3)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.savefig(IMAGE, dpi=110)
    print(IMAGE)


if __name__ == "__main__":
    main()
