"""Sorts and distinct values."""

from collections.abc import Callable
from functools import partial

import cub
import eager
import torch
from contest import Contest, in_graph
from data import Fields, indices, tensor
from timing import Call


def sort(work: Fields) -> Contest:
    """Checks the positions if there are any, and otherwise the values."""
    keys, has_positions = tensor(work["keys"]), work["positions"] is not None
    if work["is_descending"]:
        raise ValueError("CUB's peer only ascends")
    (rows, cols), shape, dtype = keys.shape, keys.shape, keys.dtype
    values, positions = torch.empty_like(keys), torch.empty(shape, dtype=torch.int32, device="cuda")
    name = str(dtype).removeprefix("torch.")

    def with_torch() -> torch.Tensor:
        return torch.sort(keys, stable=True)[has_positions]

    def with_cub() -> Call:
        if not has_positions:
            return cub.prepare("cub_sort", f"sort_{name}", keys, values, cols, result=values)
        columns = torch.arange(cols, dtype=torch.int32, device="cuda").repeat(rows)
        pairs = (keys, values, columns, positions, rows * cols)
        if rows == 1:
            return cub.prepare("cub_sort", f"argsort_{name}", *pairs, result=positions.long)
        offsets = torch.arange(rows + 1, dtype=torch.int32, device="cuda") * cols
        function = f"argsort_rows_{name}"
        return cub.prepare("cub_sort", function, *pairs, rows, offsets, result=positions.long)

    peers: dict[str, Callable[[], Call]] = {
        "torch": lambda: with_torch,
        "torch in a graph": lambda: in_graph(with_torch),
        "CUB": with_cub,
    }
    return Contest(peers, positions if has_positions else values, with_torch())


def sort_bags(work: Fields) -> Contest:
    """Checks the values. CUB's peer gives no more than those."""
    keys, lengths = tensor(work["keys"])[0], eager.bag_lengths(work, work["keys"]["shape"][1])
    with_torch, values = eager.sort_bags(work, keys, lengths), torch.empty_like(keys)
    offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]).int()
    operands = (keys, values, len(keys), len(lengths), offsets)
    function = f"sort_bags_{str(keys.dtype).removeprefix('torch.')}"

    peers: dict[str, Callable[[], Call]] = {"torch": lambda: with_torch}
    if work["wanted"] == "Values":
        peers["CUB"] = lambda: cub.prepare("cub_sort", function, *operands, result=values)
    return Contest(peers, values, with_torch())


def unique(work: Fields) -> Contest:
    """Checks that the inverse leads back to the keys."""
    keys = indices(work["keys"])

    def with_torch() -> object:
        values, inverse, _ = torch.unique(keys, return_inverse=True, return_counts=True)
        return partial(values.__getitem__, inverse)

    return Contest({"torch": lambda: with_torch}, expected=keys)
