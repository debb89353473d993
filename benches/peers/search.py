"""Searches of sorted rows and draws from rows of weights."""

from collections.abc import Callable
from functools import partial

import torch
from contest import Contest, in_graph, torch_compiled
from data import Fields, tensor
from distribution import check_draws
from timing import Call


def search(work: Fields) -> Contest:
    rows = tensor(work["items"]).sort(dim=1).values
    values = tensor(work["items"], (len(rows), work["queries"]))
    out = torch.empty(values.shape, dtype=torch.int64, device="cuda")

    def compiled() -> Call:
        return partial(
            torch_compiled(lambda src, keys: torch.searchsorted(src, keys)), rows, values
        )

    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: partial(torch.searchsorted, rows, values, out=out),
        "torch.compile": compiled,
    }
    return Contest(peers, out, torch.searchsorted(rows.cpu(), values.cpu()).cuda())


def sample(work: Fields) -> Contest:
    """One draw a row. Weights are 0 or 1, so that every order of summing gives the same picks."""
    shape = work["weights"]["shape"]
    weights = torch.randint(2, shape, device="cuda").float()
    uniforms = torch.rand((shape[0], 1), device="cuda")
    expected = _draw(weights.cpu(), uniforms.cpu()).cuda()

    def check_distribution(call: Call) -> None:
        check_draws(call, torch.arange(shape[1], device="cuda").repeat(shape[0], 1), weights)

    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: partial(_draw, weights, uniforms),
        "torch in a graph": lambda: in_graph(partial(_draw, weights, uniforms)),
        "torch.compile": lambda: partial(torch_compiled(_draw), weights, uniforms),
        "torch.multinomial": lambda: partial(torch.multinomial, weights, 1),
    }
    return Contest(peers, expected=expected, checks={"torch.multinomial": check_distribution})


def _draw(weights: torch.Tensor, uniforms: torch.Tensor) -> torch.Tensor:
    sums = torch.cumsum(weights, 1)
    return torch.searchsorted(sums, uniforms * sums[:, -1:], right=True)
