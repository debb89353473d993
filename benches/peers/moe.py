"""A mixture of experts, as in `workloads/experts.rs`."""

from collections.abc import Callable
from functools import partial

import torch
from timing import IN_A_ROW, Call
from torch import Tensor
from workloads import Shape, Workload, in_graph, torch_compiled


def _ids(tokens: int, choices: int, experts: int) -> Tensor:
    return torch.rand((tokens, experts), device="cuda").topk(choices).indices


def _ways(work: Callable[..., object], *operands: Tensor) -> dict[str, Callable[[], Call]]:
    return {
        "torch": lambda: partial(work, *operands),
        "torch in a graph": lambda: in_graph(partial(work, *operands)),
        "torch.compile": lambda: partial(torch_compiled(work), *operands),
        "torch.compile in a graph": lambda: in_graph(partial(torch_compiled(work), *operands)),
    }


def dispatch(shape: Shape, choices: int, experts: int) -> Workload:
    """Checks the rows. The inverse and the offsets go to tensors, so that no compiler drops them."""
    tokens = torch.randn(shape, device="cuda", dtype=torch.bfloat16)
    ids = _ids(shape[0], choices, experts).flatten()
    places, bounds = torch.arange(len(ids), device="cuda"), torch.arange(experts + 1, device="cuda")

    def work(tokens: Tensor, ids: Tensor, inverse: Tensor, offsets: Tensor) -> Tensor:
        in_order, order = ids.sort(stable=True)
        inverse.scatter_(0, order, places)
        # Unlike `bincount`, this does not wait, so a graph can hold it.
        offsets.copy_(torch.searchsorted(in_order, bounds))
        return tokens.index_select(0, order // choices)

    expected = tokens.repeat_interleave(choices, 0)[ids.argsort(stable=True)]
    peers = _ways(work, tokens, ids, torch.empty_like(places), torch.empty_like(bounds))
    return Workload(peers, tokens.new_empty(1), expected, IN_A_ROW)


def combine(shape: Shape, choices: int, experts: int) -> Workload:
    ids = _ids(shape[0], choices, experts)
    inverse = ids.flatten().argsort(stable=True).argsort().view(ids.shape)
    rows = torch.randn((ids.numel(), shape[1]), device="cuda", dtype=torch.bfloat16)
    weights = torch.rand(ids.shape, device="cuda")

    def work(rows: Tensor, inverse: Tensor, weights: Tensor) -> Tensor:
        return (rows[inverse] * weights[:, :, None]).sum(1).to(rows.dtype)

    expected = work(rows, inverse, weights)
    # Another order of addition may round to the next `bfloat16`.
    return Workload(
        _ways(work, rows, inverse, weights), rows.new_empty(1), expected, IN_A_ROW, 1e-2
    )
