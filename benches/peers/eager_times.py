"""PyTorch's side of the random calls."""

import time
from statistics import median

import torch
from data import DEVICE, Fields
from eager import prepare
from timing import Call


def _seconds(call: Call, sample_seconds: float) -> float:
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


def _twin_seconds(call: Fields, sample_seconds: float) -> tuple[float, bool]:
    """If a share of the rows already takes longer than cumat's call, that time stands for all."""
    for trial in call["trials"] if call["cumat_s"] > 1e-4 else []:
        seconds = _seconds(prepare(trial), sample_seconds)
        if seconds > call["cumat_s"]:
            return seconds, True
    return _seconds(prepare(call["workload"]), sample_seconds), False


def add_times(calls: list[Fields], sample_seconds: float, is_deterministic: bool = False) -> None:
    """Gives each call PyTorch's time, or else an `error`."""
    torch.sparse.check_sparse_tensor_invariants.disable()
    torch.use_deterministic_algorithms(is_deterministic)
    peer = "deterministic" if is_deterministic else "torch"
    for call in (it for it in calls if "error" not in it):
        start = time.perf_counter()
        try:
            call[f"{peer}_s"], call[f"{peer}_is_trial"] = _twin_seconds(call, sample_seconds)
        except (RuntimeError, ValueError, IndexError, TypeError) as error:
            call["error"] = f"PyTorch: {error!r:.200}"
        call[f"{peer}_wall_s"] = time.perf_counter() - start
