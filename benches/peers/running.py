"""Running maxima and products, and recurrences."""

from collections.abc import Callable
from functools import partial

import cub
import eager
import torch
from contest import Contest, in_turn, torch_compiled
from data import Fields, tensor
from timing import Call
from torch import Tensor


def running(work: Fields) -> Contest:
    srcs = [tensor(work["src"]) for _ in range(work["turns"])]
    function, dim = eager.running(work), 0 if work["is_down"] else 1

    def peer(is_compiled: bool) -> Call:
        run = torch_compiled(function) if is_compiled else function
        return in_turn([partial(run, src) for src in srcs])

    def with_cub(src: Tensor) -> Call:
        out = torch.empty_like(src)
        return cub.prepare("cub_scan", "max_flat", src, out, src.numel(), result=out)

    peers: dict[str, Callable[[], Call]] = {"torch.compile": partial(peer, True)}
    if work["operator"] == "max" and srcs[0].dtype == torch.float32 and srcs[0].shape[1 - dim] == 1:
        # Eager PyTorch gives a line to one block, so a long one would take it seconds.
        peers["CUB"] = lambda: in_turn([with_cub(src) for src in srcs])
    else:
        peers["torch"] = partial(peer, False)
    return Contest(peers, None, function(srcs[0]), tolerance=1e-2)


def recurrence(work: Fields) -> Contest:
    pairs = [(tensor(work["a"]), tensor(work["b"])) for _ in range(work["turns"])]
    dim = 0 if work["is_down"] else 1

    def compose(first: tuple[Tensor, Tensor], then: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        return first[0] * then[0], then[0] * first[1] + then[1]

    def compiled() -> Call:
        # It is private, so a version that lacks it must fail this peer alone.
        from torch._higher_order_ops.associative_scan import associative_scan

        run = torch_compiled(lambda a, b: associative_scan(compose, (a, b), dim)[1])
        return in_turn([partial(run, a, b) for a, b in pairs])

    def doubling() -> Call:
        return in_turn([partial(eager.recurrence_by_doubling, a, b, dim) for a, b in pairs])

    a, b = pairs[0]
    expected = eager.recurrence_by_doubling(a.double(), b.double(), dim).to(b.dtype)
    tolerance = 0.1 if b.itemsize == 2 else 1e-4
    return Contest({"torch": doubling, "torch.compile": compiled}, None, expected, tolerance)
