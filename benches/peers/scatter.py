"""Rows written, added or compared by index."""

from collections.abc import Callable
from functools import partial

import cupy
import torch
from contest import Contest, as_cupy, in_graph, torch_compiled
from data import Fields, indices, tensor
from timing import Call
from torch import Tensor


def write(work: Fields) -> Contest:
    src, picks = tensor(work["src"]), indices(work["picks"])
    out = src.new_empty((work["picks"]["limit"], src.shape[1]))
    expected = torch.zeros_like(out)
    expected[picks] = src
    copy = partial(out.index_copy_, 0, picks, src)
    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: copy,
        "torch indexing": lambda: partial(out.index_put_, (picks,), src),
        "torch in a graph": lambda: in_graph(copy),
    }
    return Contest(peers, out, expected, blank=0.0)


def add(work: Fields) -> Contest:
    src, picks = tensor(work["src"]), indices(work["picks"])
    out = src.new_empty((work["picks"]["limit"], src.shape[1]))
    expected = torch.zeros_like(out, dtype=torch.float64).index_add_(0, picks, src.double()).float()

    def deterministic() -> object:
        torch.use_deterministic_algorithms(True)
        try:
            return out.index_add_(0, picks, src)
        finally:
            torch.use_deterministic_algorithms(False)

    def with_cupy() -> Call:
        table, at, terms = as_cupy(out), as_cupy(picks), as_cupy(src)

        def call() -> object:
            cupy.add.at(table, at, terms)
            return out

        return call

    def compiled() -> Call:
        add = torch_compiled(lambda table, at, terms: table.index_add_(0, at, terms))
        return partial(add, out, picks, src)

    peers: dict[str, Callable[[], Call]] = {
        "torch atomic": lambda: partial(out.index_add_, 0, picks, src),
        "torch deterministic": lambda: deterministic,
        "torch.compile atomic": compiled,
        "CuPy atomic": with_cupy,
    }
    return Contest(peers, out, expected, tolerance=1e-3, blank=0.0)


def maximum(work: Fields) -> Contest:
    src, picks = tensor(work["src"]), indices(work["picks"])
    out = src.new_empty((work["picks"]["limit"], src.shape[1]))

    def scatter(table: Tensor, at: Tensor, rows: Tensor) -> Tensor:
        return table.zero_().scatter_reduce_(0, at[:, None].expand_as(rows), rows, "amax")

    eager = partial(scatter, out, picks, src)
    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: eager,
        "torch index_reduce": lambda: lambda: out.zero_().index_reduce_(0, picks, src, "amax"),
        "torch in a graph": lambda: in_graph(eager),
        "torch.compile": lambda: partial(torch_compiled(scatter), out, picks, src),
    }
    return Contest(peers, out, scatter(torch.empty_like(out), picks, src))
