"""Each operation's data, and the ways in which other libraries do it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle

import cub
import cupy
import torch
from timing import Call, Timing

Shape = tuple[int, int]

# Data of less than this is used in turn with other data, so that no cache holds it.
UNCACHED_BYTES = 256 << 20
# A flat scan takes a call for each row, which only pays when rows are few.
MOST_FLAT_ROWS = 64
# torch.compile generates code for each part, which is too slow for thousands.
MOST_COMPILED_PARTS = 200


@dataclass
class Workload:
    # Each prepares a peer's call; on demand, so that a peer that fails does so alone.
    peers: dict[str, Callable[[], Call]]
    # Where a first call writes, unless the peer allocates.
    out: torch.Tensor
    expected: torch.Tensor
    timing: Timing = field(default_factory=Timing)
    tolerance: float = 0.0
    # What an `out` of floats holds before the call that is checked.
    blank: float = math.nan


def gather(shape: Shape, rows: int, timing: Timing) -> Workload:
    table = torch.rand(shape, device="cuda")
    picks = torch.randint(shape[0], (rows,), device="cuda")
    out = torch.empty((rows, shape[1]), device="cuda")
    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: partial(torch.index_select, table, 0, picks, out=out),
        "torch indexing": lambda: partial(table.__getitem__, picks),
        "torch.compile": lambda: partial(torch_compiled(lambda src, at: src[at]), table, picks),
        "CuPy": lambda: partial(as_cupy(table).take, as_cupy(picks), 0, as_cupy(out)),
    }
    return Workload(peers, out, table[picks], timing)


def fetch(shape: Shape, rows: int, page_locked: bool, skewed: bool) -> Workload:
    """Every call starts from indices in ordinary host memory, and waits for the rows."""
    values = torch.rand(shape, device="cuda")
    table = torch.empty(shape, pin_memory=page_locked).copy_(values)
    picks = torch.randint(shape[0], (rows,))
    if skewed:
        cold = (1 + picks % 9) * (torch.randint(10, (rows,)) == 0)
        picks = (picks // 10 * 10 + cold).clamp(max=shape[0] - 1)
    out = torch.empty((rows, shape[1]), device="cuda")

    def staged() -> Call:
        staging = torch.empty(out.shape, pin_memory=True)

        def call() -> object:
            torch.index_select(table, 0, picks, out=staging)
            return out.copy_(staging)

        return call

    def mapped() -> Call:
        src, dst, host_picks = as_cupy(table), as_cupy(out), picks.numpy()
        device_picks = cupy.empty(rows, dtype="int64")

        def call() -> object:
            device_picks.set(host_picks)
            src.take(device_picks, 0, dst)
            cupy.cuda.Stream.null.synchronize()
            return out

        return call

    peers = {"torch staged": staged}
    if page_locked:
        peers["CuPy on mapped memory"] = mapped
    return Workload(peers, out, values[picks.cuda()], Timing(wall=True, calls=5))


def fetch_back(shape: Shape, rows: int) -> Workload:
    """Writes distinct rows of a page-locked table. Only a checked call reads them back."""
    values = torch.rand((rows, shape[1]), device="cuda")
    table = torch.empty(shape, pin_memory=True)
    picks = torch.randperm(shape[0])[:rows]

    def staged() -> Call:
        staging = torch.empty(values.shape, pin_memory=True)

        def call() -> object:
            table.index_copy_(0, picks, staging.copy_(values))
            return lambda: table[picks].cuda()

        return call

    def mapped() -> Call:
        src, dst, host_picks = as_cupy(values), as_cupy(table), picks.numpy()
        device_picks = cupy.empty(rows, dtype="int64")

        def call() -> object:
            device_picks.set(host_picks)
            dst[device_picks] = src
            cupy.cuda.Stream.null.synchronize()
            return lambda: table[picks].cuda()

        return call

    peers = {"torch staged": staged, "CuPy on mapped memory": mapped}
    return Workload(peers, table, values, Timing(wall=True, calls=5))


def _turns(shape: Shape, dtype: torch.dtype) -> range:
    """As many as `Arena::turns` takes."""
    step_bytes = math.ceil(math.prod(shape) / 1024) * 1024 * dtype.itemsize
    return range(max(UNCACHED_BYTES // step_bytes, 1))


def transpose(shape: Shape, dtype: torch.dtype, timing: Timing) -> Workload:
    srcs = [torch.randint(256, shape, device="cuda", dtype=dtype) for _ in _turns(shape, dtype)]
    pairs = [(src, src.new_empty(shape[::-1])) for src in srcs]

    def compiled() -> Call:
        copy = torch_compiled(lambda src: src.t().contiguous())
        return _in_turn([partial(copy, src) for src in srcs])

    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: _in_turn([partial(out.copy_, src.t()) for src, out in pairs]),
        "torch.compile": compiled,
    }
    return Workload(peers, pairs[0][1], srcs[0].t(), timing)


def scan(shape: Shape, dim: int, dtype: torch.dtype, timing: Timing) -> Workload:
    srcs = [torch.rand(shape, device="cuda", dtype=dtype) for _ in _turns(shape, dtype)]
    pairs = [(src, torch.empty_like(src)) for src in srcs]

    def eager() -> Call:
        return _in_turn([partial(torch.cumsum, src, dim, out=out) for src, out in pairs])

    def compiled() -> Call:
        cumsum = torch_compiled(lambda src: torch.cumsum(src, dim))
        return _in_turn([partial(cumsum, src) for src in srcs])

    def with_cupy() -> Call:
        # Only the scan without an axis uses CUB. Passing `out` can add a copy.
        axis = None if shape[1 - dim] == 1 else dim
        return _in_turn([partial(cupy.cumsum, as_cupy(src), axis) for src in srcs])

    def with_cub(function: str) -> Call:
        prepare = partial(cub.prepare, "cub_scan", function)
        return _in_turn([prepare(src, out, *shape, result=out) for src, out in pairs])

    peers: dict[str, Callable[[], Call]] = {"torch": eager, "torch.compile": compiled}
    expected = srcs[0].double().cumsum(dim).to(dtype)
    if dtype != torch.float32:
        # Eager PyTorch rounds as it goes, so its long sums are rough.
        return Workload(peers, pairs[0][1], expected, timing, tolerance=0.5)
    peers["CuPy"] = with_cupy
    if dim == 1 and shape[0] <= MOST_FLAT_ROWS:
        peers["CUB"] = partial(with_cub, "scan_flat")
    if dim == 1 and shape[0] > 1:
        peers["CUB by key"] = partial(with_cub, "scan_by_key")
    return Workload(peers, pairs[0][1], expected, timing, tolerance=1e-3)


def concat(shapes: Sequence[tuple[int, ...]], dim: int) -> Workload:
    """Joins separately allocated parts. Packing is this with flat parts."""
    sizes = [shape[dim] for shape in shapes]
    expected = torch.rand((*shapes[0][:dim], sum(sizes), *shapes[0][dim + 1 :]), device="cuda")
    pieces = expected.split(sizes, dim)
    parts = [piece.clone(memory_format=torch.contiguous_format) for piece in pieces]
    out = torch.empty_like(expected)
    slots = list(out.split(sizes, dim))

    def cat() -> object:
        return torch.cat(parts, dim, out=out)

    def foreach() -> object:
        torch._foreach_copy_(slots, parts)
        return out

    def with_cupy() -> Call:
        return partial(cupy.concatenate, [as_cupy(it) for it in parts], dim, out=as_cupy(out))

    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: cat,
        "torch foreach": lambda: foreach,
        "torch.cat in a graph": lambda: in_graph(cat),
        "torch foreach in a graph": lambda: in_graph(foreach),
        "CuPy": with_cupy,
    }
    if len(parts) <= MOST_COMPILED_PARTS:
        peers["torch.compile"] = lambda: partial(
            torch_compiled(lambda it: torch.cat(it, dim)), parts
        )
    return Workload(peers, out, expected)


def torch_compiled(function: Callable[..., object]) -> Callable[..., object]:
    """`function` should return its result: a cached allocation is free, a copy might not be."""
    # The reset keeps clear of the recompile limit; `fullgraph` makes any fallback an error.
    torch.compiler.reset()
    compiled: Callable[..., object] = torch.compile(function, dynamic=False, fullgraph=True)
    return compiled


def in_graph(call: Call) -> Call:
    # Kernels are loaded on first use, which must not happen during the capture.
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()

    def replay() -> object:
        graph.replay()
        return result

    return replay


def _in_turn(calls: Sequence[Call]) -> Call:
    """Each turn holds on to its result, so that peers that allocate rotate their outputs too."""
    results: list[object] = [None] * len(calls)
    turns = cycle(range(len(calls)))

    def call() -> object:
        turn = next(turns)
        results[turn] = None
        results[turn] = calls[turn]()
        return results[turn]

    return call


def as_cupy(tensor: torch.Tensor) -> cupy.ndarray:
    """Views a dense tensor. It may be page-locked: the device sees that at the same address."""
    memory = cupy.cuda.UnownedMemory(
        tensor.data_ptr(), tensor.nbytes, tensor, torch.cuda.current_device()
    )
    dtype = str(tensor.dtype).removeprefix("torch.")
    return cupy.ndarray(tuple(tensor.shape), dtype, cupy.cuda.MemoryPointer(memory, 0))
