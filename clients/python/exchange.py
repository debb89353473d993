"""Checks of the border itself: layouts, ownership, and ordering between the two libraries' streams.

On the CPU there are no streams, so the ordering checks test only their own logic.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from mmap import PAGESIZE
from pathlib import Path
from unittest import SkipTest

import torch
from bridge import DLPACK_MANAGED, Cumat, Handle
from expect import expect_bits, expect_refusal
from torch import Tensor

# About 60 ms.
SLEEP_CYCLES = 120_000_000
# Rows of 56 KiB, which are long enough to go through the copy engine.
KV_BLOCK_FLOATS = 14 * 1024


def layouts_cross_in_both_directions(cumat: Cumat) -> None:
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        base = torch.randn(300, 200, device=cumat.device).to(dtype)
        for view in (base, base.t(), base[3:250, 7:190], base[::3], base[:, 5], base[9]):
            expect_bits(cumat.call("to_matrix", view).tensor(), torch.atleast_2d(view))
        by_columns = cumat.call("to_col_major", base).tensor()
        assert by_columns.stride() == (1, 300), by_columns.stride()
        expect_bits(by_columns, base)


def an_empty_matrix_crosses(cumat: Cumat) -> None:
    found = cumat.call("to_matrix", torch.empty(0, 5, device=cumat.device)).tensor()
    assert (found.shape, found.device.type) == ((0, 5), cumat.device), found


def unfit_tensors_are_refused(cumat: Cumat) -> None:
    base = torch.zeros(8, 8, device=cumat.device)
    cases = [
        (base[:1].expand(8, 8), "strides"),
        (base[::2, ::2], "strides"),
        (base.view(2, 4, 8)[:, :3], "not evenly spaced"),
        (base.view(2, 2, 2, 8).transpose(0, 1), "not evenly spaced"),
        (base[0, 0], "0 dimensions"),
        (base.double(), "are f64, but must be f32"),
    ]
    for tensor, words in cases + [(base.cpu(), "is on cpu")] * cumat.is_cuda:
        expect_refusal(words, partial(cumat.take, tensor, torch.float32))


def leading_dimensions_fold_into_rows(shape: tuple[int, ...], cumat: Cumat) -> None:
    base = torch.randn(shape, device=cumat.device)
    for view in (base, base[1:], base[..., 3:17], base[..., 2:3, :]):
        expect_bits(cumat.call("to_matrix", view).tensor(), view.flatten(0, -2))
    at, rows = torch.tensor([7, 0], device=cumat.device), base.new_ones(2, 14)
    expected = base.flatten(0, -2).clone()
    expected[at, 3:17] = rows
    cumat.call("scatter_rows", base[..., 3:17], cumat.indices(at), rows)
    expect_bits(base, expected.view(shape))


def read_and_write(cumat: Cumat, table: Handle, values: Tensor) -> Tensor:
    """Gathers from `table`, which holds `values`, scatters, and closes it. Returns what it holds."""
    values = values.to(cumat.device, copy=True)
    at = torch.randperm(len(values), device=cumat.device)[:100]
    expect_bits(cumat.call("gather_rows", table, cumat.indices(at)).tensor(), values[at])
    rows = torch.randn_like(values[at])
    cumat.call("scatter_rows", table, cumat.indices(at), rows)
    table.close()
    return values.index_copy(0, at, rows).cpu()


def a_page_locked_tensor_crosses(cumat: Cumat) -> None:
    table = torch.randn(1000, 429, pin_memory=cumat.is_cuda)
    expected = read_and_write(cumat, cumat.take(table), table)
    expect_bits(table, expected)


def a_numpy_array_crosses_only_on_the_cpu(cumat: Cumat) -> None:
    values = torch.randn(1000, 429)
    take = partial(cumat.take, values.numpy(), torch.float32)
    if cumat.is_cuda:
        expect_refusal("is on cpu", take)
    else:
        expected = read_and_write(cumat, take(), values)
        expect_bits(values, expected)


def a_managed_cupy_array_crosses(cumat: Cumat) -> None:
    if not cumat.is_cuda:
        raise SkipTest("it needs a GPU")
    import cupy

    values = torch.randn(1000, 429)
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        table = cupy.empty(tuple(values.shape), cupy.float32)
    table.set(values.numpy())
    expected = read_and_write(cumat, cumat.take(table, torch.float32), values)
    expect_bits(torch.from_numpy(table.get()), expected)
    assert table.__dlpack_device__()[0] == DLPACK_MANAGED, "CuPy did not label it as managed"


def kv_swap_on_the_default_stream(pool: str, cumat: Cumat) -> None:
    cache = torch.randn(64, KV_BLOCK_FLOATS, device=cumat.device)
    pinned = torch.randn(128, KV_BLOCK_FLOATS, pin_memory=cumat.is_cuda)
    # PyTorch does the same to these two.
    ours, theirs = cache.clone(), pinned.to(cumat.device, copy=True)
    here, there = (torch.randperm(len(it), device=cumat.device) for it in (ours, theirs))
    with cumat.on_torch_stream():
        backing = cumat.call("to_host", theirs) if pool == "HostMatrix" else cumat.take(pinned)

        cumat.call("gather_by_list_into", backing, cumat.call("list", there[:16]), cache[:16])
        ours[:16] = theirs[there[:16]]
        expect_bits(cache, ours)

        cumat.call("scatter_by_list", backing, cumat.call("list", there[16:32]), cache[16:32])
        theirs[there[16:32]] = ours[16:32]
        expect_bits(cumat.call("to_matrix", backing).tensor(), theirs)

        outgoing = torch.stack([here[:16], there[32:48]], 1)
        incoming = torch.stack([there[48:64], here[16:32]], 1)
        lists = [cumat.call("list", pairs) for pairs in (outgoing, incoming)]
        cumat.call("exchange_rows", cache, backing, *lists)
        theirs[outgoing[:, 1]] = ours[outgoing[:, 0]]
        ours[incoming[:, 1]] = theirs[incoming[:, 0]]
        expect_bits(cache, ours)
        expect_bits(cumat.call("to_matrix", backing).tensor(), theirs)


def held_mebibytes(cumat: Cumat) -> float:
    """cumat counts only a GPU's memory. On the CPU, the size of the process stands in."""
    if cumat.is_cuda:
        return int(cumat.library.cumat_device_bytes()) / 2**20
    return int(Path("/proc/self/statm").read_text().split()[1]) * PAGESIZE / 2**20


def a_capsule_owns_its_matrix_until_consumed(cumat: Cumat) -> None:
    values = torch.randn(4096, 4096, device=cumat.device)

    def export() -> object:
        matrix = cumat.call("to_matrix", values)
        return matrix.__dlpack__(stream=cumat.current_stream(), max_version=(1, 0))

    def expect_matrices(count: int) -> None:
        found = (held_mebibytes(cumat) - before) / (values.nbytes / 2**20)
        assert round(found) == count, f"cumat holds {found:.2f} matrices, not {count}"

    expect_bits(torch.from_dlpack(export()), values)
    before = held_mebibytes(cumat)
    capsule = export()
    expect_matrices(1)
    del capsule
    expect_matrices(0)

    # This capsule dies while an exception is pending, which must survive.
    with suppress(TypeError):
        len(export())  # type: ignore[arg-type]
    expect_matrices(0)

    tensor = torch.from_dlpack(export())
    expect_matrices(1)
    del tensor
    expect_matrices(0)


def an_import_owns_its_tensor_until_closed(cumat: Cumat) -> None:
    tensor = torch.zeros(4, 4, device=cumat.device)
    before = tensor._use_count()
    handle = cumat.take(tensor)
    assert tensor._use_count() > before
    handle.close()
    assert tensor._use_count() == before


class Round:
    """A new table, and the rows that a gather must find in it."""

    def __init__(self, cumat: Cumat) -> None:
        self.cumat = cumat
        self.table = torch.randn(4096, 256, device=cumat.device)
        rows = torch.randint(4096, (1024,), device=cumat.device)
        self.expected = self.table[rows]
        self.indices = cumat.indices(rows)
        self.overlapped = not cumat.is_cuda

    def gather(self, table: Handle) -> Handle:
        return self.cumat.call("gather_rows", table, self.indices)

    def stall_torch(self) -> None:
        if self.cumat.is_cuda:
            torch.cuda._sleep(SLEEP_CYCLES)

    def stall_cumat(self) -> None:
        self.cumat.call("keep_busy")

    def note_overlap(self) -> None:
        """Call once all is queued. If PyTorch's stream is idle, no missing wait could have shown."""
        self.overlapped = self.overlapped or not torch.cuda.current_stream().query()


def torch_reads_after_cumat_writes(it: Round) -> Tensor:
    table = it.cumat.take(it.table)
    it.stall_cumat()
    found = it.gather(table).tensor().clone()
    it.note_overlap()
    return found


def cumat_gathers_after_torch_writes(it: Round) -> Tensor:
    late = torch.zeros_like(it.table)
    it.stall_torch()
    late.copy_(it.table)
    table = it.cumat.take(late)
    batch = it.gather(table)
    it.note_overlap()
    return batch.tensor()


def torch_overwrites_after_cumat_reads(it: Round) -> Tensor:
    table = it.cumat.borrow(it.table)
    it.stall_cumat()
    batch = it.gather(table)
    table.close()
    it.table.zero_()
    it.note_overlap()
    return batch.tensor()


def cumat_frees_after_torch_reads(it: Round) -> Tensor:
    table, zeros = it.cumat.take(it.table), it.cumat.take(torch.zeros_like(it.table))
    batch = it.gather(table).tensor()
    it.stall_torch()
    found = batch.clone()
    del batch
    # One of these would get the memory, if it were free too early.
    others = [it.gather(zeros) for _ in range(8)]
    it.note_overlap()
    del others
    return found


def torch_frees_after_cumat_reads(it: Round) -> Tensor:
    table = it.cumat.take(it.table.clone())
    it.stall_cumat()
    batch = it.gather(table)
    # The close must block, so there is no later moment at which to see the overlap.
    it.overlapped = True
    table.close()
    torch.zeros_like(it.table)
    return batch.tensor()


def ordering(scenario: Callable[[Round], Tensor], on_side_stream: bool, cumat: Cumat) -> None:
    """Takes several rounds, since a first call may load code and wait for the GPU."""
    overlapped = False
    with cumat.side_stream() if on_side_stream else nullcontext():
        for _ in range(3):
            it = Round(cumat)
            expect_bits(scenario(it), it.expected)
            overlapped |= it.overlapped
    assert overlapped, "the results are right, but the host had waited"


def stream_minus_one_does_not_synchronise(cumat: Cumat) -> None:
    nothing_waited = not cumat.is_cuda
    for _ in range(3):
        it = Round(cumat)
        table = cumat.take(it.table)
        if cumat.is_cuda:
            torch.cuda.synchronize()
        it.stall_cumat()
        capsule = it.gather(table).__dlpack__(stream=-1, max_version=(1, 0))
        if cumat.is_cuda:
            torch.cuda.current_stream().synchronize()
            nothing_waited |= cumat.library.cumat_is_busy()
        cumat.call("synchronize")
        expect_bits(torch.from_dlpack(capsule), it.expected)
    assert nothing_waited, "the host or PyTorch's stream waited for cumat"


def checks() -> Iterator[tuple[str, Callable[[Cumat], None]]]:
    for check in (
        layouts_cross_in_both_directions,
        an_empty_matrix_crosses,
        unfit_tensors_are_refused,
        a_page_locked_tensor_crosses,
        a_numpy_array_crosses_only_on_the_cpu,
        a_managed_cupy_array_crosses,
        an_import_owns_its_tensor_until_closed,
        a_capsule_owns_its_matrix_until_consumed,
        stream_minus_one_does_not_synchronise,
    ):
        yield check.__name__, check
    for shape in ((4, 5, 24), (2, 3, 5, 24)):
        yield (
            f"{len(shape)} dimensions fold into rows",
            partial(leading_dimensions_fold_into_rows, shape),
        )
    for pool in ("HostMatrix", "tensor"):
        yield f"kv_swap_on_the_default_stream {pool}", partial(kv_swap_on_the_default_stream, pool)
    for scenario in (
        torch_reads_after_cumat_writes,
        cumat_gathers_after_torch_writes,
        torch_overwrites_after_cumat_reads,
        cumat_frees_after_torch_reads,
        torch_frees_after_cumat_reads,
    ):
        yield f"{scenario.__name__} default stream", partial(ordering, scenario, False)
        yield f"{scenario.__name__} side stream", partial(ordering, scenario, True)
