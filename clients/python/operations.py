"""cumat's operations against PyTorch's, at the sizes of real models."""

from collections.abc import Callable
from functools import partial
from itertools import permutations

import torch
from bridge import Cumat
from expect import expect_all, expect_bits, expect_sums
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
VOCABULARY = 128_256
# Also in src/operations.rs.
PACK_ALIGN_BYTES = 256


def many(cumat: Cumat, count: int) -> int:
    """A count for the GPU, or a smaller one for the CPU."""
    return count if cumat.is_cuda else max(count // 32, 1)


def normal(cumat: Cumat, rows: int, cols: int, dtype: torch.dtype) -> Tensor:
    return torch.randn(rows, cols, device=cumat.device).to(dtype)


def skewed(cumat: Cumat, limit: int, count: int) -> Tensor:
    """Indices of which the low ones repeat thousands of times, as words and products do."""
    return (limit ** torch.rand(count, device=cumat.device, dtype=torch.float64)).long() - 1


def scatter_rows(dtype: torch.dtype, width: int, cumat: Cumat) -> None:
    rows, count = many(cumat, 1_000_000), many(cumat, 200_000)
    table, src = normal(cumat, rows, width, dtype), normal(cumat, count, width, dtype)
    at = torch.randperm(rows, device=cumat.device)[:count]
    expected = table.index_copy(0, at, src)
    cumat.call("scatter_rows", table, cumat.indices(at), src)
    expect_bits(table, expected)


def gather_cols(dtype: torch.dtype, cumat: Cumat) -> None:
    logits = normal(cumat, many(cumat, 512), VOCABULARY, dtype)
    at = torch.randint(VOCABULARY, (30_001,), device=cumat.device)
    expect_bits(cumat.call("gather_cols", logits, cumat.indices(at)).tensor(), logits[:, at])


def scatter_cols(dtype: torch.dtype, cumat: Cumat) -> None:
    rows = many(cumat, 512)
    logits, src = normal(cumat, rows, VOCABULARY, dtype), normal(cumat, rows, 30_001, dtype)
    at = torch.randperm(VOCABULARY, device=cumat.device)[:30_001]
    expected = logits.index_copy(1, at, src)
    cumat.call("scatter_cols", logits, cumat.indices(at), src)
    expect_bits(logits, expected)


def scatter_add_rows(dtype: torch.dtype, width: int, cumat: Cumat) -> None:
    rows, count, scale = many(cumat, 1_000_000), many(cumat, 400_000), -0.125
    before, src = normal(cumat, rows, width, dtype), normal(cumat, count, width, dtype)
    at = skewed(cumat, rows, count)
    table, again = before.clone(), before.clone()
    for dst in (table, again):
        cumat.call("scatter_add_rows", dst, cumat.indices(at), src, scale=scale)
    exact = before.double().index_add_(0, at, src.double(), alpha=scale)
    magnitudes = before.double().abs().index_add_(0, at, src.double().abs(), alpha=-scale)
    expect_sums(table, exact, magnitudes)
    expect_bits(again, table)


def gather_rows_pooled(dtype: torch.dtype, mode: str, weighted: bool, cumat: Cumat) -> None:
    rows, bags = many(cumat, 1_000_000), many(cumat, 16_384)
    table = normal(cumat, rows, 128, dtype)
    sizes = torch.randint(60, (bags,), device=cumat.device)
    sizes[::7], sizes[-1], sizes[3] = 0, 0, 20_000
    offsets = pad(sizes.cumsum(0), (1, 0))
    at = skewed(cumat, rows, int(offsets[-1]))
    weights = [torch.randn(len(at), device=cumat.device)] if weighted else []

    def reference(change: Callable[[Tensor], Tensor]) -> Tensor:
        factors = change(weights[0].double()) if weighted else None
        return embedding_bag(
            at, change(table.double()), offsets[:-1], mode=mode, per_sample_weights=factors
        )

    found = cumat.call(
        f"pool_{mode}", table, cumat.indices(at), cumat.call("bags", offsets), *weights
    ).tensor()
    assert found.dtype == dtype, found.dtype
    expect_sums(found, reference(lambda it: it), reference(torch.abs))
    assert not found[sizes == 0].any(), "an empty bag is not zero"


def wide_range(cumat: Cumat, rows: int, cols: int, dtype: torch.dtype) -> Tensor:
    """Finite values, of which some overflow float16 and some are subnormal in it."""
    exponents = torch.randint(-26, 19, (rows, cols), device=cumat.device)
    limit = torch.finfo(dtype).max
    return (
        (normal(cumat, rows, cols, F32) * torch.exp2(exponents.float()))
        .clamp(-limit, limit)
        .to(dtype)
    )


def scaled(values: Tensor, scale: float, dtype: torch.dtype) -> Tensor:
    return (values.float() * torch.tensor(scale, dtype=F32, device=values.device)).to(dtype)


def gather_rows_scaled(src: torch.dtype, dst: torch.dtype, cumat: Cumat) -> None:
    rows = many(cumat, 200_000)
    at = torch.randint(rows, (rows // 2,), device=cumat.device)
    for width in (512, 429):
        table = wide_range(cumat, rows, width, src)
        found = cumat.call("gather_rows_scaled", table, cumat.indices(at), scale=1.7, dtype=dst)
        expect_bits(found.tensor(), scaled(table[at], 1.7, dst))


def pack_and_unpack_scaled(src: torch.dtype, dst: torch.dtype, layers: int, cumat: Cumat) -> None:
    shapes = [(many(cumat, 384), 384), (1, 384), (1, 129), (3, 9), (many(cumat, 1001), 77)] * layers
    parts = [wide_range(cumat, rows, cols, src) for rows, cols in shapes]
    step, starts, end = PACK_ALIGN_BYTES // dst.itemsize, [], 0
    for part in parts:
        starts.append(-(-end // step) * step)
        end = starts[-1] + part.numel()
    expected = torch.zeros(end, dtype=dst, device=cumat.device)
    for start, part in zip(starts, parts, strict=True):
        expected[start : start + part.numel()] = scaled(part, 1 / 3, dst).flatten()

    bucket = torch.ones_like(expected)
    cumat.call("pack_scaled_into", bucket, *parts, scale=1 / 3)
    expect_bits(bucket, expected)

    unpacked = [torch.ones_like(part) for part in parts]
    cumat.call("unpack_scaled_into", bucket, *unpacked, scale=0.7)
    for start, part in zip(starts, unpacked, strict=True):
        expect_bits(part.flatten(), scaled(expected[start : start + part.numel()], 0.7, src))


def search_sorted(dtype: torch.dtype, side: str, cumat: Cumat) -> None:
    for rows, length, count in (
        (256, VOCABULARY, 1),
        (256, VOCABULARY, 4096),
        (1, 1_000_000, 2_000_000),
    ):
        rows, count = many(cumat, rows), many(cumat, count)
        # Coarse steps make runs of equal elements, where the two sides differ.
        edges = (normal(cumat, rows, length, F32) * 64).round().to(dtype).sort().values
        values = ((normal(cumat, rows, count, F32) * 256).round() / 2).to(dtype)
        expected = torch.searchsorted(edges.float(), values.float(), side=side)
        expect_bits(cumat.call(f"search_{side}", edges, values).tensor(), expected)


def sample(dtype: torch.dtype, cumat: Cumat) -> None:
    for rows, draws in ((1, 4), (many(cumat, 256), 4), (many(cumat, 256), 2048)):
        weights = (3 * normal(cumat, rows, VOCABULARY, F32)).softmax(1).to(dtype)
        weights[torch.rand(weights.shape, device=cumat.device) < 0.5] = 0
        weights[:, :100], weights[:, -100:] = 0, 0
        uniforms = torch.rand(rows, draws, device=cumat.device)
        uniforms[:, 0], uniforms[:, 1] = 0, 1 - 2**-24
        picks = cumat.call("sample", weights, uniforms).tensor()

        assert (picks.shape, picks.dtype) == (uniforms.shape, torch.int64), picks
        expect_all((picks >= 0) & (picks < VOCABULARY), picks, uniforms)
        expect_all(weights.gather(1, picks) > 0, picks, uniforms)
        sums = pad(weights.double().cumsum(1), (1, 0))
        sums = sums / sums[:, -1:]
        # Rounding in float32 may move a draw that is this near a boundary across it.
        tolerance = 1e-5
        low, high = sums.gather(1, picks), sums.gather(1, picks + 1)
        expect_all(low - tolerance <= uniforms, low, uniforms)
        expect_all(uniforms <= high + tolerance, high, uniforms)


def cases() -> list[partial[None]]:
    cases: list[partial[None]] = []
    for dtype in (F32, BF16):
        cases += [partial(scatter_rows, dtype, width) for width in (128, 429)]
        cases += [partial(gather_cols, dtype), partial(scatter_cols, dtype)]
        cases += [partial(scatter_add_rows, dtype, width) for width in (128, 33)]
        pools = [("sum", False), ("mean", False), ("sum", True)]
        cases += [partial(gather_rows_pooled, dtype, *pool) for pool in pools]
        cases += [partial(search_sorted, dtype, side) for side in ("left", "right")]
        cases.append(partial(sample, dtype))
    for src, dst in [(F32, F32), *permutations((F32, F16, BF16), 2)]:
        cases.append(partial(gather_rows_scaled, src, dst))
        # Few parts travel in the kernel's parameters, and many in a table.
        cases += [partial(pack_and_unpack_scaled, src, dst, layers) for layers in (2, 60)]
    return cases
