"""What a user of cumat writes as a function of their own."""

from collections.abc import Callable
from functools import cache, partial

import cub
import eager
import torch
from contest import Contest, in_graph, torch_compiled
from data import Fields, tensor
from timing import Call
from torch import Tensor


def _in_torch(function: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Contest:
    @cache
    def compiled() -> Call:
        return partial(torch_compiled(function), a, b)

    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: partial(function, a, b),
        "torch.compile": compiled,
        "torch.compile in a graph": lambda: in_graph(compiled()),
    }
    return Contest(peers, None, function(a.float(), b.float()).to(a.dtype), tolerance=2e-2)


def swiglu(work: Fields) -> Contest:
    return _in_torch(eager.swiglu, tensor(work["src"]), tensor(work["src"]))


def rms_norm(work: Fields) -> Contest:
    if work["is_down"]:
        raise ValueError("the peers normalise only rows")
    src = tensor(work["src"])
    return _in_torch(eager.rms_norm, src, tensor(work["src"], (src.shape[1],)))


def affine(work: Fields) -> Contest:
    rows, cols = work["shape"]
    if rows != 1 or work["is_down"]:
        raise ValueError("the peers scan only one row of pairs")
    maps = torch.rand((cols, 2), device="cuda")
    out, (a, b) = torch.empty_like(maps), maps.double().unbind(1)
    expected = torch.stack([a.cumprod(0), eager.recurrence_by_doubling(a, b, 0)], 1).float()
    with_cub = partial(cub.prepare, "cub_own", "compose", maps, out, cols, result=out)
    return Contest({"CUB": with_cub}, out, expected, tolerance=1e-4)


def keep(work: Fields) -> Contest:
    src = tensor(work["src"]).flatten()
    expected, out = eager.small_values(src), torch.empty_like(src)
    count, kept = torch.empty(1, dtype=torch.int64, device="cuda"), out[: len(expected)]
    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: partial(eager.small_values, src),
        "CUB": partial(cub.prepare, "cub_own", "keep", src, out, count, len(src), result=kept),
    }
    return Contest(peers, out, expected)
