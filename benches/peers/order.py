"""Sorts and distinct values, as in `workloads/order.rs`."""

from collections.abc import Callable
from functools import partial

import cub
import torch
from timing import IN_A_ROW, Call
from workloads import Shape, Workload, in_graph

# PyTorch has no unsigned sort, and signed keys of all bits take the same work.
KEYS = {"u32": torch.int32, "u64": torch.int64, "f32": torch.float32}


def sort(key: str, shape: Shape, has_positions: bool) -> Workload:
    """Checks the positions if there are any, and otherwise the values."""
    (rows, cols), dtype = shape, KEYS[key]
    if dtype.is_floating_point:
        keys = torch.randn(shape, device="cuda")
    else:
        keys = torch.empty(shape, dtype=dtype, device="cuda").random_(torch.iinfo(dtype).min, None)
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
    return Workload(peers, positions if has_positions else values, with_torch(), IN_A_ROW)


def unique(length: int, limit: int) -> Workload:
    """Checks that the inverse leads back to the keys."""
    keys = torch.randint(limit, (length,), device="cuda")

    def with_torch() -> object:
        values, inverse, _ = torch.unique(keys, return_inverse=True, return_counts=True)
        return partial(values.__getitem__, inverse)

    return Workload({"torch": lambda: with_torch}, torch.empty_like(keys), keys, IN_A_ROW)
