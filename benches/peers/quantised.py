"""Quantised rows: writing them, and reading them by index."""

from collections.abc import Callable
from functools import partial

import torch
from contest import Contest, torch_compiled
from data import DEVICE, ELEMENTS, Fields, indices, on_host, tensor
from eager_quantised import GROUP, to_fp8, to_i8, unpack_bytes, unpack_nibbles
from timing import Call
from torch import Tensor

# Also in `src/workloads/quantised.rs`.
DISTINCT_ROWS = 65_521

Peers = dict[str, Callable[[], Call]]


def quantise(work: Fields) -> Contest:
    src = tensor(work["src"])
    if work["stored"] != "Fp8" or src.shape[1] % GROUP:
        raise ValueError("the peers write only fp8, in whole groups")

    def peer(function: Callable[..., object]) -> Call:
        def call() -> object:
            results = function(src)
            assert isinstance(results, tuple)
            return lambda: results[0].float() * results[1]

        return call

    peers: Peers = {
        "torch": lambda: peer(to_fp8),
        "torch.compile": lambda: peer(torch_compiled(to_fp8)),
    }
    # A code is within a sixteenth of its value.
    return Contest(peers, expected=src.float(), tolerance=0.065)


def dequantise(work: Fields) -> Contest:
    rows, cols = work["table"]["shape"]
    distinct = tensor(work["table"], (min(rows, DISTINCT_ROWS), cols), "cpu").float()
    sources = torch.arange(rows, device=DEVICE) % DISTINCT_ROWS
    picks, dtype = indices(work["picks"]), ELEMENTS[work["table"]["element"]]
    if (work["stored"], work["reading"]) == ("I8", "Gather"):
        return _gather(distinct.to(DEVICE), sources, picks, dtype)
    if not work["stored"].startswith("Packed") or work["reading"] == "Gather":
        raise ValueError("the peers only gather i8, and pool or fetch packed rows")
    stem = "embedding_bag_" + ("byte" if work["stored"] == "Packed8" else "4bit")
    few = getattr(torch.ops.quantized, f"{stem}_prepack")(distinct)
    values = getattr(torch.ops.quantized, f"{stem}_unpack")(few).to(DEVICE)[sources[picks]]
    table = few.to(DEVICE)[sources]
    unpack = unpack_bytes if work["stored"] == "Packed8" else unpack_nibbles
    if work["reading"] == "Fetch":
        return Contest(_fetch(table, picks.cpu(), unpack), expected=values, tolerance=1e-5)

    bag = work["reading"]["Pool"]
    offsets = torch.arange(0, len(picks), bag, device=DEVICE)
    pool = getattr(torch.ops.quantized, f"{stem}_rowwise_offsets")
    peers: Peers = {
        "torch": lambda: partial(pool, table, picks, offsets),
        "torch.compile": lambda: partial(
            torch_compiled(lambda src, at: unpack(src[at]).sum(1)), table, picks.view(-1, bag)
        ),
    }
    return Contest(peers, expected=values.view(-1, bag, cols).sum(1), tolerance=1e-3)


def _gather(distinct: Tensor, sources: Tensor, picks: Tensor, dtype: torch.dtype) -> Contest:
    codes, scales = (it[sources] for it in to_i8(distinct))

    def gather(table: Tensor, of_rows: Tensor, at: Tensor) -> Tensor:
        return (table[at] * of_rows[at]).to(dtype)

    peers: Peers = {
        "torch": lambda: partial(gather, codes, scales, picks),
        "torch.compile": lambda: partial(torch_compiled(gather), codes, scales, picks),
    }
    return Contest(peers, expected=distinct[sources[picks]].to(dtype), tolerance=0.04)


def _fetch(table: Tensor, picks: Tensor, unpack: Callable[[Tensor], Tensor]) -> Peers:
    """Every call starts from indices in ordinary host memory, and waits for the bytes."""
    is_gpu, rows = DEVICE == "cuda", on_host(table)

    def staged() -> Call:
        staging = torch.empty((len(picks), table.shape[1]), dtype=table.dtype, pin_memory=is_gpu)
        return lambda: unpack(torch.index_select(rows, 0, picks, out=staging).to(DEVICE))

    return {"torch staged": staged}
