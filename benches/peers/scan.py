"""Prefix sums."""

from collections.abc import Callable
from functools import partial

import cub
import cupy
import torch
from contest import Contest, as_cupy, in_turn, torch_compiled
from data import Fields, tensor
from timing import Call

# A flat scan takes a call for each row, which only pays when rows are few.
MOST_FLAT_ROWS = 64


def scan(work: Fields) -> Contest:
    srcs = [tensor(work["src"]) for _ in range(work["turns"])]
    shape, dtype, dim = work["src"]["shape"], srcs[0].dtype, 0 if work["is_down"] else 1
    pairs = [(src, torch.empty_like(src)) for src in srcs]

    def eager() -> Call:
        return in_turn([partial(torch.cumsum, src, dim, out=out) for src, out in pairs])

    def compiled() -> Call:
        cumsum = torch_compiled(lambda src: torch.cumsum(src, dim))
        return in_turn([partial(cumsum, src) for src in srcs])

    def with_cupy() -> Call:
        # Only the scan without an axis uses CUB. Passing `out` can add a copy.
        axis = None if shape[1 - dim] == 1 else dim
        return in_turn([partial(cupy.cumsum, as_cupy(src), axis) for src in srcs])

    def with_cub(function: str) -> Call:
        prepare = partial(cub.prepare, "cub_scan", function)
        return in_turn([prepare(src, out, *shape, result=out) for src, out in pairs])

    peers: dict[str, Callable[[], Call]] = {"torch": eager, "torch.compile": compiled}
    expected = srcs[0].double().cumsum(dim).to(dtype)
    if dtype != torch.float32:
        # Eager PyTorch rounds as it goes, so its long sums are rough.
        return Contest(peers, pairs[0][1], expected, tolerance=0.5)
    peers["CuPy"] = with_cupy
    if dim == 1 and shape[0] <= MOST_FLAT_ROWS:
        peers["CUB"] = partial(with_cub, "scan_flat")
    if dim == 1 and shape[0] > 1:
        peers["CUB by key"] = partial(with_cub, "scan_by_key")
    return Contest(peers, pairs[0][1], expected, tolerance=1e-3)
