"""A recommender's embedding tables, as one tensor."""

from collections.abc import Callable
from functools import partial

import torch
from contest import Contest, torch_compiled
from data import Fields, indices, tensor
from timing import Call
from torch import Tensor
from torch.nn.functional import embedding_bag


def tables(work: Fields) -> Contest:
    (rows, cols), count = work["table"]["shape"], work["count"]
    firsts = torch.arange(count, device="cuda")[:, None] * rows
    picks = (indices(work["picks"]).view(count, -1) + firsts).view(-1, work["bag"])
    if work["pass"] == "Forward":
        return _forward(tensor(work["table"], (count * rows, cols)), picks)
    update = {"Step": _step, "Adagrad": _adagrad}[work["pass"]]
    return update(work, torch.zeros((count * rows, cols), device="cuda"), picks)


def _forward(tables: Tensor, picks: Tensor) -> Contest:
    peers: dict[str, Callable[[], Call]] = {
        "torch embedding_bag": lambda: partial(embedding_bag, picks, tables, mode="sum"),
        "torch.compile": lambda: partial(
            torch_compiled(lambda src, at: src[at].sum(1)), tables, picks
        ),
    }
    expected = tables[picks].sum(1)
    return Contest(peers, expected=expected, tolerance=1e-4)


def _step(work: Fields, tables: Tensor, picks: Tensor) -> Contest:
    """The peers add atomically. Only the first table is checked, which starts as zeros."""
    (rows, cols), bag, rate = work["table"]["shape"], work["bag"], work["learning_rate"]
    batch = len(picks) // work["count"]
    gradient, out = torch.rand((len(picks), cols), device="cuda"), tables[:rows]
    terms = gradient[:batch].repeat_interleave(bag, 0).double()
    expected = torch.zeros_like(out, dtype=torch.float64)
    expected.index_add_(0, picks[:batch].ravel(), terms, alpha=-rate)

    def update(table: Tensor, at: Tensor, of_bags: Tensor) -> None:
        spread = (of_bags * -rate)[:, None].expand(-1, bag, -1).reshape(-1, cols)
        table.index_add_(0, at.ravel(), spread)

    def whole(pool: Callable[..., object], add: Callable[..., object]) -> Call:
        def call() -> object:
            pool(picks, tables)
            add(tables, picks, gradient)
            return out

        return call

    peers: dict[str, Callable[[], Call]] = {
        "torch atomic": lambda: whole(partial(embedding_bag, mode="sum"), update),
        "torch.compile atomic": lambda: whole(
            torch_compiled(lambda at, src: src[at].sum(1)), torch_compiled(update)
        ),
    }
    return Contest(peers, out, expected.float(), tolerance=1e-3, blank=0.0)


def _adagrad(work: Fields, tables: Tensor, picks: Tensor) -> Contest:
    """Row-wise, by way of each distinct row's total. The first table is checked, as in `_step`."""
    (rows, cols), bag, rate = work["table"]["shape"], work["bag"], work["learning_rate"]
    batch = len(picks) // work["count"]
    gradient, out = torch.rand((len(picks), cols), device="cuda"), tables[:rows]
    epsilon = work["epsilon"]
    history = torch.zeros((len(tables), 1), device="cuda")
    totals = torch.zeros_like(out)
    totals.index_add_(0, picks[:batch].ravel(), gradient[:batch].repeat_interleave(bag, 0))
    expected = -rate * totals / (totals.square().mean(1, keepdim=True).sqrt() + epsilon)

    def call() -> object:
        embedding_bag(picks, tables, mode="sum")
        keys, places = picks.ravel().unique(return_inverse=True)
        sums = gradient.new_zeros((len(keys), cols))
        sums.index_add_(0, places, gradient.repeat_interleave(bag, 0))
        history[keys] = squares = history[keys] + sums.square().mean(1, keepdim=True)
        tables.index_add_(0, keys, sums / (squares.sqrt() + epsilon), alpha=-rate)
        return out

    return Contest({"torch": lambda: call}, out, expected, tolerance=1e-4, blank=0.0)
