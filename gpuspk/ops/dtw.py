"""Dynamic time warping of tokens against frames."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def first_frames(costs: Tensor, tokens: Tensor, frames: Tensor) -> Tensor:
    """The frame at which each token begins on the cheapest path from the first cell to the last.

    A path steps to the next frame, the next token or both. With running sums, a row is one cumulative minimum.

    Args:
        costs: (batch, tokens, frames), padded with any finite values.
        tokens, frames: (batch,), how many of each there are.

    Returns:
        (batch, tokens), of no meaning in the padding.
    """
    sums = costs.double().cumsum(2)
    total, steps = sums[:, 0], []
    for row in range(1, costs.shape[1]):
        diagonal = pad(total[:, :-1], (1, 0), value=torch.inf)
        cheapest, entered = (total.minimum(diagonal) - sums[:, row] + costs[:, row]).cummin(1)
        steps.append((entered, diagonal <= total))
        total = cheapest + sums[:, row]
    starts, at = tokens.new_zeros(costs.shape[:2]), frames[:, None] - 1
    for row, (entered, diagonally) in reversed([*enumerate(steps, 1)]):
        starts[:, row : row + 1] = start = entered.gather(1, at)
        at = torch.where(tokens[:, None] > row, start - diagonally.gather(1, start).long(), at)
    return starts
