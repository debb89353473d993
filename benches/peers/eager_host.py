"""The twins of the random calls that reach host memory."""

from functools import partial

import torch
from data import DEVICE, Fields, indices, on_host, tensor
from timing import Call
from torch import Tensor
from torch.nn.functional import embedding_bag


def prepare(work: Fields) -> Call:
    match work["operation"]:
        case "Upload" if work["host"] == "New":
            return partial(tensor(work["src"]).cpu().to, DEVICE, copy=True)
        case "Upload":
            values = tensor(work["src"])
            return partial(values.copy_, on_host(values, work["host"] == "PageLocked"))
        case "Download" if work["host"] == "New":
            return partial(
                tensor(work["src"]).to, "cpu", copy=True, memory_format=torch.contiguous_format
            )
        case "Download":
            values = tensor(work["src"])
            return partial(on_host(values, work["host"] == "PageLocked").copy_, values)
        case "Fetch":
            table = on_host(tensor(work["table"]), work["source"] != "Pageable")
            return partial(_fetch, table, indices(work["picks"]).cpu())
        case "FetchScaled":
            table, picks = tensor(work["table"]).cpu(), indices(work["picks"]).cpu()
            return lambda: _fetch(table, picks).mul_(work["scale"]).bfloat16()
        case "FetchBack":
            src, picks = tensor(work["src"]), indices(work["picks"]).cpu()
            table = on_host(src.new_zeros((work["picks"]["limit"], src.shape[1])))
            return lambda: table.index_copy_(0, picks, src.cpu())
        case "Cached":
            return _cached(work)
        case "Exchange":
            return _exchange(tensor(work["pool"]))
        case "Epoch":
            return partial(_epoch, on_host(tensor(work["table"])), work["batch"])
    raise ValueError(f"{work['operation']} has no twin")


def _fetch(table: Tensor, picks: Tensor) -> Tensor:
    return table.index_select(0, picks).to(DEVICE)


def _epoch(table: Tensor, batch: int) -> None:
    for picks in torch.randperm(len(table)).split(batch):
        _fetch(table, picks)


def _exchange(pool: Tensor) -> Call:
    backing, order = on_host(pool), torch.randperm(len(pool), device=DEVICE).cpu()
    outgoing, incoming = order[: len(pool) // 2], order[len(pool) // 2 :]

    def call() -> object:
        backing.index_copy_(0, outgoing, pool.index_select(0, outgoing.to(DEVICE)).cpu())
        return pool.index_copy_(0, incoming.to(DEVICE), _fetch(backing, incoming))

    return call


def _cached(work: Fields) -> Call:
    """PyTorch has no such cache, so the host does the work. Only `SetHotRows` makes a copy of the hot rows."""
    src, picks, bag = tensor(work["table"]), indices(work["picks"]).cpu(), work["bag"]
    table, starts = on_host(src), torch.arange(0, len(picks), bag)
    hot = torch.arange(0, len(table), work["picks"]["spread"]["period"])

    def add_gradient() -> object:
        spread = src[: len(starts)].cpu().repeat_interleave(bag, 0)
        return table.index_add_(0, picks, spread[: len(picks)])

    def set_hot_rows() -> object:
        slots = torch.full((len(table),), -1, device=DEVICE)
        slots[hot.to(DEVICE)] = torch.arange(len(hot), device=DEVICE)
        return slots, _fetch(table, hot)

    calls: dict[str, Call] = {
        "Pool": lambda: embedding_bag(picks, table, starts, mode="sum").to(DEVICE),
        "Scatter": lambda: table.index_copy_(0, picks, src.cpu()),
        "ScatterAdd": lambda: table.index_add_(0, picks, src.cpu()),
        "AddGradient": add_gradient,
        "SetHotRows": set_hot_rows,
    }
    return calls[work["access"]]
