"""Reductions and softmax."""

from collections.abc import Callable
from functools import partial

import cub
import cupy
import torch
from contest import Contest, as_cupy, in_graph, in_turn, torch_compiled
from data import Fields, tensor
from eager import reduction
from timing import Call
from torch import Tensor

# Each turn is a graph to capture, and this many already outlast the cost of a launch.
MOST_TURNS = 64
# With more, a call takes far longer than its launch.
MOST_GRAPH_BYTES = 128 << 20


def reduce(work: Fields) -> Contest:
    """`Reduce` or `Softmax`."""
    srcs = [tensor(work["src"]) for _ in range(min(work["turns"], MOST_TURNS))]
    function, dim = reduction(work), 0 if work["is_down"] else 1

    def peer(is_compiled: bool, wrap: Callable[[Call], Call] = lambda call: call) -> Call:
        run = torch_compiled(function) if is_compiled else function
        return in_turn([wrap(partial(run, src)) for src in srcs])

    def with_cupy() -> Call:
        # Only the sum without an axis uses CUB's flat one.
        axis = None if srcs[0].shape[1 - dim] == 1 else dim
        return in_turn([partial(cupy.sum, as_cupy(src), axis) for src in srcs])

    def with_cub(src: Tensor) -> Call:
        out = src.new_empty(len(src))
        return cub.prepare("cub_reduce", "sum_rows", src, out, *src.shape, result=out)

    peers: dict[str, Callable[[], Call]] = {}
    for name, is_compiled in ("torch", False), ("torch.compile", True):
        peers[name] = partial(peer, is_compiled)
        if srcs[0].nbytes <= MOST_GRAPH_BYTES:
            peers[f"{name} in a graph"] = partial(peer, is_compiled, in_graph)
    is_sum = work.get("statistic") == "sum"
    if is_sum and srcs[0].dtype == torch.float32:
        peers["CuPy"] = with_cupy
        if dim == 1:
            peers["CUB"] = lambda: in_turn([with_cub(src) for src in srcs])
    expected = function(srcs[0].double()).to(function(srcs[0]).dtype)
    return Contest(peers, None, expected, tolerance=1e-2 if is_sum or srcs[0].itemsize == 2 else 1e-4)
