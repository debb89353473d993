"""Times random calls in cumat and in eager PyTorch, and prints those in which cumat does worst.

Needs PyTorch and the built `random_calls` benchmark, which draws the calls.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import torch
from data import DEVICE, ELEMENTS
from eager import prepare
from timing import Call

Result = dict[str, Any]


def seconds(call: Call, sample_seconds: float) -> float:
    def sample(calls: int) -> float:
        torch.get_device_module(DEVICE).synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.get_device_module(DEVICE).synchronize()
        return (time.perf_counter() - start) / calls

    sample(1)
    estimate = sample(1)
    calls = int(sample_seconds / estimate)
    return median(sample(calls) for _ in range(3)) if calls else min(estimate, sample(1))


def torch_seconds(call: Result, sample_seconds: float) -> float:
    """If a share of the rows already takes longer than cumat's call, that time stands for all."""
    if call["trial"] and call["cumat_s"] > 1e-4:
        trial = seconds(prepare(call["trial"]), sample_seconds)
        if trial > call["cumat_s"]:
            return trial
    return seconds(prepare(call["workload"]), sample_seconds)


def print_worst(title: str, calls: list[Result], peer: str) -> None:
    print(f"\n{title}\n{'':<58}{'cumat us':>10}{'torch us':>10}{'speed':>7}")
    for call in sorted(calls, key=lambda it: it[peer] / it["cumat_s"])[:10]:
        name = "{operation:<15}{element:<5}{rows:>11} x {cols:<8}{few:>6} {twist:<8}".format(**call)
        ours, theirs = call["cumat_s"] * 1e6, call[peer] * 1e6
        print(f"{name}{ours:>10.1f}{theirs:>10.1f}{theirs / ours:>7.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the binary.")
    parser.add_argument("seed")
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[1] / "random_calls")
    parser.add_argument("--output", type=Path, help="write all the times to this JSON file")
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        drawn = Path(folder) / "calls.json"
        command = [args.binary.resolve(), args.seed, *options, "--output", drawn]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        run = json.loads(drawn.read_text())
    calls: list[Result] = run["calls"]

    def calls_of(*operations: str) -> list[Result]:
        return [it for it in calls if it["workload"]["operation"] in operations]

    additions = calls_of("ScatterAdd", "PoolGradient")
    sums = [it for it in additions if ELEMENTS[it["element"]].is_floating_point]
    # Like an atomic sum, PyTorch's scatter does not settle duplicates unless it is told to.
    scatters = calls_of("Scatter")
    torch.sparse.check_sparse_tensor_invariants.disable()
    for call in calls:
        call["torch_s"] = torch_seconds(call, run["sample_s"])
    torch.use_deterministic_algorithms(True)
    for call in sums + scatters:
        call["deterministic_s"] = torch_seconds(call, run["sample_s"])

    print_worst("The worst calls", [it for it in calls if it not in sums], "torch_s")
    print_worst("Float scatter-adds, beside atomic ones", sums, "torch_s")
    print_worst("Float scatter-adds, beside deterministic ones", sums, "deterministic_s")
    print_worst("Scatters, beside deterministic ones", scatters, "deterministic_s")
    if args.output:
        args.output.write_text(json.dumps(calls, indent=1) + "\n")


if __name__ == "__main__":
    main()
