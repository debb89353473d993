"""Tokens from rows of logits, as in `workloads/draw.rs`."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from timing import IN_A_ROW, Call
from torch import Tensor
from workloads import Shape, Workload, in_graph, torch_compiled

TEMPERATURE = 0.8
# Peers round their sums differently, so a token this far past the edge of top-p still counts.
ROUNDING = 1e-3


def draw(shape: Shape, filters: Sequence[str]) -> Workload:
    """Peers make their own random numbers, so any token that the filters keep counts as right."""
    values = {name[0]: name[1:] for name in filters}
    k, p = int(values.pop("k", shape[1])), float(values.pop("p", 1))
    if values:
        raise ValueError(f"{filters} has no peers")
    logits = (3 * torch.randn(shape, device="cuda")).bfloat16()
    kept, tokens = _filtered(logits, k, p + ROUNDING)
    by_token = logits if tokens is None else logits.gather(1, tokens)
    least = by_token.masked_fill(kept == 0, torch.inf).amin(1, keepdim=True)

    def peer(work: Callable[[], object]) -> Call:
        def call() -> object:
            picks = work()
            assert isinstance(picks, Tensor)
            return lambda: (logits.gather(1, picks) >= least).long()

        return call

    def drawn_by(pick: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        def drawn(src: Tensor) -> Tensor:
            weights, order = _filtered(src, k, p)
            picks = pick(weights)
            return picks if order is None else order.gather(1, picks)

        return drawn

    race = drawn_by(_race)
    peers: dict[str, Callable[[], Call]] = {
        "torch.multinomial": lambda: peer(partial(drawn_by(lambda it: it.multinomial(1)), logits)),
        "torch": lambda: peer(partial(race, logits)),
        "torch in a graph": lambda: peer(in_graph(partial(race, logits))),
        "torch.compile": lambda: peer(partial(torch_compiled(race), logits)),
    }
    expected = torch.ones((shape[0], 1), dtype=torch.int64, device="cuda")
    return Workload(peers, torch.empty_like(expected), expected, IN_A_ROW)


def _filtered(logits: Tensor, k: int, p: float) -> tuple[Tensor, Tensor | None]:
    """The weights that are kept, and their tokens if those are not in order."""
    tokens = None
    if k < logits.shape[1]:
        logits, tokens = logits.topk(k)
    elif p < 1:
        logits, tokens = logits.sort(descending=True)
    weights = (logits.float() / TEMPERATURE).softmax(1)
    if p < 1:
        weights = weights.masked_fill(weights.cumsum(1) - weights >= p, 0)
    return weights, tokens


def _race(weights: Tensor) -> Tensor:
    """The winner among exponential clocks, which needs no check on the host."""
    return (weights / torch.empty_like(weights).exponential_()).argmax(1, keepdim=True)
