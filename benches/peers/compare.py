"""Times cumat and its peers on one GPU, and writes the results as JSON.

Needs PyTorch, CuPy, nvcc and the built `compare` benchmark.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from worker import Worker, WorkerError

ROOT = Path(__file__).resolve().parents[2]

Case = dict[str, Any]


def commit() -> str:
    """A bundle has no checkout, so it names its commit in a file."""
    if (ROOT / "commit").is_file():
        return (ROOT / "commit").read_text().strip()
    try:
        return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def time_cumat(binary: Path, names: list[str]) -> list[Case]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "cumat.json"
        subprocess.run([str(binary.resolve()), *names, "--output", str(output)], check=True)
        return [{**case, "peers_s": {}} for case in json.loads(output.read_text())]


def add_peers(worker: Worker, case: Case, task: dict[str, Any]) -> None:
    def fail(what: str, error: WorkerError) -> None:
        print(f"{case['case']}: {what} FAILED: {error}\n{error.details}", file=sys.stderr)
        case.setdefault("failed", {})[what] = str(error)

    try:
        if task["limit_is_empty_launch"]:
            # cumat cannot launch nothing, so it could only time its cheapest call.
            launch_s = worker.call("empty_launch_seconds", task["timing"])
            case["limit_s"] = min(case["limit_s"], launch_s)
        peers = worker.call("peer_names", task["workload"])
    except WorkerError as error:
        fail("setup", error)
        return
    for peer in peers:
        try:
            case["peers_s"][peer] = worker.call("time_peer", task["workload"], task["timing"], peer)
        except WorkerError as error:
            fail(peer, error)


def save(results: dict[str, Any], path: Path) -> None:
    """By renaming, so that a run that is cut short leaves a whole file."""
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(results, indent=1) + "\n")
    partial.replace(path)


def print_table(cases: list[Case]) -> None:
    print(f"{'case':<32}{'GB/s':>8}{'of limit':>10}  {'best peer':<26}{'GB/s':>8}{'over it':>9}")
    for case in cases:
        seconds, gigabytes, peers = case["cumat_s"], case["bytes"] / 1e9, case["peers_s"]
        share = f"{case['limit_s'] / seconds:.3f}" if case["limit_s"] else "-"
        line = f"{case['case']:<32}{gigabytes / seconds:>8.1f}{share:>10}"
        if peers:
            best = min(peers, key=peers.get)
            line += f"  {best:<26}{gigabytes / peers[best]:>8.1f}{peers[best] / seconds:>9.3f}"
        if "failed" in case:
            line += f"  failed: {', '.join(case['failed'])}"
        print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: every standard case")
    parser.add_argument("--output", type=Path, default=Path("results.json"))
    parser.add_argument("--binary", type=Path, default=ROOT / "benches" / "compare")
    args = parser.parse_intermixed_args()
    args.output.parent.mkdir(parents=True, exist_ok=True)

    # Started first: it imports PyTorch and builds CUB while cumat has the GPU.
    with closing(Worker()) as worker:
        try:
            cases = time_cumat(args.binary, args.cases)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"cannot time cumat: {error}")
        tasks = [case.pop("for_peers") for case in cases]
        results = {"gpu": "unknown", "commit": commit(), "cases": cases}
        save(results, args.output)
        try:
            results["gpu"] = worker.call("gpu_name")
        except WorkerError as error:
            sys.exit(f"cannot start the peers: {error}\n{error.details}")
        for case, task in zip(cases, tasks, strict=True):
            start = time.perf_counter()
            add_peers(worker, case, task)
            save(results, args.output)
            print(f"{case['case']}: peers took {time.perf_counter() - start:.1f} s", flush=True)
    print_table(cases)


if __name__ == "__main__":
    main()
