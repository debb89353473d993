"""Reductions and softmax."""

from collections.abc import Callable
from functools import cache, partial

import cub
import cupy
import torch
from contest import Contest, as_cupy, in_graph, torch_compiled
from data import Fields, tensor
from eager import reduction
from timing import Call


def reduce(work: Fields) -> Contest:
    """`Reduce` or `Softmax`."""
    src, function, dim = tensor(work["src"]), reduction(work), 0 if work["is_down"] else 1

    @cache
    def compiled() -> Call:
        return partial(torch_compiled(function), src)

    def with_cupy() -> Call:
        # Only the sum without an axis uses CUB's flat one.
        return partial(cupy.sum, as_cupy(src), None if src.shape[1 - dim] == 1 else dim)

    def with_cub() -> Call:
        out = src.new_empty(len(src))
        return cub.prepare("cub_reduce", "sum_rows", src, out, *src.shape, result=out)

    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: partial(function, src),
        "torch in a graph": lambda: in_graph(partial(function, src)),
        "torch.compile": compiled,
        "torch.compile in a graph": lambda: in_graph(compiled()),
    }
    is_sum = work.get("statistic") == "sum"
    if is_sum and src.dtype == torch.float32:
        peers["CuPy"] = with_cupy
        if dim == 1:
            peers["CUB"] = with_cub
    expected = function(src.double()).to(function(src).dtype)
    return Contest(peers, None, expected, tolerance=1e-2 if is_sum or src.itemsize == 2 else 1e-4)
