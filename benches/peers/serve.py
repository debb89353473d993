"""A server's sampler: masks, penalties, log-probabilities and speculation."""

from collections.abc import Callable
from functools import partial
from typing import cast

import torch
from contest import Contest, in_graph, torch_compiled
from data import DEVICE, Fields, tensor
from distribution import check_draws
from draw import ROUNDING
from eager_draws import Step, edited_logits, nucleus, race, serving, speculating
from timing import Call
from torch import Tensor

# A step that has its operands.
Bound = Callable[[], tuple[Tensor, ...]]


def serve(work: Fields) -> Contest:
    step, (logits, masks, history) = serving(work)
    draw = work["draw"]
    # Tokens are told apart by their logits, since peers break ties as they like.
    edited = edited_logits(logits, masks, history, work["penalties"])
    in_order = edited.topk(draw["top_k"]).values
    kept = nucleus((in_order.double() / draw["temperature"]).softmax(1), draw["top_p"] + ROUNDING)

    def check(call: Bound) -> None:
        check_draws(lambda: -edited.gather(1, call()[0]), -in_order, kept)
        tokens, values, *_ = call()
        torch.testing.assert_close(values, logits.float().log_softmax(1).gather(1, tokens))

    return _contest(step, (logits, masks, history), check)


def log_prob(work: Fields) -> Contest:
    logits = tensor(work["logits"])
    tokens = torch.randint(logits.shape[1], (len(logits), 1), device=DEVICE)

    def step(logits: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
        own = logits.gather(1, tokens)
        return own.float() - logits.float().logsumexp(1, keepdim=True), (logits >= own).sum(1)

    def check(call: Bound) -> None:
        values, ranks = (it[:8] for it in call())
        expected = logits[:8].double().log_softmax(1).gather(1, tokens[:8])
        torch.testing.assert_close(values.double(), expected, rtol=0, atol=1e-4)
        torch.testing.assert_close(ranks, (logits[:8] >= logits[:8].gather(1, tokens[:8])).sum(1))

    return _contest(step, (logits, tokens), check)


def verify(work: Fields) -> Contest:
    step, (logits, proposals, drafts) = speculating(work)
    temperature = work["temperature"]

    def check(call: Bound) -> None:
        def first_token() -> Tensor:
            drafts.copy_(race(proposals)[..., 0])
            return call()[0][:, :1].clone()

        tokens = torch.arange(logits.shape[2], device=DEVICE).repeat(len(logits), 1)
        check_draws(first_token, tokens, (logits[:, 0].double() / temperature).softmax(1))

    return _contest(step, (logits, proposals, drafts), check)


def _contest(step: Step, operands: tuple[Tensor, ...], check: Callable[[Bound], None]) -> Contest:
    peers: dict[str, Callable[[], Call]] = {
        "torch in a graph": lambda: in_graph(partial(step, *operands)),
        "torch.compile in a graph": lambda: in_graph(partial(torch_compiled(step), *operands)),
    }
    return Contest(peers, checks=dict.fromkeys(peers, lambda call: check(cast(Bound, call))))
