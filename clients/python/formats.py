"""Quantised rows, against PyTorch's packed tables and its conversions to float8."""

from collections.abc import Iterator
from functools import partial

import torch
from bridge import Cumat
from expect import expect_all, expect_bits, expect_sums
from operations import BF16, F16, F32, many, normal, skewed
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

FP8 = torch.float8_e4m3fn
# Also in src/quantised.rs.
GROUP = 128


def rows_of_all_sizes(cumat: Cumat, width: int, dtype: torch.dtype) -> Tensor:
    """Some are constant, some zero, and some far from zero."""
    rows = many(cumat, 100_000)
    sizes = 2.0 ** torch.randint(-30, 10, (rows, 1), device=cumat.device)
    table = normal(cumat, rows, width, F32) * sizes
    table[::7] += 100 * sizes[::7]
    table[::11], table[::13] = table[::11, :1].clone(), 0
    # PyTorch's least of a positive and a negative zero depends on their order.
    return table.clamp(-6e4, 6e4).to(dtype) + 0.0


def quantised_packed(bits: int, dtype: torch.dtype, width: int, cumat: Cumat) -> None:
    """PyTorch packs, unpacks and pools on the CPU."""
    operators, stem = torch.ops.quantized, "embedding_bag_" + ("byte" if bits == 8 else "4bit")
    table = rows_of_all_sizes(cumat, width, dtype)
    theirs = getattr(operators, f"{stem}_prepack")(table.cpu())
    codes = theirs.to(cumat.device)
    ours = torch.zeros_like(codes)
    cumat.call(f"quantised_write_packed{bits}", ours, table)
    expect_bits(ours, codes)

    values = getattr(operators, f"{stem}_unpack")(theirs).to(cumat.device)
    unpacked = torch.empty_like(values)
    cumat.call(f"quantised_read_packed{bits}", codes, unpacked)
    expect_bits(unpacked, values)

    sizes = torch.randint(40, (many(cumat, 16_384),), device=cumat.device)
    offsets = pad(sizes.cumsum(0), (1, 0))
    at = skewed(cumat, len(table), int(offsets[-1]))
    largest = values.abs().amax(1, keepdim=True).double()
    for weights in [], [torch.randn(len(at), device=cumat.device)]:
        expected = getattr(operators, f"{stem}_rowwise_offsets")(
            theirs,
            at.cpu(),
            offsets.cpu(),
            per_sample_weights=weights[0].cpu() if weights else None,
            include_last_offset=True,
        ).to(cumat.device)
        found, lookup = torch.empty_like(expected), (cumat.indices(at), cumat.call("bags", offsets))
        cumat.call(f"quantised_sum_packed{bits}", codes, *lookup, found, *weights)
        factors = weights[0].abs().double() if weights else None
        bound = embedding_bag(at, largest, offsets[:-1], mode="sum", per_sample_weights=factors)
        expect_sums(found, expected.double(), bound)


def quantised_bfloat16(cumat: Cumat) -> None:
    """Out of range, PyTorch gives NaN and cumat saturates."""
    bits = torch.arange(-(2**15), 2**15, device=cumat.device).to(torch.int16)
    values = bits.view(BF16).view(256, 256)
    codes, one = torch.empty_like(values, dtype=FP8), torch.ones((1, 1), device=cumat.device)
    cumat.call("quantised_write_fp8", codes, one, values)
    in_range, is_finite = values.abs() <= 464, values.isfinite()
    expect_bits(codes.view(torch.uint8)[in_range], values.to(FP8).view(torch.uint8)[in_range])

    widened = torch.empty_like(values, dtype=F32)
    cumat.call("quantised_read_fp8", codes, one, widened)
    expect_bits(widened[is_finite], values.clamp(-448, 448).to(FP8).float()[is_finite])
    expect_all(widened.isnan() != is_finite, widened, values)


def quantised_groups(code: torch.dtype, dtype: torch.dtype, width: int, cumat: Cumat) -> None:
    table, count = rows_of_all_sizes(cumat, width, dtype), -(-width // GROUP)
    name, most = ("fp8", 448.0) if code == FP8 else ("i8", 127.0)
    largest = pad(table.float().abs(), (0, -width % GROUP)).view(-1, count, GROUP).amax(2)
    # By a plain number, PyTorch would multiply with the reciprocal.
    expected = (largest / torch.full_like(largest, most)).clamp(min=torch.finfo(F32).tiny)
    quotients = table / expected.repeat_interleave(GROUP, 1)[:, :width]
    codes, scales = torch.empty_like(table, dtype=code), torch.empty_like(expected)
    cumat.call(f"quantised_write_{name}", codes, scales, table)
    expect_bits(scales, expected)
    expect_bits(codes, (quotients if code == FP8 else quotients.round()).to(code))


def cases() -> Iterator[partial[None]]:
    yield partial(quantised_bfloat16)
    for dtype, width in (F32, 128), (F32, 50), (F16, 1000):
        yield from (partial(quantised_packed, bits, dtype, width) for bits in (8, 4))
    for dtype, width in (BF16, 512), (F32, 300):
        yield from (partial(quantised_groups, code, dtype, width) for code in (FP8, torch.int8))
