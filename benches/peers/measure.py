"""Checks and times one peer on one case."""

import importlib
import json
from collections.abc import Callable
from functools import lru_cache

import bags
import count
import cub
import cupy
import draw
import fetch
import moe
import moves
import order
import own
import quantised
import reduce
import running
import scan
import scatter
import search
import serve
import tables
import top_k
import torch
import train
import transfer
from contest import Contest
from data import Fields
from timing import Timing, seconds_per_call

# By the name of the workload's type in Rust.
CONTESTS: dict[str, Callable[[Fields], Contest]] = {
    "Bincount": count.bincount,
    "Cast": moves.cast,
    "Combine": moe.combine,
    "Concat": moves.concat,
    "CopyMatrix": moves.transpose,
    "Dequantise": quantised.dequantise,
    "Dispatch": moe.dispatch,
    "Download": transfer.download,
    "Draw": draw.draw,
    "Fetch": fetch.fetch,
    "FetchBack": fetch.fetch_back,
    "Gather": moves.gather,
    "LogProb": serve.log_prob,
    "Nonzero": count.nonzero,
    "OwnFilter": own.keep,
    "OwnMap": own.swiglu,
    "OwnNorm": own.rms_norm,
    "OwnScan": own.affine,
    "Pack": moves.pack,
    "PackScaled": train.pack_scaled,
    "PooledGather": train.pooled_gather,
    "Quantise": quantised.quantise,
    "Recurrence": running.recurrence,
    "OverBags": bags.over_bags,
    "Reduce": reduce.reduce,
    "Running": running.running,
    "Sample": search.sample,
    "Scan": scan.scan,
    "Scatter": scatter.write,
    "ScatterAdd": scatter.add,
    "ScatterMax": scatter.maximum,
    "Search": search.search,
    "Serve": serve.serve,
    "Softmax": reduce.reduce,
    "Sort": order.sort,
    "SortBags": order.sort_bags,
    "Tables": tables.tables,
    "TopK": top_k.top_k,
    "Unique": order.unique,
    "Upload": transfer.upload,
    "Verify": serve.verify,
}


def warm_up() -> None:
    """Does the slow preparations that leave the GPU idle."""
    cub.build()
    importlib.import_module("torch._dynamo")


def gpu_name() -> str:
    return str(torch.cuda.get_device_name())


def gpu_is_usable() -> bool:
    """After a fault in a kernel, every later call in the process fails."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def empty_launch_seconds(timing: Timing) -> float:
    """One call makes all the launches of a sample, so that Python's cost does not count."""
    launches = timing["calls"]
    library = cub.library("empty_launch")

    def call() -> None:
        if status := library.launch_empty(launches):
            raise RuntimeError(f"an empty launch gave CUDA error {status}")

    return seconds_per_call(call, {**timing, "calls": 1}) / launches


def peer_names(workload: Fields) -> list[str]:
    return list(_contest(json.dumps(workload)).peers)


def time_peer(workload: Fields, timing: Timing, peer: str) -> float:
    contest = _contest(json.dumps(workload))
    call = contest.peers[peer]()
    contest.check(peer, call)
    return seconds_per_call(call, timing)


@lru_cache(maxsize=1)
def _contest(workload: str) -> Contest:
    """The workload is JSON, since a dictionary cannot be the key of a cache."""
    # Neither library can use what the other one has cached.
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()
    torch.manual_seed(0)
    work = json.loads(workload)
    if work["operation"] not in CONTESTS:
        raise ValueError(f"{work['operation']} has no peers")
    return CONTESTS[work["operation"]](work)
