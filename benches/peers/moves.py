"""Gathers, transposes, casts, concats and packs on the GPU."""

from collections.abc import Callable
from functools import partial

import cupy
import data
import torch
from contest import Contest, as_cupy, in_graph, in_turn, torch_compiled
from data import Fields, indices, tensor
from timing import Call

# torch.compile generates code for each part, which is too slow for thousands.
MOST_COMPILED_PARTS = 200


def gather(work: Fields) -> Contest:
    table, picks = tensor(work["table"]), indices(work["picks"])
    out = table.new_empty((len(picks), table.shape[1]))
    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: partial(torch.index_select, table, 0, picks, out=out),
        "torch indexing": lambda: partial(table.__getitem__, picks),
        "torch.compile": lambda: partial(torch_compiled(lambda src, at: src[at]), table, picks),
        "CuPy": lambda: partial(as_cupy(table).take, as_cupy(picks), 0, as_cupy(out)),
    }
    return Contest(peers, out, table[picks])


def transpose(work: Fields) -> Contest:
    if not work["src"]["placement"]["is_col_major"]:
        raise ValueError("a plain copy is the limit, and has no peers")
    srcs = [tensor(work["src"]).t() for _ in range(work["turns"])]
    pairs = [(src, src.new_empty(work["src"]["shape"])) for src in srcs]

    def compiled() -> Call:
        copy = torch_compiled(lambda src: src.t().contiguous())
        return in_turn([partial(copy, src) for src in srcs])

    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: in_turn([partial(out.copy_, src.t()) for src, out in pairs]),
        "torch.compile": compiled,
    }
    return Contest(peers, pairs[0][1], srcs[0].t())


def cast(work: Fields) -> Contest:
    src, dtype = tensor(work["src"]), data.ELEMENTS[work["to"]]
    out = torch.empty(src.shape, dtype=dtype, device=src.device)

    def convert(values: torch.Tensor) -> torch.Tensor:
        return values.to(dtype, memory_format=torch.contiguous_format)

    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: partial(out.copy_, src),
        "torch.compile": lambda: partial(torch_compiled(convert), src),
    }
    return Contest(peers, out, convert(src.cpu()).cuda())


def concat(work: Fields) -> Contest:
    return _join(data.parts(work["parts"]), 1 if work["is_side_by_side"] else 0)


def pack(work: Fields) -> Contest:
    return _join([part.flatten() for part in data.parts(work["parts"])], 0)


def _join(parts: list[torch.Tensor], dim: int) -> Contest:
    sizes = [part.shape[dim] for part in parts]
    # On the host, so that no peer is checked against itself.
    expected = torch.cat([part.cpu() for part in parts], dim).cuda()
    out = torch.empty_like(expected)
    slots = list(out.split(sizes, dim))

    def cat() -> object:
        return torch.cat(parts, dim, out=out)

    def foreach() -> object:
        torch._foreach_copy_(slots, parts)
        return out

    def with_cupy() -> Call:
        return partial(cupy.concatenate, [as_cupy(it) for it in parts], dim, out=as_cupy(out))

    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: cat,
        "torch foreach": lambda: foreach,
        "torch.cat in a graph": lambda: in_graph(cat),
        "torch foreach in a graph": lambda: in_graph(foreach),
        "CuPy": with_cupy,
    }
    if len(parts) <= MOST_COMPILED_PARTS:
        peers["torch.compile"] = lambda: partial(
            torch_compiled(lambda it: torch.cat(it, dim)), parts
        )
    return Contest(peers, out, expected)
