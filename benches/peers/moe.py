"""A mixture of experts."""

from collections.abc import Callable
from functools import partial

import torch
from contest import Contest, in_graph, torch_compiled
from data import Fields, expert_ids, tensor
from timing import Call
from torch import Tensor


def _ways(work: Callable[..., object], *operands: Tensor) -> dict[str, Callable[[], Call]]:
    return {
        "torch": lambda: partial(work, *operands),
        "torch in a graph": lambda: in_graph(partial(work, *operands)),
        "torch.compile": lambda: partial(torch_compiled(work), *operands),
        "torch.compile in a graph": lambda: in_graph(partial(torch_compiled(work), *operands)),
    }


def dispatch(described: Fields) -> Contest:
    """Checks the rows. The inverse and the offsets go to tensors, so that no compiler drops them."""
    layer = described["layer"]
    tokens, ids = tensor(layer["tokens"]), expert_ids(layer).flatten()
    choices, experts = layer["choices"], layer["experts"]
    places, bounds = torch.arange(len(ids), device="cuda"), torch.arange(experts + 1, device="cuda")

    def work(tokens: Tensor, ids: Tensor, inverse: Tensor, offsets: Tensor) -> Tensor:
        in_order, order = ids.sort(stable=True)
        inverse.scatter_(0, order, places)
        # Unlike `bincount`, this does not wait, so a graph can hold it.
        offsets.copy_(torch.searchsorted(in_order, bounds))
        return tokens.index_select(0, order // choices)

    expected = tokens.repeat_interleave(choices, 0)[ids.argsort(stable=True)]
    peers = _ways(work, tokens, ids, torch.empty_like(places), torch.empty_like(bounds))
    return Contest(peers, expected=expected)


def combine(described: Fields) -> Contest:
    layer = described["layer"]
    ids = expert_ids(layer)
    inverse = ids.flatten().argsort(stable=True).argsort().view(ids.shape)
    rows = tensor(layer["tokens"], (ids.numel(), layer["tokens"]["shape"][1]))
    weights = torch.rand(ids.shape, device="cuda")

    def work(rows: Tensor, inverse: Tensor, weights: Tensor) -> Tensor:
        return (rows[inverse] * weights[:, :, None]).sum(1).to(rows.dtype)

    expected = work(rows, inverse, weights)
    # Another order of addition may round to the next `bfloat16`.
    return Contest(_ways(work, rows, inverse, weights), expected=expected, tolerance=1e-2)
