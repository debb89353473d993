"""PyTorch captures a CUDA graph in which cumat's calls sit between its own, and replays it.

The CPU has no graphs. There a replay repeats the calls, which tests only the checks' own logic.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from bridge import Cumat, Handle
from expect import expect_bits, expect_refusal
from operations import VOCABULARY, many
from torch import Tensor

WIDTH = 64


class Step:
    """A step's buffers. They hold small whole numbers, so that any order of summing is exact."""

    def __init__(self, cumat: Cumat, size: int) -> None:
        words, tokens, sequences = 20_000, size * many(cumat, 8192), size * many(cumat, 16)
        floats = partial(torch.zeros, device=cumat.device)
        integers = partial(floats, dtype=torch.int64)
        self.table, self.sums = floats(words, WIDTH), floats(words, WIDTH)
        self.words, self.tokens, self.slots = (integers(tokens) for _ in range(3))
        self.rows, self.cache = floats(tokens, WIDTH), floats(tokens, WIDTH)
        self.noise, self.mask, self.ranks = (floats(1, 512 * tokens) for _ in range(3))
        self.weights = floats(sequences, VOCABULARY)
        self.shares, self.uniforms = floats(sequences, 1), floats(sequences, 1)
        self.picks, self.embedded = integers(sequences, 1), floats(sequences, WIDTH)
        self.renew()

    def buffers(self) -> dict[str, Tensor]:
        return vars(self)

    def renew(self) -> None:
        self.table.random_(-7, 8)
        self.words.random_(len(self.table) + 200)
        self.slots.copy_(torch.randperm(len(self.slots), device=self.slots.device))
        self.noise.uniform_()
        self.weights.random_(4)
        self.shares.uniform_(0, 0.999)

    def run(self, call: Callable[..., object]) -> None:
        """Each result follows from what `renew` writes. `call` takes a name and tensors."""
        # Some tokens fall outside the table, at both ends.
        torch.sub(self.words, 100, out=self.tokens)
        call("lenient_gather_into", self.table, self.tokens, self.rows)
        self.rows.mul_(2)
        self.sums.copy_(self.table)
        call("lenient_scatter_add", self.sums, self.tokens, self.rows)
        call("lenient_scatter", self.cache, self.slots, self.rows)
        self.mask.copy_(self.noise < 0.25)
        call("prefix_sum_into", self.mask, self.ranks)
        self.ranks.sub_(self.mask)
        # Halfway between two whole numbers, rounding cannot change a draw.
        totals = self.weights.sum(1, keepdim=True)
        torch.div((self.shares * totals).floor() + 0.5, totals, out=self.uniforms)
        call("sample_into", self.weights, self.uniforms, self.picks)
        call("lenient_gather_into", self.sums, self.picks, self.embedded)
        self.embedded.add_(1)

    def check(self) -> None:
        """Runs again with PyTorch alone, which must give the same bits."""
        found = {name: tensor.clone() for name, tensor in self.buffers().items()}
        self.run(in_torch)
        for name, expected in self.buffers().items():
            try:
                expect_bits(found[name], expected)
            except AssertionError as error:
                raise AssertionError(f"{name}: {error}") from None


def in_torch(name: str, first: Tensor, *rest: Tensor) -> None:
    match name, rest:
        case "lenient_gather_into", (at, dst):
            at = at.flatten()
            inside = (at >= 0) & (at < len(first))
            dst.copy_(torch.where(inside[:, None], first[at * inside], 0.0))
        case "lenient_scatter_add", (at, src):
            inside = (at >= 0) & (at < len(first))
            first.index_add_(0, at[inside], src[inside])
        case "lenient_scatter", (at, src):
            first.index_copy_(0, at, src)
        case "prefix_sum_into", (dst,):
            dst.copy_(first.cumsum(1))
        case "sample_into", (uniforms, dst):
            sums = first.cumsum(1)
            dst.copy_(torch.searchsorted(sums, uniforms * sums[:, -1:], right=True))
        case _:
            raise ValueError(name)


def with_lasting_imports(cumat: Cumat, step: Step) -> Callable[..., Handle]:
    """Like `cumat.call`, which imports its operands anew for each call."""
    handles = {id(tensor): cumat.take(tensor) for tensor in step.buffers().values()}
    return lambda name, *tensors: cumat.call(name, *(handles[id(it)] for it in tensors))


@contextmanager
def on_a_side_stream(cumat: Cumat) -> Iterator[None]:
    """The default stream cannot be captured."""
    with cumat.side_stream(), cumat.on_torch_stream():
        yield


def capture(cumat: Cumat, body: Callable[[], None]) -> Callable[[], None]:
    """Returns what replays `body` on the current stream."""
    if not cumat.is_cuda:
        return body
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        body()
    replay: Callable[[], None] = graph.replay
    return replay


def replays_are_right(cumat: Cumat, *, imports_last: bool, warms_up: bool) -> None:
    with on_a_side_stream(cumat):
        step = Step(cumat, 1)
        call = with_lasting_imports(cumat, step) if imports_last else cumat.call
        step.run(call if warms_up else in_torch)
        replay = capture(cumat, partial(step.run, call))

        # These outgrow the stream's scratch memory again and again, which the graph must not share.
        larger = [Step(cumat, size) for size in (2, 4, 8)]
        for number in range(100 if cumat.is_cuda else 4):
            outside = larger[number % len(larger)]
            step.renew()
            outside.renew()
            replay()
            outside.run(cumat.call)
            step.check()
            outside.check()
            if number % 9 == 2:
                cumat.call("release_unused_memory")


def a_refusal_leaves_the_capture_valid(name: str, cumat: Cumat) -> None:
    with on_a_side_stream(cumat):
        step = Step(cumat, 1)
        call = with_lasting_imports(cumat, step)
        step.run(call)
        spare = torch.zeros_like(step.rows)
        operands = [cumat.take(step.table.clone())]
        if name == "gather_by_list_into":
            operands += [cumat.call("list", step.slots), cumat.take(spare)]

        def body() -> None:
            step.run(call)
            if cumat.is_cuda:
                expect_refusal("captured", partial(cumat.call, name, *operands))
            step.run(call)

        replay = capture(cumat, body)
        for _ in range(3):
            step.renew()
            replay()
            step.check()
        assert not spare.any(), "the refused call was recorded"
        # Outside the capture, the same call works.
        cumat.call(name, *operands)


def checks() -> Iterator[tuple[str, Callable[[Cumat], None]]]:
    # First, so that its kernels are loaded during the capture.
    yield "graph with no warm-up", partial(replays_are_right, imports_last=True, warms_up=False)
    yield "graph on lasting imports", partial(replays_are_right, imports_last=True, warms_up=True)
    yield (
        "graph that imports in the capture",
        partial(replays_are_right, imports_last=False, warms_up=True),
    )
    for name in ("to_vec", "gather_by_list_into", "to_matrix"):
        yield f"graph that refuses {name}", partial(a_refusal_leaves_the_capture_valid, name)
