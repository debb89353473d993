"""Pageable memory to and from the GPU, as in `workloads/transfer.rs`."""

import torch
from timing import Timing
from workloads import Workload

TIMING = Timing(wall=True, calls=20)


def upload(length: int) -> Workload:
    values = torch.rand(length)
    expected = values.cuda()
    return Workload({"torch": lambda: values.cuda}, torch.empty_like(expected), expected, TIMING)


def download(length: int) -> Workload:
    values = torch.rand(length)
    src = values.cuda()
    return Workload({"torch": lambda: src.cpu}, torch.empty_like(values), values, TIMING)
