"""A recommender's embedding tables, as in `workloads/tables.rs`."""

from collections.abc import Callable
from functools import partial

import torch
from timing import Call, Timing
from torch import Tensor
from torch.nn.functional import embedding_bag
from workloads import Workload, torch_compiled

TABLES, TABLE_ROWS, COLS = 26, 1 << 20, 128
BATCH, BAG = 8192, 8
LEARNING_RATE, EPSILON = 0.01, 1e-8
TIMING = Timing(wall=True, calls=10)


def _indices(zipf: bool) -> Tensor:
    count = TABLES * BATCH * BAG
    picks = torch.randint(TABLE_ROWS, (count,), device="cuda")
    if zipf:
        weights = torch.arange(1, TABLE_ROWS + 1, device="cuda", dtype=torch.float64) ** -1.1
        ranks = torch.multinomial(weights, count, replacement=True)
        picks = torch.randperm(TABLE_ROWS, device="cuda")[ranks]
    firsts = torch.arange(TABLES, device="cuda")[:, None] * TABLE_ROWS
    return (picks.view(TABLES, -1) + firsts).view(-1, BAG)


def forward(zipf: bool) -> Workload:
    tables, picks = torch.rand((TABLES * TABLE_ROWS, COLS), device="cuda"), _indices(zipf)
    peers: dict[str, Callable[[], Call]] = {
        "torch embedding_bag": lambda: partial(embedding_bag, picks, tables, mode="sum"),
        "torch.compile": lambda: partial(
            torch_compiled(lambda src, at: src[at].sum(1)), tables, picks
        ),
    }
    expected = tables[picks].sum(1)
    return Workload(peers, torch.empty_like(expected), expected, TIMING, tolerance=1e-4)


def step(zipf: bool) -> Workload:
    """The peers add atomically. Only the first table is checked, which starts as zeros."""
    tables, picks = torch.zeros((TABLES * TABLE_ROWS, COLS), device="cuda"), _indices(zipf)
    gradient, out = torch.rand((len(picks), COLS), device="cuda"), tables[:TABLE_ROWS]
    terms = gradient[:BATCH].repeat_interleave(BAG, 0).double()
    expected = torch.zeros_like(out, dtype=torch.float64)
    expected.index_add_(0, picks[:BATCH].ravel(), terms, alpha=-LEARNING_RATE)

    def update(table: Tensor, at: Tensor, of_bags: Tensor) -> None:
        spread = (of_bags * -LEARNING_RATE)[:, None].expand(-1, BAG, -1).reshape(-1, COLS)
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
    return Workload(peers, out, expected.float(), TIMING, tolerance=1e-3, blank=0.0)


def adagrad(zipf: bool) -> Workload:
    """Row-wise, by way of each distinct row's total. The first table is checked, as in `step`."""
    tables, picks = torch.zeros((TABLES * TABLE_ROWS, COLS), device="cuda"), _indices(zipf)
    gradient, out = torch.rand((len(picks), COLS), device="cuda"), tables[:TABLE_ROWS]
    history = torch.zeros((len(tables), 1), device="cuda")
    totals = torch.zeros_like(out)
    totals.index_add_(0, picks[:BATCH].ravel(), gradient[:BATCH].repeat_interleave(BAG, 0))
    expected = -LEARNING_RATE * totals / (totals.square().mean(1, keepdim=True).sqrt() + EPSILON)

    def call() -> object:
        embedding_bag(picks, tables, mode="sum")
        keys, places = picks.ravel().unique(return_inverse=True)
        sums = gradient.new_zeros((len(keys), COLS))
        sums.index_add_(0, places, gradient.repeat_interleave(BAG, 0))
        history[keys] = squares = history[keys] + sums.square().mean(1, keepdim=True)
        tables.index_add_(0, keys, sums / (squares.sqrt() + EPSILON), alpha=-LEARNING_RATE)
        return out

    return Workload({"torch": lambda: call}, out, expected, TIMING, tolerance=1e-4, blank=0.0)
