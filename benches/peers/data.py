"""Makes the inputs that Rust describes, as the types in `src/data/` do for cumat."""

import math
from typing import Any

import torch
from torch import Tensor

# The fields of a Rust value.
Fields = dict[str, Any]

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ELEMENTS = {
    "u8": torch.uint8,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "i32": torch.int32,
    "i64": torch.int64,
    # PyTorch has no unsigned sort, and signed keys of all bits take the same work.
    "u32": torch.int32,
    "u64": torch.int64,
}


def tensor(operand: Fields, shape: tuple[int, ...] | None = None, device: str = DEVICE) -> Tensor:
    """An `Operand`, or such values in another shape."""
    placement, dtype = operand["placement"], ELEMENTS[operand["element"]]
    if operand["arrangement"] != "Random":
        raise ValueError("the peers have no such operand")
    shape = shape or tuple(operand["shape"])
    *lines, items = shape[:: -1 if placement["is_col_major"] else 1]
    offset, pitch = placement["offset"], items + placement["gap"]
    buffer = torch.empty(offset + math.prod(lines) * pitch, dtype=dtype, device=device)
    out = buffer[offset:].view(*lines, pitch)[..., :items]
    match operand["values"]:
        case {"kind": "Uniform"} if dtype.is_floating_point:
            out.uniform_()
        case {"kind": "Uniform"}:
            out.random_(torch.iinfo(dtype).min, None)
        case {"kind": "Normal", "deviation": deviation}:
            out.normal_(std=deviation)
        case {"kind": "Under", "limit": limit}:
            out.random_(limit)
        case {"kind": "Between", "least": least, "limit": limit}:
            out.random_(least, limit)
        case {"kind": "Mask", "period": period}:
            out.bernoulli_(1 / period)
        case values:
            raise ValueError(f"the peers have no values like {values}")
    return out.t() if placement["is_col_major"] else out


def on_host(values: Tensor, is_page_locked: bool = True) -> Tensor:
    """A row-major copy in host memory."""
    pin_memory = is_page_locked and values.is_cuda
    return torch.empty(values.shape, dtype=values.dtype, pin_memory=pin_memory).copy_(values)


def indices(picks: Fields, device: str = DEVICE) -> Tensor:
    """A list of `Picks`."""
    length, limit = picks["len"], picks["limit"]
    match picks["spread"]:
        case {"kind": "Uniform"}:
            return torch.randint(limit, (length,), device=device)
        case {"kind": "Distinct"}:
            return torch.randperm(limit, device=device)[:length]
        case {"kind": "Zipf", "exponent": exponent}:
            weights = torch.arange(1, limit + 1, device=device, dtype=torch.float64) ** -exponent
            sums = weights.cumsum(0)
            shares = torch.rand(length, device=device, dtype=torch.float64) * sums[-1]
            ranks = torch.searchsorted(sums[:-1], shares)
            return torch.randperm(limit, device=device)[ranks]
        case {"kind": "Hot", "period": period}:
            is_cold = torch.randint(period, (length,), device=device) == 0
            cold = torch.randint(1, period, (length,), device=device) * is_cold
            hot = torch.randint(limit, (length,), device=device) // period * period
            return (hot + cold).clamp(max=limit - 1)
    raise ValueError(f"the peers have no indices like {picks['spread']}")


def skewed_lengths(items: int, bags: int, device: str = DEVICE) -> Tensor:
    """The lengths of `bags` bags, which sum to `items` and go as rank^-0.7, in random order."""
    sums = (torch.arange(1, bags + 1, dtype=torch.float64) ** -0.7).cumsum(0)
    ends = (sums / sums[-1] * items).round().long()
    return ends.diff(prepend=ends.new_zeros(1))[torch.randperm(bags)].to(device)


def parts(described: Fields) -> list[Tensor]:
    """Separately allocated `Parts`."""
    dtype = ELEMENTS[described["element"]]
    empty = [torch.empty(shape, dtype=dtype, device=DEVICE) for shape in described["shapes"]]
    return [part.uniform_() if dtype.is_floating_point else part.random_() for part in empty]


def expert_ids(layer: Fields) -> Tensor:
    """A row of distinct experts for each token of a `Layer`."""
    tokens, experts = layer["tokens"]["shape"][0], layer["experts"]
    # The scores of all tokens at once might not fit.
    step = max((1 << 28) // experts, 1)
    counts = (min(step, tokens - start) for start in range(0, tokens, step))
    scores = (torch.rand((count, experts), device=DEVICE) for count in counts)
    return torch.cat([it.topk(layer["choices"]).indices for it in scores])
