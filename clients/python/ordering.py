"""Sorting, selection, grouping and ragged data against PyTorch's, at the sizes of real models."""

from collections.abc import Iterator
from functools import partial

import torch
from bridge import Cumat
from expect import expect_bits
from operations import BF16, F16, F32, VOCABULARY, many, normal, skewed
from torch import Tensor
from torch.nn.functional import pad

LONGEST_ROW = (1 << 24) + 1


def blank(cumat: Cumat, *shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
    """A destination, with a value that no check expects everywhere."""
    return torch.full(shape, -7, dtype=dtype, device=cumat.device)


def keys_of(cumat: Cumat, cols: int, dtype: torch.dtype) -> Tensor:
    """About four million keys with many ties, infinities, and NaNs."""
    cols = many(cumat, cols) if cols == LONGEST_ROW else cols
    keys = normal(cumat, max(many(cumat, 1 << 22) // cols, 1), cols, dtype)
    for special in (torch.nan, torch.inf, -torch.inf, 1.0):
        keys[torch.rand(keys.shape, device=cumat.device) < 0.01] = special
    # Older versions of PyTorch put -0.0 before 0.0 on a GPU.
    return keys + 0.0


def argsort(dtype: torch.dtype, cumat: Cumat) -> None:
    for cols in (1, 50, 1025, 8193, VOCABULARY, LONGEST_ROW):
        keys = keys_of(cumat, cols, dtype)
        values, positions = torch.empty_like(keys), blank(cumat, *keys.shape)
        cumat.call("argsort_into", keys, values, positions)
        expected = keys.sort(stable=True, descending=True).indices
        expect_bits(positions, expected)
        expect_bits(values, keys.gather(1, expected))
        expect_bits(cumat.call("sort", keys).tensor(), keys.sort(stable=True).values)


def top_k(dtype: torch.dtype, cumat: Cumat) -> None:
    sizes = [(1, 1), (256, 8), (1025, 1025), (8193, 2000), (VOCABULARY, 50), (LONGEST_ROW, 1024)]
    for cols, k in sizes:
        keys = keys_of(cumat, cols, dtype).nan_to_num(nan=0.0)
        values, positions = blank(cumat, len(keys), k, dtype=dtype), blank(cumat, len(keys), k)
        cumat.call("top_k_into", keys, values, positions)
        expect_bits(values, keys.topk(k).values)
        expect_bits(positions, keys.sort(stable=True, descending=True).indices[:, :k])
        expect_bits(cumat.call("argmax", keys).tensor(), keys.argmax(1, keepdim=True))
        expect_bits(cumat.call("take_along_rows", keys, positions).tensor(), values)


def unique(cumat: Cumat) -> None:
    for length in (1000, many(cumat, 10_000_000)):
        ids = skewed(cumat, 1 << 40, length)[None] - 5
        values, inverse, counts = (blank(cumat, 1, length) for _ in range(3))
        count = blank(cumat, 1, 1)
        cumat.call("unique_into", ids, values, count, inverse, counts)
        expected = torch.unique(ids, return_inverse=True, return_counts=True)
        padding = (0, length - len(expected[0]))
        assert count.item() == len(expected[0])
        expect_bits(values[0], pad(expected[0], padding, value=-1))
        expect_bits(inverse, expected[1])
        expect_bits(counts[0], pad(expected[2], padding))


def nonzero(cumat: Cumat) -> None:
    values = keys_of(cumat, LONGEST_ROW, BF16).relu()
    expect_bits(cumat.call("nonzero", values).tensor()[0], values[0].nonzero()[:, 0])


def bincount_and_arange(cumat: Cumat) -> None:
    for bins in (256, many(cumat, 30_000_000)):
        keys, counts = skewed(cumat, bins, many(cumat, 10_000_000)), blank(cumat, 1, bins)
        cumat.call("bincount_into", keys, counts)
        expect_bits(counts[0], keys.bincount(minlength=bins))
        cumat.call("fill_arange", counts)
        expect_bits(counts[0], torch.arange(bins, device=cumat.device))


def group_by(cumat: Cumat) -> None:
    for tokens in (64, many(cumat, 16_384)):
        experts = skewed(cumat, 256, tokens * 8).reshape(tokens, 8)
        order, inverse = blank(cumat, 1, tokens * 8), blank(cumat, tokens, 8)
        bags = cumat.call("bags", torch.zeros(257, dtype=torch.int64, device=cumat.device))
        cumat.call("group_by_into", experts, order, inverse, bags)
        expect_bits(order[0], experts.flatten().argsort(stable=True))
        expect_bits(inverse.flatten(), order[0].argsort())
        offsets = pad(experts.flatten().bincount(minlength=256).cumsum(0), (1, 0))
        expect_bits(cumat.call("offsets", bags).tensor().flatten(), offsets)


def ragged(cumat: Cumat) -> None:
    count, width = many(cumat, 100_000), 12
    lengths = skewed(cumat, 100, count)
    bags, offsets = cumat.call("bags_from_lengths", lengths), pad(lengths.cumsum(0), (1, 0))
    values = normal(cumat, int(offsets[-1]), 3, F32)
    expect_bits(cumat.call("bag_ids", bags).tensor()[0], torch.repeat_interleave(lengths))

    places = torch.arange(width, device=cumat.device)
    sources, is_inside = offsets[:-1, None] + places, places < lengths[:, None]
    padded = cumat.call("pad_bags", values, bags, scale=width).tensor().view(count, width, 3)
    expect_bits(padded[is_inside], values[sources[is_inside]])
    assert not padded[~is_inside].any()
    kept = cumat.call("bags_from_lengths", lengths.clamp(max=width))
    expect_bits(cumat.call("unpad_bags", padded.view(-1, 3), kept).tensor(), padded[is_inside])

    picks = torch.randint(count, (count // 2,), device=cumat.device)
    starts = pad(lengths[picks].cumsum(0), (1, 0))
    shifts = (offsets[picks] - starts[:-1]).repeat_interleave(lengths[picks])
    rows = shifts + torch.arange(len(shifts), device=cumat.device)
    expect_bits(cumat.call("gather_bags", values, bags, picks).tensor(), values[rows])


def cases() -> Iterator[partial[None]]:
    for dtype in (F32, F16, BF16):
        yield from (partial(argsort, dtype), partial(top_k, dtype))
    yield from map(partial, (unique, nonzero, bincount_and_arange, group_by, ragged))
