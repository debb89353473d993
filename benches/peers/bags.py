"""Reductions, scans and softmax over bags of rows."""

from collections.abc import Callable
from functools import partial

import cub
import eager
import torch
from contest import Contest, torch_compiled
from data import Fields, tensor
from timing import Call


def over_bags(work: Fields) -> Contest:
    """The peers that go by key get each row's bag for free."""
    src, (offsets, ids) = tensor(work["src"]), eager.bags_of_rows(work)
    function, kind = eager.over_bags(work["work"], offsets, ids), work["work"]
    keys, ends = ids.int(), offsets.int()
    expected = function(src.double()).to(src.dtype)

    def by_key() -> Call:
        out = torch.empty_like(expected)
        found = torch.empty(len(ends), dtype=torch.int32, device=src.device)
        return cub.prepare(
            "cub_bags", f"{kind}_by_key", keys, src, out, found, len(src), result=out
        )

    def by_segment() -> Call:
        out = torch.empty_like(expected)
        return cub.prepare("cub_bags", "max_by_segment", ends, src, out, len(out), result=out)

    def scattering() -> Call:
        run = eager.scattered(kind, ids, len(offsets) - 1)
        return partial(torch_compiled(run), src)

    peers: dict[str, Callable[[], Call]] = {"torch": lambda: partial(function, src)}
    if kind in ("max", "softmax"):
        peers["torch.compile"] = scattering
    if src.dtype == torch.float32 and src.shape[1] == 1 and kind in ("max", "scan"):
        peers["CUB by key"] = by_key
        if kind == "max":
            peers["CUB by segment"] = by_segment
    return Contest(peers, None, expected, tolerance=1e-2)
