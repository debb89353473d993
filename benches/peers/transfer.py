"""Pageable memory to and from the GPU."""

from contest import Contest
from data import Fields, tensor
from torch import Tensor


def upload(work: Fields) -> Contest:
    values = _values(work)
    return Contest({"torch": lambda: values.cuda}, expected=values.cuda())


def download(work: Fields) -> Contest:
    values = _values(work)
    src = values.cuda()
    return Contest({"torch": lambda: src.cpu}, expected=values)


def _values(work: Fields) -> Tensor:
    if work["host"] != "New":
        raise ValueError("only transfers that allocate have peers")
    return tensor(work["src"], device="cpu").flatten()
