"""A server's sampler: masks, penalties, log-probabilities and speculation."""

from collections.abc import Callable
from functools import partial
from typing import cast

import torch
from contest import Contest, in_graph, torch_compiled
from data import DEVICE, Fields, tensor
from distribution import check_draws
from draw import ROUNDING, nucleus, race
from timing import Call
from torch import Tensor

Step = Callable[..., tuple[Tensor, ...]]
# A step that has its operands.
Bound = Callable[[], tuple[Tensor, ...]]


def serve(work: Fields) -> Contest:
    step, (logits, masks, history) = serving(work)
    draw = work["draw"]
    # Tokens are told apart by their logits, since peers break ties as they like.
    edited = _edited(logits, masks, history, work["penalties"])
    in_order = edited.topk(draw["top_k"]).values
    kept = nucleus((in_order.double() / draw["temperature"]).softmax(1), draw["top_p"] + ROUNDING)

    def check(call: Bound) -> None:
        check_draws(lambda: -edited.gather(1, call()[0]), -in_order, kept)
        tokens, values, *_ = call()
        torch.testing.assert_close(values, logits.float().log_softmax(1).gather(1, tokens))

    return _contest(step, (logits, masks, history), check)


def serving(work: Fields) -> tuple[Step, tuple[Tensor, ...]]:
    draw, logits = work["draw"], tensor(work["draw"]["logits"])
    rows, cols = logits.shape
    masks = torch.randint(
        -(1 << 31), 1 << 31, (rows, -(-cols // 32)), dtype=torch.int32, device=DEVICE
    )

    def step(logits: Tensor, masks: Tensor, history: Tensor) -> tuple[Tensor, ...]:
        values, order = _edited(logits, masks, history, work["penalties"]).topk(
            min(draw["top_k"], cols)
        )
        weights = (values / draw["temperature"]).softmax(1)
        tokens = order.gather(1, race(nucleus(weights, draw["top_p"])))
        raw = logits.float().log_softmax(1)
        return tokens, raw.gather(1, tokens), *raw.topk(min(work["top"], cols))

    return step, (logits, masks, tensor(work["history"]).long())


def _edited(logits: Tensor, masks: Tensor, history: Tensor, penalties: list[float]) -> Tensor:
    (repetition, frequency, presence), wide = penalties, logits.float()
    counts = torch.zeros_like(wide).scatter_add_(
        1, history, torch.ones_like(history, dtype=wide.dtype)
    )
    repeated = torch.where(wide > 0, wide / repetition, wide * repetition)
    wide = torch.where(counts > 0, repeated - frequency * counts - presence, wide)
    tokens = torch.arange(logits.shape[1], device=logits.device)
    return wide.masked_fill(masks[:, tokens // 32] >> tokens % 32 & 1 == 0, -torch.inf)


def log_prob(work: Fields) -> Contest:
    step, (logits, tokens) = scoring(work)

    def check(call: Bound) -> None:
        values, ranks = (it[:8] for it in call())
        expected = logits[:8].double().log_softmax(1).gather(1, tokens[:8])
        torch.testing.assert_close(values.double(), expected, rtol=0, atol=1e-4)
        torch.testing.assert_close(ranks, (logits[:8] >= logits[:8].gather(1, tokens[:8])).sum(1))

    return _contest(step, (logits, tokens), check)


def scoring(work: Fields) -> tuple[Step, tuple[Tensor, ...]]:
    def step(logits: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
        own = logits.gather(1, tokens)
        return own.float() - logits.float().logsumexp(1, keepdim=True), (logits >= own).sum(1)

    logits = tensor(work["logits"])
    return step, (logits, torch.randint(logits.shape[1], (len(logits), 1), device=DEVICE))


def verify(work: Fields) -> Contest:
    k, temperature = work["drafts"], work["temperature"]
    logits = tensor(work["logits"]).unflatten(0, (-1, k + 1))
    noisy = logits[:, :k].float() + work["noise"] * torch.randn_like(
        logits[:, :k], dtype=torch.float32
    )
    proposals = (noisy / temperature).softmax(2)
    drafts = race(proposals)[..., 0]

    def step(logits: Tensor, proposals: Tensor, drafts: Tensor) -> tuple[Tensor, ...]:
        targets, sequences = (
            (logits.float() / temperature).softmax(2),
            torch.arange(len(logits), device=DEVICE),
        )
        p, q = (it.gather(2, drafts[..., None])[..., 0] for it in (targets[:, :k], proposals))
        ends = (torch.rand_like(q) * q < p).cumprod(1).sum(1)
        proposed = proposals[sequences, ends.clamp(max=k - 1)] * (ends < k)[:, None]
        last = race((targets[sequences, ends] - proposed).clamp(min=0))
        positions, padded = (
            torch.arange(k + 1, device=DEVICE),
            torch.nn.functional.pad(drafts, (0, 1)),
        )
        return (
            torch.where(
                positions < ends[:, None], padded, torch.where(positions == ends[:, None], last, -1)
            ),
        )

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
