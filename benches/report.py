"""Rewrites the tables in docs/performance.md from a run, and draws the first as a chart."""

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

DOCS = Path(__file__).resolve().parents[1] / "docs"
BEGIN, END = "<!-- table: begin -->\n", "<!-- table: end -->"
# A cache can pass the limit several times over, which would squash the other bars.
LONGEST_BAR = 1.25


@dataclass(frozen=True)
class Case:
    name: str
    # Whether it is in the first table and the chart.
    is_bulk: bool
    gigabytes: float
    cumat_s: float
    limit_s: float | None
    # The fastest peer's name and time.
    best: tuple[str, float] | None
    failed: list[str]


def parse(case: dict[str, Any]) -> Case:
    best = min(case["peers_s"].items(), key=lambda peer: peer[1], default=None)
    failed = list(case.get("failed", {}))
    name, gigabytes = case["case"], case["bytes"] / 1e9
    return Case(name, case["is_bulk"], gigabytes, case["cumat_s"], case["limit_s"], best, failed)


def rate(case: Case, seconds: float) -> str:
    value = case.gigabytes / seconds
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def row(case: Case) -> str:
    share = f"{case.limit_s / case.cumat_s:.0%}" if case.limit_s else ""
    peer = ["", "", ""]
    if case.best:
        name, seconds = case.best
        peer = [name, rate(case, seconds), f"{seconds / case.cumat_s:.2f}x"]
    micros = case.cumat_s * 1e6
    time = f"{micros:,.0f}" if micros >= 100 else f"{micros:.1f}"
    return f"| {' | '.join([f'`{case.name}`', time, rate(case, case.cumat_s), share, *peer])} |"


def table(cases: list[Case]) -> str:
    lines = [
        "| Case | us | GB/s | Share of the limit | Best peer | Its GB/s | cumat's speed over it |",
        "|---|--:|--:|--:|---|--:|--:|",
        *map(row, cases),
    ]
    if failed := [f"`{case.name}` ({', '.join(case.failed)})" for case in cases if case.failed]:
        lines += ["", f"Peers that failed, and so are not counted: {'; '.join(failed)}."]
    return "\n".join(lines) + "\n"


def chart(gpu: str, cases: list[Case]) -> Figure:
    limited = [(case, case.limit_s) for case in cases if case.limit_s]
    ours = [(y - 0.2, limit / case.cumat_s, "") for y, (case, limit) in enumerate(limited)]
    theirs = [
        (y + 0.2, limit / case.best[1], case.best[0])
        for y, (case, limit) in enumerate(limited)
        if case.best
    ]
    figure = Figure(figsize=(9, 1.2 + 0.36 * len(limited)), facecolor="white", layout="constrained")
    axes = figure.subplots()
    for label, color, bars in ("cumat", "#1f6fb5", ours), ("best peer", "#b9bfc7", theirs):
        places, shares = [bar[0] for bar in bars], [min(bar[1], LONGEST_BAR) for bar in bars]
        drawn = axes.barh(places, shares, height=0.38, color=color, label=label)
        texts = [f"{share:.0%}  {name}".rstrip() for _, share, name in bars]
        axes.bar_label(drawn, texts, padding=3, fontsize=7.5, color="#333333")
    axes.axvline(1, color="#d0d0d0", linewidth=0.8, zorder=0)
    axes.set_yticks(range(len(limited)), [case.name for case, _ in limited], fontsize=9)
    axes.set_ylim(len(limited) - 0.3, -0.7)
    # The margin is for the labels.
    axes.set_xlim(0, 1.15 * LONGEST_BAR)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_xlabel(f"Share of the limit (longer is faster; bars stop at {LONGEST_BAR:.0%})")
    axes.set_title(gpu, loc="left", fontsize=11)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)
    return figure


def split(run: dict[str, Any]) -> tuple[list[Case], list[Case]]:
    """The bulk cases, and the others."""
    cases = [parse(case) for case in run["cases"]]
    return [case for case in cases if case.is_bulk], [case for case in cases if not case.is_bulk]


def section(run: dict[str, Any]) -> str:
    source = f"Measured on one {run['gpu']}, at commit `{run['commit'][:12]}`.\n"
    return "\n".join([source, *(table(cases) for cases in split(run) if cases)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="written by benches/peers/compare.py")
    parser.add_argument("--docs", type=Path, default=DOCS, help="the folder of performance.md")
    args = parser.parse_args()
    run = json.loads(args.results.read_text())

    page = args.docs / "performance.md"
    head, _, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, end, tail = rest.partition(END)
    if not end:
        sys.exit(f"{page} needs a line {BEGIN.strip()} and, after it, a line {END}")
    page.write_text(f"{head}{BEGIN}{section(run)}\n{END}{tail}", encoding="utf-8")

    # With a fixed salt and no date, equal results give an equal file.
    matplotlib.rcParams["svg.hashsalt"] = "cumat"
    figure = chart(run["gpu"], split(run)[0])
    figure.savefig(args.docs / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
