"""The largest few values of each row."""

from collections.abc import Callable
from functools import partial

import torch
from contest import Contest, in_graph
from data import Fields, tensor
from timing import Call


def top_k(described: Fields) -> Contest:
    """Peers promise no rule for ties, so their positions are checked by the values there."""
    rows, k = tensor(described["keys"]), described["k"]
    values = rows.new_empty((len(rows), k))
    positions = torch.empty(values.shape, dtype=torch.int64, device="cuda")

    def picked() -> torch.Tensor:
        return rows.gather(1, positions)

    def peer(work: Call) -> Call:
        positions.zero_()

        def call() -> object:
            work()
            return picked

        return call

    ways: dict[str, Call] = {"torch": partial(torch.topk, rows, k, out=(values, positions))}
    if k == 1:
        ways["torch.max"] = partial(torch.max, rows, 1, keepdim=True, out=(values, positions))
        ways["torch.argmax"] = partial(torch.argmax, rows, 1, keepdim=True, out=positions)
    peers: dict[str, Callable[[], Call]] = {}
    for name, work in ways.items():
        peers[name] = partial(peer, work)
        peers[f"{name} in a graph"] = partial(lambda it: peer(in_graph(it)), work)
    return Contest(peers, values, torch.topk(rows, k).values)
