"""Times random calls in cumat and in eager PyTorch, and prints those in which cumat does worst.

Needs PyTorch and the built `random_calls` benchmark, which draws the calls.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ELEMENTS = {
    "u8": torch.uint8,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "i32": torch.int32,
    "i64": torch.int64,
}
# As in `random_calls/main.rs`.
SAMPLE_SECONDS = 0.002
# As in `random_calls/operations.rs`.
EXPERTS = 64
# Some of PyTorch's calls take minutes, so large ones are first tried on this share of their rows.
TRIAL_SHARE = 32

Call = Callable[[], object]
Result = dict[str, Any]


def operand(dtype: torch.dtype, rows: int, cols: int) -> Tensor:
    if dtype.is_floating_point:
        return torch.rand(rows, cols, dtype=dtype, device=DEVICE)
    limit = 2 if dtype == torch.uint8 else torch.iinfo(dtype).max
    return torch.randint(limit, (rows, cols), dtype=dtype, device=DEVICE)


@cache
def host_values(length: int, page_locked: bool) -> Tensor:
    return torch.ones(length, pin_memory=page_locked and DEVICE == "cuda")


def ragged(operation: str, src: Tensor, few: int) -> Call:
    """Bags of `few`, and a last one of what is left."""
    length = src.numel() if operation == "bag_ids" else len(src)
    starts = torch.arange(0, length, few, device=DEVICE)
    lengths = (length - starts).clamp(max=few)
    match operation:
        case "bag_ids":
            return partial(torch.repeat_interleave, lengths)
        case "pool":
            picks = torch.randint(length, (length,), device=DEVICE)
            return partial(embedding_bag, picks, src, starts, mode="sum")
        case "pool_gradient":
            picks = torch.randint(length, (length,), device=DEVICE)
            table, of_bags = src.clone(), src[: len(starts)]
            spread = partial(of_bags.repeat_interleave, lengths, 0, output_size=length)
            return lambda: table.index_add_(0, picks, spread())
        case "pad_bags":
            offsets, width = [torch.cat([starts, starts[-1:] + lengths[-1]])], [min(few, length)]
            return partial(torch.ops.aten._jagged_to_padded_dense_forward, src, offsets, width)
    picks = torch.randint(len(starts), starts.shape, device=DEVICE)

    def gather_bags() -> Tensor:
        picked = lengths[picks]
        shifts = (starts[picks] - picked.cumsum(0) + picked).repeat_interleave(picked)
        return src[shifts + torch.arange(len(shifts), device=DEVICE)]

    return gather_bags


def on_keys(operation: str, length: int, limit: int) -> Call:
    keys = torch.randint(limit, (length,), device=DEVICE)
    match operation:
        case "unique":
            return partial(torch.unique, keys, return_inverse=True, return_counts=True)
        case "bincount":
            return partial(torch.bincount, keys, minlength=limit)
    return lambda: (keys.argsort(stable=True), keys.bincount(minlength=limit))


def routed(operation: str, src: Tensor, few: int) -> Call:
    """Tokens with up to eight choices each, which together are at most the rows."""
    choices = min(1 + few % 8, len(src))
    routes = (len(src) // choices, choices)
    if operation == "combine":
        picks = torch.randint(len(src), routes, device=DEVICE)
        weights = torch.full(routes, 0.5, dtype=src.dtype, device=DEVICE)
        return partial(embedding_bag, picks, src, mode="sum", per_sample_weights=weights)
    ids = torch.randint(EXPERTS, routes, device=DEVICE).flatten()
    places, bounds = torch.arange(len(ids), device=DEVICE), torch.arange(EXPERTS + 1, device=DEVICE)

    def dispatch() -> object:
        in_order, order = ids.sort(stable=True)
        inverse = torch.empty_like(order).scatter_(0, order, places)
        return src.index_select(0, order // choices), inverse, torch.searchsorted(in_order, bounds)

    return dispatch


def filtered_draw(logits: Tensor, k: int) -> Tensor:
    values, tokens = logits.topk(k)
    weights = values.softmax(1)
    weights.masked_fill_(weights.cumsum(1) - weights >= 0.9, 0)
    return tokens.gather(1, weights.multinomial(1))


def prepare(call: Result, rows: int, host_length: int) -> Call:
    """The twin of an arm in `random_calls/operations.rs`."""
    operation, cols, few = call["operation"], call["cols"], call["few"]
    src = operand(ELEMENTS[call["element"]], rows, cols)
    indices = partial(torch.randint, device=DEVICE)
    match operation:
        case "copy":
            return partial(src.clone)
        case "transpose":
            return lambda: src.t().clone(memory_format=torch.contiguous_format)
        case "gather":
            return partial(src.index_select, 0, indices(rows, (rows,)))
        case "gather_cols":
            return partial(src.index_select, 1, indices(cols, (cols,)))
        case "take_along":
            return partial(src.gather, 1, indices(cols, (rows, few)))
        case "scatter":
            return partial(src.clone().index_copy_, 0, indices(rows, (rows,)), src)
        case "scatter_add":
            return partial(src.clone().index_add_, 0, indices(rows, (rows,)), src)
        case "copy_within":
            to, origins = indices(rows, (2, rows))
            return lambda: src.index_copy_(0, to, src.index_select(0, origins))
        case "sum_by_key":
            picks = indices(rows, (1, rows))
            return lambda: torch.sparse_coo_tensor(picks, src, src.shape).coalesce()
        case "concat_rows" | "pack":
            return partial(torch.cat, [src[: rows // 3].clone(), src[rows // 3 :].clone()])
        case "concat_cols":
            parts = [src[:, : cols // 3].contiguous(), src[:, cols // 3 :].contiguous()]
            return partial(torch.cat, parts, 1)
        case "nonzero":
            return partial(src.flatten().nonzero)
        case "scan" | "scan_down":
            return partial(src.cumsum, int(operation == "scan"), dtype=src.dtype)
        case "search":
            return partial(torch.searchsorted, src.sort().values, src[:, :few].contiguous())
        case "argsort":
            return partial(src.sort, stable=True, descending=True)
        case "top_k":
            return partial(src.topk, few)
        case "argmax":
            return partial(src.argmax, 1)
        case "cast":
            return partial(src.bfloat16)
        case "sample":
            return partial(src.add_(1e-9).multinomial, 1)
        case "draw":
            return lambda: src.softmax(1).multinomial(1)
        case "draw_filtered":
            return partial(filtered_draw, src, few)
        case "uniform":
            return partial(src.uniform_)
        case "upload":
            return partial(host_values(host_length, False)[: src.numel()].to, DEVICE, copy=True)
        case "download":
            return partial(src.to, "cpu", copy=True)
        case "fetch":
            table = host_values(host_length, True)[: src.numel()].view(src.shape)
            picks = torch.randint(rows, (rows,))
            return lambda: table.index_select(0, picks).to(DEVICE)
        case "arange":
            return partial(torch.arange, src.numel(), device=DEVICE)
        case "unique" | "bincount" | "group_by":
            return on_keys(operation, src.numel(), cols)
        case "dispatch" | "combine":
            return routed(operation, src, few)
        case "pool" | "pool_gradient" | "bag_ids" | "gather_bags" | "pad_bags":
            return ragged(operation, src, few)
    raise ValueError(f"{operation} has no twin")


def seconds(call: Call) -> float:
    def sample(calls: int) -> float:
        torch.get_device_module(DEVICE).synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.get_device_module(DEVICE).synchronize()
        return (time.perf_counter() - start) / calls

    sample(1)
    estimate = sample(1)
    calls = int(SAMPLE_SECONDS / estimate)
    return median(sample(calls) for _ in range(3)) if calls else min(estimate, sample(1))


def torch_seconds(call: Result, host_length: int) -> float:
    """If a share of the rows already takes longer than cumat's call, that time stands for all."""
    rows = call["rows"] // TRIAL_SHARE
    if rows and call["cumat_s"] > 1e-4:
        trial = seconds(prepare(call, rows, host_length))
        if trial > call["cumat_s"]:
            return trial
    return seconds(prepare(call, call["rows"], host_length))


def print_worst(title: str, calls: list[Result], peer: str) -> None:
    print(f"\n{title}\n{'':<48}{'cumat us':>10}{'torch us':>10}{'speed':>7}")
    for call in sorted(calls, key=lambda it: it[peer] / it["cumat_s"])[:10]:
        name = "{operation:<15}{element:<5}{rows:>11} x {cols:<8}{few:>6}".format(**call)
        ours, theirs = call["cumat_s"] * 1e6, call[peer] * 1e6
        print(f"{name}{ours:>10.1f}{theirs:>10.1f}{theirs / ours:>7.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the binary.")
    parser.add_argument("seed")
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[1] / "random_calls")
    parser.add_argument("--output", type=Path, help="write all the times to this JSON file")
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        drawn = Path(folder) / "calls.json"
        command = [args.binary.resolve(), args.seed, *options, "--output", drawn]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        calls: list[Result] = json.loads(drawn.read_text())

    on_host = [it for it in calls if it["operation"] in ("upload", "fetch")]
    host_length = max((it["rows"] * it["cols"] for it in on_host), default=0)
    additions = ("scatter_add", "pool_gradient")
    sums = [it for it in calls if it["operation"] in additions and "f" in it["element"]]
    # Like an atomic sum, PyTorch's scatter does not settle duplicates unless it is told to.
    scatters = [it for it in calls if it["operation"] == "scatter"]
    torch.sparse.check_sparse_tensor_invariants.disable()
    for call in calls:
        call["torch_s"] = torch_seconds(call, host_length)
    torch.use_deterministic_algorithms(True)
    for call in sums + scatters:
        call["deterministic_s"] = torch_seconds(call, host_length)

    print_worst("The worst calls", [it for it in calls if it not in sums], "torch_s")
    print_worst("Float scatter-adds, beside atomic ones", sums, "torch_s")
    print_worst("Float scatter-adds, beside deterministic ones", sums, "deterministic_s")
    print_worst("Scatters, beside deterministic ones", scatters, "deterministic_s")
    if args.output:
        args.output.write_text(json.dumps(calls, indent=1) + "\n")


if __name__ == "__main__":
    main()
