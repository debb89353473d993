"""Rows written or added by index, as in `workloads/scatter.rs`."""

from collections.abc import Callable
from functools import partial

import torch
import train
from timing import IN_A_ROW, Call
from workloads import Shape, Workload, in_graph


def write(shape: Shape) -> Workload:
    count, cols = shape
    src = torch.rand(shape, device="cuda")
    picks = torch.randperm(4 * count, device="cuda")[:count]
    out = torch.empty((4 * count, cols), device="cuda")
    expected = torch.zeros_like(out)
    expected[picks] = src
    copy = partial(out.index_copy_, 0, picks, src)
    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: copy,
        "torch indexing": lambda: partial(out.index_put_, (picks,), src),
        "torch in a graph": lambda: in_graph(copy),
    }
    return Workload(peers, out, expected, IN_A_ROW, blank=0.0)


def add(shape: Shape) -> Workload:
    count, cols = shape
    rows = 1 << 16 if cols < 16 else 1 << 17 if cols < 64 else 1 << 20 if cols < 768 else 50_257
    workload = train.scatter_add((rows, cols), count, zipf=False)
    workload.timing = IN_A_ROW
    return workload
