"""Rows of a table in host memory, to and from the GPU."""

import cupy
import torch
from contest import Contest, as_cupy
from data import Fields, indices, tensor
from timing import Call


def fetch(work: Fields) -> Contest:
    """Every call starts from indices in ordinary host memory, and waits for the rows."""
    values, picks = tensor(work["table"]), indices(work["picks"], "cpu")
    rows, page_locked = len(picks), work["source"] != "Pageable"
    table = torch.empty(values.shape, pin_memory=page_locked).copy_(values)
    out = torch.empty((rows, table.shape[1]), device="cuda")

    def staged() -> Call:
        staging = torch.empty(out.shape, pin_memory=True)

        def call() -> object:
            torch.index_select(table, 0, picks, out=staging)
            return out.copy_(staging)

        return call

    def mapped() -> Call:
        src, dst, host_picks = as_cupy(table), as_cupy(out), picks.numpy()
        device_picks = cupy.empty(rows, dtype="int64")

        def call() -> object:
            device_picks.set(host_picks)
            src.take(device_picks, 0, dst)
            cupy.cuda.Stream.null.synchronize()
            return out

        return call

    peers = {"torch staged": staged}
    if page_locked:
        peers["CuPy on mapped memory"] = mapped
    return Contest(peers, out, values[picks.cuda()])


def fetch_back(work: Fields) -> Contest:
    """Writes distinct rows of a page-locked table. Only a checked call reads them back."""
    values, picks = tensor(work["src"]), indices(work["picks"], "cpu")
    rows, cols = values.shape
    table = torch.empty((work["picks"]["limit"], cols), pin_memory=True)

    def staged() -> Call:
        staging = torch.empty(values.shape, pin_memory=True)

        def call() -> object:
            table.index_copy_(0, picks, staging.copy_(values))
            return lambda: table[picks].cuda()

        return call

    def mapped() -> Call:
        src, dst, host_picks = as_cupy(values), as_cupy(table), picks.numpy()
        device_picks = cupy.empty(rows, dtype="int64")

        def call() -> object:
            device_picks.set(host_picks)
            dst[device_picks] = src
            cupy.cuda.Stream.null.synchronize()
            return lambda: table[picks].cuda()

        return call

    peers = {"torch staged": staged, "CuPy on mapped memory": mapped}
    return Contest(peers, table, values)
