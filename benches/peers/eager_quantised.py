"""Quantised rows in eager PyTorch."""

from collections.abc import Callable

import torch
from data import DEVICE, ELEMENTS, Fields, indices, on_host, tensor
from timing import Call
from torch import Tensor
from torch.nn.functional import pad

# Also in `src/workloads/quantised.rs`.
GROUP = 128


def to_fp8(rows: Tensor) -> tuple[Tensor, Tensor]:
    width = min(GROUP, rows.shape[1])
    lacking = -rows.shape[1] % width
    groups = (pad(rows, (0, lacking)) if lacking else rows).float().unflatten(1, (-1, width))
    scales = (groups.abs().amax(2, keepdim=True) / 448).clamp(min=1e-38)
    return (groups / scales).to(torch.float8_e4m3fn), scales


def to_i8(rows: Tensor) -> tuple[Tensor, Tensor]:
    scales = (rows.abs().amax(1, keepdim=True).float() / 127).clamp(min=1e-38)
    return (rows / scales).round_().to(torch.int8), scales


def _codes_and_tail(rows: Tensor, top: int) -> tuple[Tensor, Tensor]:
    least, most = (it.float() for it in rows.aminmax(dim=1, keepdim=True))
    scales = ((most - least) / top).clamp(min=1e-38)
    return (rows - least).div_(scales).round_().byte(), torch.cat([scales, least], 1)


def pack_bytes(rows: Tensor) -> tuple[Tensor]:
    codes, tail = _codes_and_tail(rows, 255)
    return (torch.cat([codes, tail.view(torch.uint8)], 1),)


def pack_nibbles(rows: Tensor) -> tuple[Tensor]:
    codes, tail = _codes_and_tail(rows, 15)
    return (torch.cat([codes[:, ::2] | codes[:, 1::2] << 4, tail.half().view(torch.uint8)], 1),)


def unpack_bytes(rows: Tensor) -> Tensor:
    tail = rows[..., -8:].clone(memory_format=torch.contiguous_format).view(torch.float32)
    return rows[..., :-8] * tail[..., :1] + tail[..., 1:]


def unpack_nibbles(rows: Tensor) -> Tensor:
    tail = rows[..., -4:].clone(memory_format=torch.contiguous_format).view(torch.float16).float()
    pairs = rows[..., :-4]
    return torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2) * tail[..., :1] + tail[..., 1:]


ENCODERS: dict[str, Callable[[Tensor], tuple[Tensor, ...]]] = {
    "Fp8": to_fp8,
    "I8": to_i8,
    "Packed8": pack_bytes,
    "Packed4": pack_nibbles,
}


def reading(work: Fields) -> Call:
    """The twin of a `Dequantise`."""
    codes, *scales = ENCODERS[work["stored"]](tensor(work["table"]))
    picks, dtype = indices(work["picks"]), ELEMENTS[work["table"]["element"]]
    match work["stored"], work["reading"]:
        case "I8", "Gather":
            return lambda: (codes[picks] * scales[0][picks]).to(dtype)
        case "Fp8", "Gather":
            return lambda: codes[picks].float().mul_(scales[0][picks]).flatten(1).to(dtype)
        case "Packed8", "Fetch":
            table, picks = on_host(codes), picks.cpu()
            return lambda: unpack_bytes(table.index_select(0, picks).to(DEVICE)).to(dtype)
        case "Packed8" | "Packed4", {"Pool": bag}:
            pool = _pool(codes, picks, bag, work["stored"] == "Packed8")
            return lambda: pool().to(dtype)
    raise ValueError(f"{work['reading']} of {work['stored']} has no twin")


def _pool(table: Tensor, picks: Tensor, bag: int, has_bytes: bool) -> Callable[[], Tensor]:
    starts = torch.arange(0, len(picks), bag, device=DEVICE)
    # PyTorch's own operator takes only rows of whole words.
    if table.shape[1] % 4 == 0:
        name = f"embedding_bag_{'byte' if has_bytes else '4bit'}_rowwise_offsets"
        pool: Callable[..., Tensor] = getattr(torch.ops.quantized, name)
        return lambda: pool(table, picks, starts)
    unpack, offsets = (
        unpack_bytes if has_bytes else unpack_nibbles,
        pad(starts, (0, 1), value=len(picks)),
    )
    return lambda: torch.segment_reduce(unpack(table[picks]), "sum", offsets=offsets, unsafe=True)
