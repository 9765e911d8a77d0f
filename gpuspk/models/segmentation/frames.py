"""The built-in segmenter's network. `tools/train_segmenter.py` trains it on simulated conversations."""

from torch import Tensor, nn
from torch.nn.functional import normalize

from gpuspk.models.tdnn import Tdnn

WIDTH, SIZE = 160, 96
DILATIONS = (1, 2, 4, 8, 12, 1)
REACH = sum(DILATIONS) + 4  # frames on each side that an output depends on


class FrameNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk, self.last = Tdnn(WIDTH, DILATIONS), nn.Linear(WIDTH, 2 + SIZE)

    def forward(self, banks: Tensor) -> tuple[Tensor, Tensor]:
        """From `relative_banks`, the log-odds of speech and of overlap (batch, frames, 2), and features.

        The features (batch, frames, SIZE) serve a second task in training: to tell the talkers of a room apart.
        """
        odds, features = self.last(self.trunk(banks)).float().split([2, SIZE], -1)
        return odds, normalize(features, dim=-1)
