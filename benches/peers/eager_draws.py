"""Draws from logits in eager PyTorch."""

from collections.abc import Callable

import torch
from data import DEVICE, Fields, tensor
from torch import Tensor

Step = Callable[..., tuple[Tensor, ...]]


def nucleus(weights: Tensor, p: float) -> Tensor:
    """If `p` is under 1, the weights must descend."""
    return weights.masked_fill(weights.cumsum(1) - weights >= p, 0) if p < 1 else weights


def race(weights: Tensor) -> Tensor:
    """The winner among exponential clocks, which needs no check on the host."""
    return (weights / torch.empty_like(weights).exponential_()).argmax(-1, keepdim=True)


def drawn(logits: Tensor, temperature: float, k: int | None, p: float) -> Tensor:
    if temperature != 1:
        logits = logits / temperature
    if k is None and p == 1:
        return logits.softmax(1).multinomial(1)
    values, tokens = logits.topk(k or logits.shape[1])
    weights = values.softmax(1)
    weights.masked_fill_(weights.cumsum(1) - weights >= p, 0)
    return tokens.gather(1, weights.multinomial(1))


def serving(work: Fields) -> tuple[Step, tuple[Tensor, ...]]:
    draw, logits = work["draw"], tensor(work["draw"]["logits"])
    rows, cols = logits.shape
    masks = torch.randint(
        -(1 << 31), 1 << 31, (rows, -(-cols // 32)), dtype=torch.int32, device=DEVICE
    )

    def step(logits: Tensor, masks: Tensor, history: Tensor) -> tuple[Tensor, ...]:
        values, order = edited_logits(logits, masks, history, work["penalties"]).topk(
            min(draw["top_k"], cols)
        )
        weights = (values / draw["temperature"]).softmax(1)
        tokens = order.gather(1, race(nucleus(weights, draw["top_p"])))
        raw = logits.float().log_softmax(1)
        return tokens, raw.gather(1, tokens), *raw.topk(min(work["top"], cols))

    return step, (logits, masks, tensor(work["history"]).long())


def edited_logits(logits: Tensor, masks: Tensor, history: Tensor, penalties: list[float]) -> Tensor:
    (repetition, frequency, presence), wide = penalties, logits.float()
    counts = torch.zeros_like(wide).scatter_add_(
        1, history, torch.ones_like(history, dtype=wide.dtype)
    )
    repeated = torch.where(wide > 0, wide / repetition, wide * repetition)
    wide = torch.where(counts > 0, repeated - frequency * counts - presence, wide)
    tokens = torch.arange(logits.shape[1], device=logits.device)
    return wide.masked_fill(masks[:, tokens // 32] >> tokens % 32 & 1 == 0, -torch.inf)


def speculating(work: Fields) -> tuple[Step, tuple[Tensor, ...]]:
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

    return step, (logits, proposals, drafts)
