"""Checks cumat against PyTorch, on the GPU if the machine has one, and otherwise on the CPU."""

import argparse
import faulthandler
import multiprocessing
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from unittest import SkipTest

import exchange
import experts
import formats
import gradients
import graphs
import operations
import ordering
import torch
from bridge import Cumat

Check = tuple[str, Callable[[Cumat], None]]

TIMEOUT_SECONDS = 40


def named(case: partial[None]) -> Check:
    return " ".join([case.func.__name__, *map(str, case.args)]).replace("torch.", ""), case


def run_until_failure(cumat: Cumat, checks: list[Check], passed: "SimpleQueue[str]") -> None:
    faulthandler.enable()
    print(f"PyTorch {torch.__version__} on {cumat.device}", flush=True)
    assert cumat.is_cuda == torch.cuda.is_available(), (
        "only one of the two libraries sees a GPU; for the CPU, set CUDA_VISIBLE_DEVICES to nothing"
    )
    for name, check in checks:
        signal.alarm(TIMEOUT_SECONDS)
        start = time.monotonic()
        torch.manual_seed(1)
        try:
            check(cumat)
        except SkipTest as reason:
            print(f"skip  {name}: {reason}", flush=True)
        else:
            if cumat.is_cuda:
                torch.cuda.synchronize()
            print(f"ok    {name} ({time.monotonic() - start:.2f} s)", flush=True)
        passed.put(name)


def failures(cumat: Cumat, checks: list[Check]) -> list[str]:
    """A crash or a GPU fault spoils its process, so the checks after a failure get a new one."""
    # Forking saves importing PyTorch again, and works because this process never starts CUDA.
    context = multiprocessing.get_context("fork")
    failed = []
    while checks:
        passed: SimpleQueue[str] = context.SimpleQueue()
        worker = context.Process(target=run_until_failure, args=(cumat, checks, passed))
        worker.start()
        worker.join()
        while not passed.empty():
            passed.get()
            checks = checks[1:]
        if checks or worker.exitcode != 0:
            failed.append(checks[0][0] if checks else "the exit")
            print(f"FAIL  {failed[-1]} (exit status {worker.exitcode})", flush=True)
            checks = checks[1:]
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the path of libcumat_clients.so")
    parser.add_argument(
        "filter", nargs="?", default="", help="run the checks with this in their name"
    )
    arguments = parser.parse_args()
    modules = operations, ordering, experts, gradients, formats
    cases = [case for module in modules for case in module.cases()]
    checks = [*graphs.checks(), *exchange.checks(), *map(named, cases)]
    checks = [it for it in checks if arguments.filter in it[0]]
    if not checks:
        parser.error(f"no check has {arguments.filter!r} in its name")

    failed = failures(Cumat(arguments.library), checks)
    print(f"{len(failed)} of {len(checks)} checks failed", *failed, sep="\n  ")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
