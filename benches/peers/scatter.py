"""Rows written or added by index."""

from collections.abc import Callable
from functools import partial

import cupy
import torch
from contest import Contest, as_cupy, in_graph, torch_compiled
from data import Fields, indices, tensor
from timing import Call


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
