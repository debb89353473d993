"""Times random calls in cumat and in eager PyTorch, and prints those in which cumat does worst.

Needs PyTorch and the built `random_calls` benchmark, which draws the calls. It fails if a call does, or is under
its floor.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

Result = dict[str, Any]

# The least speed over PyTorch's that a call should have.
FLOOR = 0.9
# That of scatters and float scatter-adds. PyTorch's take duplicates in any order, which is less work.
UNORDERED_FLOOR = 0.6

SCATTERS = ("scatter", "scatter_cols", "scatter_along", "copy_rows", "copy_within")
SCATTER_ADDS = ("scatter_add", "pool_gradient", "pool_max_gradient", "stochastic_update")


def is_unordered(call: Result) -> bool:
    is_float = call["element"] in ("bf16", "f32", "f64")
    return call["operation"] in SCATTERS or (call["operation"] in SCATTER_ADDS and is_float)


def speed(call: Result, peer: str = "torch") -> float:
    return float(call[f"{peer}_s"] / call["cumat_s"])


def print_calls(
    title: str, calls: list[Result], most: int | None = None, peer: str = "torch"
) -> None:
    """The worst first."""
    print(
        f"\n{title}" + (f"\n{'':<56}{'cumat us':>10}{'torch us':>10}{'speed':>7}" if calls else "")
    )
    for call in sorted(calls, key=lambda it: speed(it, peer))[:most]:
        ours, theirs = call["cumat_s"] * 1e6, call[f"{peer}_s"] * 1e6
        note = "  at least" if call[f"{peer}_is_trial"] else ""
        print(f"{call['call']:<56}{ours:>10.1f}{theirs:>10.1f}{theirs / ours:>7.2f}{note}")


def report(calls: list[Result]) -> bool:
    """Whether every call ran and reached its floor."""
    timed, failed = [it for it in calls if "error" not in it], [it for it in calls if "error" in it]
    groups = [
        (
            "scatters and float scatter-adds",
            [it for it in timed if is_unordered(it)],
            UNORDERED_FLOOR,
        ),
        ("other calls", [it for it in timed if not is_unordered(it)], FLOOR),
    ]
    for name, group, floor in groups:
        passed = [it for it in group if speed(it) >= floor]
        print_calls(f"The worst {name} that reach {floor}", passed, 10)
    if settled := [it for it in timed if "deterministic_s" in it]:
        print_calls("The worst beside deterministic ones", settled, 10, "deterministic")
    misses = 0
    for name, group, floor in groups:
        missed = [it for it in group if speed(it) < floor]
        print_calls(f"{len(missed)} of {len(group)} {name} are under {floor}", missed)
        misses += len(missed)
    print()
    for call in failed:
        print(f"{call['call']} failed in {call['error']}")
    if timed:
        print(f"The median speed over PyTorch's is at least {median(map(speed, timed)):.2f}.")
    print(f"Of {len(calls)} calls, {misses} are under their floor and {len(failed)} failed.")
    return not misses and not failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the binary.")
    parser.add_argument("seeds", nargs="+", help="or the names of calls, as they are printed")
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[1] / "random_calls")
    parser.add_argument("--output", type=Path, help="write all the times to this JSON file")
    parser.add_argument(
        "--deterministic", action="store_true", help="time PyTorch's ordered scatters too"
    )
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        drawn = Path(folder) / "calls.json"
        command = [args.binary.resolve(), *args.seeds, *options, "--output", drawn]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL):
            # This takes seconds, in which the driver compiles cumat's kernels. It leaves the GPU alone.
            from eager_times import add_times
        if not drawn.exists():
            sys.exit("cumat's side did not finish")
        run = json.loads(drawn.read_text())
    calls: list[Result] = run["calls"]
    add_times(calls, run["sample_s"])
    if args.deterministic:
        add_times([it for it in calls if is_unordered(it)], run["sample_s"], is_deterministic=True)
    if args.output:
        args.output.write_text(json.dumps(calls, indent=1) + "\n")
    sys.exit(0 if report(calls) else 1)


if __name__ == "__main__":
    main()
