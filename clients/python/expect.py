"""Comparisons that say where they fail."""

from collections.abc import Callable

import torch
from bridge import CumatError
from torch import Tensor

INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def expect_all(good: Tensor, found: Tensor, expected: Tensor) -> None:
    assert good.numel() > 0, "nothing was compared"
    if not good.all():
        wrong = (~good).nonzero()
        first = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{len(wrong)} of {good.numel()} are wrong; "
            f"at {first}, found {found[first].item()} against {expected[first].item()}"
        )


def expect_bits(found: Tensor, expected: Tensor) -> None:
    kinds = [(it.shape, it.dtype, it.device) for it in (found, expected)]
    assert kinds[0] == kinds[1], kinds
    bits = INTEGERS[found.element_size()]
    expect_all(found.view(bits) == expected.view(bits), found, expected)


def expect_sums(found: Tensor, exact: Tensor, magnitudes: Tensor) -> None:
    """`found` was summed in float32 from terms of these total magnitudes, and rounded once."""
    assert found.shape == exact.shape, (found.shape, exact.shape)
    bound = 2e-6 * magnitudes + 0.51 * torch.finfo(found.dtype).eps * exact.abs()
    expect_all((found.double() - exact).abs() <= bound, found, exact)


def expect_refusal(words: str, call: Callable[[], object]) -> None:
    try:
        call()
    except CumatError as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no refusal with {words!r}")
