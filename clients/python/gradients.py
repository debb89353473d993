"""Pooling into float32 and its gradient, against autograd through PyTorch's embedding bag."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from bridge import Cumat
from expect import expect_bits, expect_sums
from operations import BF16, F16, F32, many, normal, skewed
from torch import Tensor
from torch.nn.functional import embedding_bag, pad


def gradient(dtype: torch.dtype, mode: str, weighted: bool, width: int, cumat: Cumat) -> None:
    rows, count, scale = many(cumat, 500_000), many(cumat, 16_384), -0.125
    sizes = torch.randint(30, (count,), device=cumat.device)
    sizes[::7], sizes[3] = 0, 5000
    offsets = pad(sizes.cumsum(0), (1, 0))
    at = skewed(cumat, rows, int(offsets[-1]))
    table, of_bags = normal(cumat, rows, width, dtype), normal(cumat, count, width, dtype)
    weights = [torch.randn(len(at), device=cumat.device)] if weighted else []

    def reference(change: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        leaf = change(table.double()).requires_grad_()
        factors = change(weights[0].double()) if weighted else None
        pooled = embedding_bag(at, leaf, offsets[:-1], mode=mode, per_sample_weights=factors)
        return pooled.detach(), torch.autograd.grad(pooled, leaf, change(of_bags.double()))[0]

    def run(work: str, src: Tensor, dst: Tensor) -> Tensor:
        lookup = cumat.indices(at), cumat.call("bags", offsets)
        cumat.call(f"training_{work}_{mode}", src, *lookup, dst, *weights, scale=scale)
        return dst

    (pooled, totals), (pooled_sizes, total_sizes) = reference(lambda it: it), reference(torch.abs)
    expect_sums(run("forward", table, of_bags.float().clone()), pooled, pooled_sizes)
    expect_sums(run("totals", of_bags, torch.zeros_like(table, dtype=F32)), totals, total_sizes)
    stepped, again = (run("backward", of_bags, table.float().clone()) for _ in range(2))
    expect_sums(stepped, table.double() + scale * totals, table.abs() - scale * total_sizes)
    expect_bits(again, stepped)


def cases() -> Iterator[partial[None]]:
    for dtype, width in (F32, 128), (F32, 33), (F16, 64), (BF16, 128):
        for mode, weighted in ("sum", False), ("mean", False), ("sum", True):
            yield partial(gradient, dtype, mode, weighted, width)
