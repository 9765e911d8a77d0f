"""A small network that reads the arrays' cues and says who talks. `tools/train_activity.py` trains it."""

from functools import cache
from importlib.resources import files

import torch
from safetensors.torch import load
from torch import Tensor, nn

from gpuspk.ops.precision import exact_float32

CUES, HIDDEN = 68, 40
DILATIONS = (1, 2, 4, 8, 16, 19)
CONTEXT = sum(DILATIONS)  # frames on either side that a decision depends on
WEIGHTS = {False: "activity.safetensors", True: "activity-found.safetensors"}  # by whether seats were found by ear


class ActivityNetwork(nn.Module):
    """Dilated convolutions in time, the same for every person, each of whom also sees the most active of the others."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv1d(CUES, HIDDEN, 1)
        self.others = nn.Conv1d(HIDDEN, HIDDEN, 1)
        self.layers = nn.ModuleList(nn.Conv1d(HIDDEN, HIDDEN, 3, padding=step, dilation=step) for step in DILATIONS)
        self.last = nn.Conv1d(HIDDEN, 1, 1)

    def forward(self, cues: Tensor, present: Tensor) -> Tensor:
        """(batch, people, CUES, frames) and (batch, people, frames) bool -> log-odds (batch, people, frames)."""
        own = self.first(cues.flatten(0, 1) - 1.2).relu().unflatten(0, cues.shape[:2]) * present[:, :, None]
        top = own.amax(1, keepdim=True)
        leads = own >= top
        others = torch.where(leads, (own * ~leads).amax(1, keepdim=True), top)
        hidden = own.flatten(0, 1) + self.others(others.flatten(0, 1))
        for layer in self.layers:
            hidden = hidden + layer(hidden.relu())
        return self.last(hidden.relu()).view(present.shape)


@cache
def shipped_network(device: torch.device, found: bool = False) -> ActivityNetwork:
    """A trained network that comes with the package."""
    network = ActivityNetwork().requires_grad_(False)
    network.load_state_dict(load((files("gpuspk") / "data" / WEIGHTS[found]).read_bytes()))
    return network.to(device)


class Activity:
    """The network, span by span. The newest `CONTEXT` frames lack their future, so the next span revises them."""

    def __init__(self, people: int, device: torch.device, found: bool = False) -> None:
        self._network = shipped_network(device, found)
        self._cues = torch.zeros(people, CUES, 0, device=device)
        self._present = torch.zeros(people, 0, dtype=torch.bool, device=device)

    def push(self, cues: Tensor, present: Tensor) -> Tensor:
        """Log-odds (people, frames), preceded after the first call by those of the `CONTEXT` frames before."""
        settled = max(self._present.shape[1] - CONTEXT, 0)
        cues, present = torch.cat([self._cues, cues], 2), torch.cat([self._present, present], 1)
        self._cues, self._present = cues[..., -2 * CONTEXT :], present[:, -2 * CONTEXT :]
        with exact_float32(cues.device):
            odds = self._network(cues[None], present[None])[0]
        return odds.masked_fill_(~present, -torch.inf)[:, settled:]
