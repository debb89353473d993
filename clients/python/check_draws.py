"""Tests `npy draw` on real logits: under each filter, its draws must fit the exact distribution.

LOGITS.npy holds a few rows of a language model's logits, as float16 or float32.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Right draws get a higher score once in 300,000 tests.
MOST_MISFIT = 4.5
# Tokens are pooled until this many draws are expected.
CELL_DRAWS = 10


@dataclass(frozen=True)
class Options:
    temperature: float = 1.0
    top_k: int = 1 << 30
    top_p: float = 1.0
    min_p: float = 0.0

    def flags(self) -> list[str]:
        changed = asdict(self).items() - asdict(Options()).items()
        return [f"--{name.replace('_', '-')}={value}" for name, value in sorted(changed)]


FILTERS = [
    Options(),
    Options(temperature=0.7),
    Options(top_k=50),
    Options(top_p=0.9),
    Options(min_p=0.05),
    Options(temperature=1.3, top_k=200, top_p=0.95, min_p=0.01),
]


def probabilities(logits: Floats, options: Options) -> Floats:
    order = np.argsort(-logits, kind="stable")[: options.top_k]
    weights = np.exp((logits[order] - logits[order[0]]) / options.temperature)
    ahead = (np.cumsum(weights) - weights) / weights.sum()
    kept = ((ahead < options.top_p) | (options.top_p == 1)) & (weights >= options.min_p)
    result = np.zeros_like(logits)
    result[order[kept]] = weights[kept] / weights[kept].sum()
    return result


def misfit(tokens: NDArray[np.int64], chances: Floats) -> tuple[float, int]:
    """Pearson's statistic as a standard normal score (Wilson and Hilferty), and its cells."""
    if tokens.min() < 0 or not chances[tokens].all():
        return np.inf, 0
    cells: list[list[float]] = []
    found, expected = 0.0, 0.0
    counts = np.bincount(tokens, minlength=len(chances))
    # From the rarest up, so that the likeliest token closes the last cell.
    for token in np.argsort(chances, kind="stable"):
        found, expected = found + counts[token], expected + chances[token] * len(tokens)
        if expected >= CELL_DRAWS:
            cells.append([found, expected])
            found, expected = 0.0, 0.0
    if len(cells) < 2:
        return 0.0, len(cells)
    cells[-1] = [cells[-1][0] + found, cells[-1][1] + expected]
    freedom = len(cells) - 1
    statistic = sum((count - mean) ** 2 / mean for count, mean in cells)
    variance = 2 / (9 * freedom)
    return ((statistic / freedom) ** (1 / 3) - 1 + variance) / variance**0.5, len(cells)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("npy", help="the built example")
    parser.add_argument("logits", metavar="LOGITS.npy")
    parser.add_argument("--device", choices=["cpu", "cuda", "emulated"], default="cuda")
    parser.add_argument("--draws", type=int, default=2000, help="for each row and filter")
    args = parser.parse_args()
    if args.draws < 2 * CELL_DRAWS:
        parser.error(f"--draws is {args.draws}; a test needs at least {2 * CELL_DRAWS}")

    scores: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        copies, output = Path(folder) / "logits.npy", Path(folder) / "tokens.npy"
        for number, row in enumerate(np.atleast_2d(np.load(args.logits))):
            np.save(copies, np.tile(row, (args.draws, 1)))
            for options in FILTERS:
                command = [args.npy, "--device", args.device, "draw", *options.flags()]
                command += [f"--seed={len(scores)}", str(copies), "-o", str(output)]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
                chances = probabilities(row.astype(np.float64), options)
                score, cells = misfit(np.load(output), chances)
                scores.append(score)
                verdict = "ok" if score < MOST_MISFIT else "FAILED"
                name = " ".join(options.flags()) or "no filter"
                print(f"row {number}, {name}: z = {score:.2f} over {cells} cells, {verdict}")
    passed = sum(score < MOST_MISFIT for score in scores)
    print(f"{args.device}: {passed} passed, {len(scores) - passed} failed")
    return 0 if passed == len(scores) else 1


if __name__ == "__main__":
    sys.exit(main())
