"""Tests that a peer which makes its own random numbers draws from the right distribution."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

DRAWS = 4096
# The most often that a right peer fails.
FALSE_ALARMS = 1e-6


def check_draws(draw: Callable[[], Tensor], keys: Tensor, weights: Tensor) -> None:
    """`draw` gives a column of keys, one for each row of the ascending `keys` and their `weights`.

    A uniform point in each drawn key's stretch of the running probability is uniform in [0, 1]
    if the draws are right, which the Kolmogorov-Smirnov statistic tests.
    """
    sums = torch.nn.functional.pad(weights.double().cumsum(1), (1, 0))
    drawn = torch.cat([draw() for _ in range(math.ceil(DRAWS / len(keys)))], 1)
    start, end = (sums.gather(1, torch.searchsorted(keys, drawn, right=it)) for it in (False, True))
    if bool((start == end).any()):
        raise ValueError("a token with no weight was drawn")
    points = (torch.lerp(start, end, torch.rand_like(start)) / sums[:, -1:]).flatten().sort().values
    even = (torch.arange(len(points), device=points.device) + 0.5) / len(points)
    distance = float((points - even).abs().max())
    # The Dvoretzky-Kiefer-Wolfowitz bound.
    if not distance < math.sqrt(math.log(2 / FALSE_ALARMS) / (2 * len(points))):
        raise ValueError(f"the draws are {distance:.3f} from their distribution")
