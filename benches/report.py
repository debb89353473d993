"""Rewrites the tables in docs/performance.md and README.md from a run, and draws the chart."""

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

ROOT = Path(__file__).resolve().parents[1]
BEGIN, END = "<!-- table: begin -->\n", "<!-- table: end -->"
# A cache can pass the limit several times over, which would squash the other bars.
LONGEST_BAR = 1.25
# The cases in the README, and its words for them. The limit of the first is a large copy.
HEADLINES = {
    "gather-512B": "Gather 2^20 rows of 512 bytes",
    "scan-32768x4096": "Prefix sum along 32,768 x 4,096",
    "reduce-sum-32768x4096": "Sum along 32,768 x 4,096",
    "softmax-bf16-16384x4096": "Softmax along 16,384 x 4,096 `bf16`s",
    "bags-max-2097152x64-131072": "Maxima of 2^21 rows of 64, in bags of skewed lengths",
    "own-map-swiglu-bf16-16384x4096": "Your own `silu(a) * b`, on 16,384 x 4,096 `bf16`s",
    "own-scan-affine-1x67108864": "Your own scan of 2^26 affine maps",
    "train-scatter-add-uniform": "Repeatable scatter-add of 2^20 rows of 128",
    "tables-step-uniform": "A training step of 26 embedding tables",
    "pool-packed8-65536x32x128": "Pool 65,536 bags of 32 rows of 8 bits",
    "sort-u32-1x67108864": "Sort 2^26 `u32`s, in four passes",
    "topk-64x128256x50": "Top 50 of 64 x 128,256",
    "draw-64x128256-k50-p0.9": "Draw 64 tokens, with top-k and top-p",
    "serve-64x128256": "The same with a mask, penalties and log-probabilities",
    "moe-dispatch-16384x7168-8of256": "Dispatch 16,384 tokens to 8 of 256 experts",
}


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

    def micros(self) -> str:
        return number(self.cumat_s * 1e6)

    def rate(self, seconds: float) -> str:
        return number(self.gigabytes / seconds)

    def share(self) -> str:
        return f"{self.limit_s / self.cumat_s:.0%}" if self.limit_s else ""

    def speedup(self) -> str:
        return f"{self.best[1] / self.cumat_s:.2f}x" if self.best else ""


def parse(case: dict[str, Any]) -> Case:
    best = min(case["peers_s"].items(), key=lambda peer: peer[1], default=None)
    failed = list(case.get("failed", {}))
    name, gigabytes = case["case"], case["bytes"] / 1e9
    return Case(name, case["is_bulk"], gigabytes, case["cumat_s"], case["limit_s"], best, failed)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def markdown(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def row(case: Case) -> str:
    peer = (case.best[0], case.rate(case.best[1])) if case.best else ("", "")
    ours = case.micros(), case.rate(case.cumat_s), case.share()
    return markdown(f"`{case.name}`", *ours, *peer, case.speedup())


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
    source = f"Measured on one {run['gpu']}.\n"
    return "\n".join([source, *(table(cases) for cases in split(run) if cases)])


def headlines(run: dict[str, Any]) -> str:
    by_name = {case.name: case for case in map(parse, run["cases"])}
    if missing := [name for name in HEADLINES if name not in by_name]:
        sys.exit(f"README.md is left as it was, since the run lacks {', '.join(missing)}")
    cases = [by_name[name] for name in HEADLINES]
    copy = next(case.rate(case.limit_s) for case in cases if case.limit_s)
    lines = [
        f"On one {run['gpu']}, where a large copy moves {copy} GB/s:",
        "",
        "| Operation | us | Share of a copy's speed | Over the best of PyTorch, CuPy and CUB |",
        "|---|--:|--:|--:|",
        *(markdown(HEADLINES[it.name], it.micros(), it.share(), it.speedup()) for it in cases),
    ]
    return "\n".join(lines) + "\n"


def rewrite(page: Path, text: str) -> None:
    """Replaces what is between the page's markers."""
    head, _, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, end, tail = rest.partition(END)
    if not end:
        sys.exit(f"{page} needs a line {BEGIN.strip()} and, after it, a line {END}")
    page.write_text(f"{head}{BEGIN}{text}\n{END}{tail}", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="written by benches/peers/compare.py")
    parser.add_argument("--root", type=Path, default=ROOT, help="the folder of README.md and docs")
    args = parser.parse_args()
    run = json.loads(args.results.read_text())

    rewrite(args.root / "docs/performance.md", section(run))

    # With a fixed salt and no date, equal results give an equal file.
    matplotlib.rcParams["svg.hashsalt"] = "cumat"
    figure = chart(run["gpu"], split(run)[0])
    figure.savefig(args.root / "docs/performance.svg", metadata={"Date": None, "Creator": None})

    rewrite(args.root / "README.md", headlines(run))


if __name__ == "__main__":
    main()
