"""Listing the set places of a mask and counting keys."""

from collections.abc import Callable
from functools import partial

import cub
import torch
from contest import Contest
from data import Fields, indices, tensor
from timing import Call

# CUB gives each of its blocks a copy of the bins, so more would take gigabytes.
MOST_CUB_BINS = 1 << 20


def nonzero(work: Fields) -> Contest:
    """The check fills `out` with -1, so CUB need not pad it."""
    mask = tensor(work["mask"]).flatten().bool()
    length, capacity = len(mask), work["room"]
    out = torch.empty((capacity, 1), dtype=torch.int64, device="cuda")
    count = torch.empty(1, dtype=torch.int64, device="cuda")

    def padded(positions: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.pad(
            positions.flatten(), (0, capacity - len(positions)), value=-1
        )

    def trimmed() -> object:
        return partial(padded, torch.nonzero(mask))

    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: trimmed,
        "torch.nonzero_static": lambda: partial(torch.nonzero_static, mask, size=capacity, out=out),
        "CUB": partial(cub.prepare, "cub_count", "nonzero", mask, out, count, length, result=out),
    }
    return Contest(peers, out, padded(torch.nonzero(mask.cpu())).cuda())


def bincount(work: Fields) -> Contest:
    keys = indices(work["keys"])
    length, bins = len(keys), work["keys"]["limit"]
    out = torch.empty(bins, dtype=torch.int32, device="cuda")

    def with_cub() -> Call:
        return cub.prepare("cub_count", "bincount", keys, out, length, bins, result=out.long)

    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: partial(torch.bincount, keys, minlength=bins),
        # Given the range, it does not look for the largest key.
        "torch.histc": lambda: partial(torch.histc, keys, bins, 0, bins),
    }
    if bins <= MOST_CUB_BINS:
        peers["CUB"] = with_cub
    return Contest(peers, out, torch.bincount(keys.cpu(), minlength=bins).cuda())
