"""Pooled lookups, and packs that cast."""

from collections.abc import Callable
from functools import partial

import data
import torch
from contest import Contest, in_graph, torch_compiled
from data import Fields, indices, tensor
from timing import Call


def pooled_gather(work: Fields) -> Contest:
    table, picks = tensor(work["table"]), indices(work["picks"]).view(-1, work["bag"])
    offsets = torch.arange(0, picks.numel(), work["bag"], device="cuda")
    bag = partial(torch.nn.functional.embedding_bag, picks.ravel(), table, offsets, mode="sum")
    peers: dict[str, Callable[[], Call]] = {
        "torch embedding_bag": lambda: bag,
        # It knows that all bags have one size.
        "torch.compile": lambda: partial(
            torch_compiled(lambda src, at: src[at].sum(1)), table, picks
        ),
    }
    expected = table[picks].sum(1)
    return Contest(peers, expected=expected, tolerance=1e-4)


def pack_scaled(work: Fields) -> Contest:
    parts, scale = [part.flatten() for part in data.parts(work["parts"])], work["scale"]
    values, lengths = torch.cat(parts), [len(part) for part in parts]
    out = torch.empty_like(values, dtype=torch.bfloat16)
    slots = list(out.split(lengths))

    def foreach() -> object:
        # The scale is a power of two, so it may follow the cast, where there is less to read.
        torch._foreach_copy_(slots, parts)
        return out.mul_(scale)

    def each() -> object:
        for part, slot in zip(parts, slots, strict=True):
            torch.mul(part, scale, out=slot)
        return out

    def compiled() -> Call:
        pack = torch_compiled(lambda it: torch.cat([(part * scale).bfloat16() for part in it]))
        return partial(pack, parts)

    peers: dict[str, Callable[[], Call]] = {
        "torch foreach in a graph": lambda: in_graph(foreach),
        "torch.mul in a graph": lambda: in_graph(each),
        "torch.compile": compiled,
    }
    return Contest(peers, out, (values * scale).bfloat16())
