"""The method of `src/clock.rs`, with fewer calls for slow peers."""

import time
from collections.abc import Callable
from statistics import median
from typing import Literal, TypedDict

import torch

# Does the work once, and returns its result.
Call = Callable[[], object]

SAMPLE_SECONDS = 0.1
# Beside a call this long, the costs of launching and waiting are nothing.
SLOW_SECONDS = 0.05


class Timing(TypedDict):
    clock: Literal["Host", "Device"]
    # Calls in a row that make one sample.
    calls: int
    samples: int


def seconds_per_call(call: Call, timing: Timing) -> float:
    """`call` must have run once, so that it has nothing left to compile."""
    estimate = median(_wall_seconds(call, 1) for _ in range(3))
    if estimate > SLOW_SECONDS:
        return estimate
    calls = min(timing["calls"], int(SAMPLE_SECONDS / estimate))
    clock = _wall_seconds if timing["clock"] == "Host" else _device_seconds
    samples = []
    for _ in range(timing["samples"]):
        # This warms up, and keeps the device busy while the first timed call is queued.
        call()
        samples.append(clock(call, calls))
    return median(samples) / calls


def _wall_seconds(call: Call, calls: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def _device_seconds(call: Call, calls: int) -> float:
    # PyTorch and CuPy both launch on CUDA's default stream, so these events time either.
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(calls):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3
