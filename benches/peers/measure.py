"""Checks and times one peer on one case."""

import importlib
from functools import lru_cache

import cases
import cub
import cupy
import timing
import torch
from workloads import Workload


def warm_up() -> None:
    """Does the slow preparations that leave the GPU idle."""
    cub.build()
    importlib.import_module("torch._dynamo")


def gpu_name() -> str:
    return str(torch.cuda.get_device_name())


def gpu_is_usable() -> bool:
    """After a fault in a kernel, every later call in the process fails."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def empty_launch_seconds() -> float:
    launches = 2000
    library = cub.library("empty_launch")

    def call() -> None:
        if status := library.launch_empty(launches):
            raise RuntimeError(f"an empty launch gave CUDA error {status}")

    return timing.seconds_per_call(call, timing.Timing(wall=True, calls=1)) / launches


def peer_names(case: str) -> list[str]:
    return list(_workload(case).peers)


def time_peer(case: str, peer: str) -> float:
    workload = _workload(case)
    call = workload.peers[peer]()
    # Peers share the output, and must not pass on the strength of an earlier one.
    workload.out.fill_(workload.blank if workload.out.is_floating_point() else -1)
    _check(call(), workload)
    return timing.seconds_per_call(call, workload.timing)


@lru_cache(maxsize=1)
def _workload(case: str) -> Workload:
    # Neither library can use what the other one has cached.
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()
    torch.manual_seed(0)
    return cases.workload(case)


def _check(result: object, workload: Workload) -> None:
    if callable(result):
        result = result()
    if isinstance(result, cupy.ndarray):
        result = torch.from_dlpack(result)
    expected, tolerance = workload.expected, workload.tolerance
    found = torch.reshape(result, expected.shape)
    if not torch.allclose(found, expected, rtol=tolerance, atol=tolerance):
        raise ValueError("the result is wrong")
