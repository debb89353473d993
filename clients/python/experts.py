"""Dispatch and combine against PyTorch's indexing, at the sizes of real mixtures of experts."""

from collections.abc import Iterator
from functools import partial

import torch
from bridge import Cumat
from expect import expect_bits, expect_sums
from operations import BF16, F16, F32, many, normal, skewed
from ordering import blank
from torch.nn.functional import pad

# Tokens, their width, the choices of each, and the experts. The last rows are not whole vectors.
LAYERS = [(64, 7168, 8, 256), (4096, 4096, 2, 8), (4096, 2048, 8, 256), (1000, 429, 3, 60)]


def dispatch(dtype: torch.dtype, cumat: Cumat) -> None:
    for length, width, choices, count in LAYERS:
        tokens = normal(cumat, many(cumat, length), width, dtype)
        # Some experts are busy, some idle, and the ids -1 and `count` are padding.
        ids = skewed(cumat, count + 3, len(tokens) * choices) - 1
        rows, order = blank(cumat, len(ids), width, dtype=dtype), blank(cumat, 1, len(ids))
        inverse = blank(cumat, len(tokens), choices)
        bags = cumat.call("bags", torch.zeros(count + 1, dtype=torch.int64, device=cumat.device))
        cumat.call("dispatch_rows_into", tokens, ids.view(-1, choices), rows, order, inverse, bags)

        is_kept = (ids >= 0) & (ids < count)
        by_expert, kept = ids.where(is_kept, count).argsort(stable=True), int(is_kept.sum())
        expect_bits(rows, pad(tokens[by_expert[:kept] // choices], (0, 0, 0, len(ids) - kept)))
        expect_bits(order[0], pad(by_expert[:kept], (0, len(ids) - kept), value=-1))
        expect_bits(inverse.flatten(), by_expert.argsort().where(is_kept, -1))
        offsets = pad(ids[is_kept].bincount(minlength=count).cumsum(0), (1, 0))
        expect_bits(cumat.call("offsets", bags).tensor().flatten(), offsets)


def combine(dtype: torch.dtype, cumat: Cumat) -> None:
    for length, width, choices, _ in LAYERS:
        weights = normal(cumat, many(cumat, length), choices, F32)
        rows = normal(cumat, weights.numel(), width, dtype)
        positions = torch.randperm(len(rows), device=cumat.device).view(weights.shape)
        positions[::3, -1] = -1
        found = cumat.call("combine_rows", rows, positions, weights).tensor()

        terms = rows[positions].double() * weights.where(positions >= 0, 0.0)[:, :, None]
        assert found.dtype == dtype
        # The added magnitude covers results that are subnormal in float16.
        expect_sums(found, terms.sum(1), terms.abs().sum(1) + (0.02 if dtype == F16 else 0.0))
        expect_bits(cumat.call("combine_rows", rows, positions, weights).tensor(), found)


def cases() -> Iterator[partial[None]]:
    for dtype in (F32, F16, BF16):
        yield from (partial(dispatch, dtype), partial(combine, dtype))
