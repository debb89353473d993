"""Case names and their sizes, as in `workloads/cases.rs`.

A new operation needs an arm here and a function in `workloads.py`.
"""

import count
import draw
import moe
import order
import scatter
import search
import tables
import top_k
import torch
import train
import transfer
import workloads
from timing import IN_A_ROW, Timing

TABLE_BYTES = 2 << 30
OUTPUT_BYTES = 512 << 20
FETCHED_BYTES = 64 << 20
ELEMENTS = {"u8": torch.uint8, "bf16": torch.bfloat16, "f32": torch.float32}


def workload(name: str) -> workloads.Workload:
    match name.split("-"):
        case ["gather", "small"]:
            return workloads.gather((81_920, 429), 256, Timing(wall=True, calls=2000))
        case ["gather", size]:
            table, row_bytes = _table(size)
            return workloads.gather(table, min(OUTPUT_BYTES // row_bytes, 1 << 25), Timing())
        case ["fetch", *kind, size]:
            table, row_bytes = _table(size)
            rows = max(FETCHED_BYTES // row_bytes, 1)
            if kind == ["back"]:
                return workloads.fetch_back(table, rows)
            return workloads.fetch(table, rows, kind != ["pageable"], kind == ["cached"])
        case ["upload", length]:
            return transfer.upload(int(length))
        case ["download", length]:
            return transfer.download(int(length))
        case ["scan", size]:
            return workloads.scan(_shape(size), 1, torch.float32, Timing())
        case ["scan", "down", size]:
            return workloads.scan(_shape(size), 0, torch.float32, Timing())
        case ["scan", *down, element, size]:
            return workloads.scan(_shape(size), 0 if down else 1, ELEMENTS[element], IN_A_ROW)
        case ["transpose", element, size]:
            return workloads.transpose(_shape(size), ELEMENTS[element], IN_A_ROW)
        case ["scatter", size]:
            return scatter.write(_shape(size))
        case ["scatter", "add", size]:
            return scatter.add(_shape(size))
        case ["search", size]:
            shape, _, queries = size.rpartition("x")
            return search.search(_shape(shape), int(queries))
        case ["draw", size, *filters]:
            return draw.draw(_shape(size), filters)
        case ["sample", size]:
            return search.sample(_shape(size))
        case ["sort" | "argsort" as kind, key, size]:
            return order.sort(key, _shape(size), kind == "argsort")
        case ["unique", length, limit]:
            return order.unique(int(length), int(limit))
        case ["nonzero", length]:
            return count.nonzero(int(length))
        case ["bincount", length, bins]:
            return count.bincount(int(length), int(bins))
        case ["topk", size]:
            shape, _, k = size.rpartition("x")
            return top_k.top_k(_shape(shape), int(k))
        case ["moe", "dispatch" | "combine" as kind, size, routes]:
            choices, experts = map(int, routes.split("of"))
            work = moe.dispatch if kind == "dispatch" else moe.combine
            return work(_shape(size), choices, experts)
        case ["pack", "gpt2"]:
            return workloads.concat([(length,) for length in _gpt2()], dim=0)
        case ["pack", "8x16M"]:
            return workloads.concat([(1 << 24,)] * 8, dim=0)
        case ["pack", "10k", "odd"]:
            hashes = (part * 2_654_435_761 % (1 << 32) for part in range(10_000))
            return workloads.concat([(bits >> 19 | 1,) for bits in hashes], dim=0)
        case ["concat", "cols"]:
            return workloads.concat([(1 << 20, width) for width in (13, 39, 64, 3)], dim=1)
        case ["train", "scatter", "add", kind]:
            return train.scatter_add((1 << 22, 128), 1 << 20, kind == "zipf")
        case ["tables", "forward", kind]:
            return tables.forward(kind == "zipf")
        case ["tables", "step", kind]:
            return tables.step(kind == "zipf")
        case ["tables", "adagrad", kind]:
            return tables.adagrad(kind == "zipf")
        case ["train", "pooled", "gather"]:
            return train.pooled_gather(_table("512B")[0], 1 << 16, 32)
        case ["train", "pack", "gpt2", "bf16"]:
            return train.pack_bf16(_gpt2())
    raise ValueError(f"{name} has no peers")


def _table(size: str) -> tuple[workloads.Shape, int]:
    row_bytes = int(size.removesuffix("B"))
    return (TABLE_BYTES // row_bytes, row_bytes // 4), row_bytes


def _shape(size: str) -> workloads.Shape:
    rows, cols = size.split("x")
    return int(rows), int(cols)


def _gpt2() -> list[int]:
    """The lengths of the 148 parameter tensors of GPT-2 small."""
    width = 768

    def linear(inputs: int, outputs: int) -> list[int]:
        return [inputs * width * outputs * width, outputs * width]

    norm = [width, width]
    layer = norm + linear(1, 3) + linear(1, 1) + norm + linear(1, 4) + linear(4, 1)
    return [50_257 * width, 1024 * width] + layer * 12 + norm
