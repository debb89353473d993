"""The largest few values of each row, as in `workloads/select.rs`."""

from collections.abc import Callable
from functools import partial

import torch
from timing import IN_A_ROW, Call
from workloads import Shape, Workload, in_graph


def top_k(shape: Shape, k: int) -> Workload:
    """Peers promise no rule for ties, so their positions are checked by the values there."""
    rows = torch.randn(shape, device="cuda")
    values = torch.empty((shape[0], k), device="cuda")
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
    return Workload(peers, values, torch.topk(rows, k).values, IN_A_ROW)
