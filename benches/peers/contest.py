"""A workload's peers with the result that they must give, and ways to make a peer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle

import cupy
import torch
from timing import Call


@dataclass
class Contest:
    # Each prepares a peer's call; on demand, so that a peer that fails does so alone.
    peers: dict[str, Callable[[], Call]]
    # Where a first call writes, unless the peer allocates.
    out: torch.Tensor | None = None
    expected: torch.Tensor | None = None
    tolerance: float = 0.0
    # What an `out` of floats holds before the call that is checked.
    blank: float = math.nan
    # By name, the checks of peers whose results are random.
    checks: dict[str, Callable[[Call], None]] = field(default_factory=dict)

    def check(self, peer: str, call: Call) -> None:
        """A call may return a function that gives its result, so that fetching it is not timed."""
        if peer in self.checks:
            self.checks[peer](call)
            return
        assert self.expected is not None
        # Peers share the output, and must not pass on the strength of an earlier one.
        if self.out is not None:
            self.out.fill_(self.blank if self.out.is_floating_point() else -1)
        result = call()
        if callable(result):
            result = result()
        if isinstance(result, cupy.ndarray):
            result = torch.from_dlpack(result)
        found = torch.reshape(result, self.expected.shape)
        if not torch.allclose(found, self.expected, rtol=self.tolerance, atol=self.tolerance):
            raise ValueError("the result is wrong")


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


def in_turn(calls: Sequence[Call]) -> Call:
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
