"""Tokens from rows of logits."""

from collections.abc import Callable
from functools import partial

from contest import Contest, in_graph, torch_compiled
from data import Fields, tensor
from distribution import check_draws
from eager_draws import nucleus, race
from timing import Call
from torch import Tensor

# Peers round their sums differently, so a token this far past the edge of top-p still counts.
ROUNDING = 1e-3


def draw(work: Fields) -> Contest:
    """Peers make their own random numbers, so it is the distribution of their draws that is checked."""
    logits = tensor(work["logits"])
    temperature, k, p = work["temperature"], work["top_k"] or logits.shape[1], work["top_p"]
    # Tokens are told apart by their logits, since peers break ties as they like.
    in_order = logits.float().topk(min(k, logits.shape[1])).values
    kept = nucleus((in_order.double() / temperature).softmax(1), p + ROUNDING)

    def drawn_key(call: Call) -> Tensor:
        return -logits.gather(1, call()).float()

    def check(call: Call) -> None:
        check_draws(partial(drawn_key, call), -in_order, kept)

    def drawn_by(pick: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        def drawn(src: Tensor) -> Tensor:
            weights, order = _filtered(src, temperature, k, p)
            picks = pick(weights)
            return picks if order is None else order.gather(1, picks)

        return drawn

    raced = drawn_by(race)
    peers: dict[str, Callable[[], Call]] = {
        "torch.multinomial": lambda: partial(drawn_by(lambda it: it.multinomial(1)), logits),
        "torch": lambda: partial(raced, logits),
        "torch in a graph": lambda: in_graph(partial(raced, logits)),
        "torch.compile": lambda: partial(torch_compiled(raced), logits),
    }
    return Contest(peers, checks=dict.fromkeys(peers, check))


def _filtered(logits: Tensor, temperature: float, k: int, p: float) -> tuple[Tensor, Tensor | None]:
    """The weights that are kept, and their tokens if those are not in order."""
    tokens = None
    if k < logits.shape[1]:
        logits, tokens = logits.topk(k)
    elif p < 1:
        logits, tokens = logits.sort(descending=True)
    return nucleus((logits.float() / temperature).softmax(1), p), tokens
