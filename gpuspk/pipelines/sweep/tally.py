"""What `score` would count in one labelled recording, for many trials at once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import FRAME, UNKNOWN
from gpuspk.io.labels.frames import frame_middles
from gpuspk.io.labels.references import Reference
from gpuspk.ops.tiles import tile_rows
from gpuspk.pipelines.evidence import Evidence, TrackedEvidence
from gpuspk.pipelines.score.errors import PARTS, scored_spans
from gpuspk.pipelines.score.frames import RATES, frame_truth, scored_name

# Seconds, then frames. `strange` is where `unknown` is given to someone whom the labels name and the bank does not.
COUNTS = ("speech", *PARTS, "strange_seconds", *RATES, "strange_frames")


class Tally:
    """Adds decisions up as `COUNTS`, apart for the two halves of the recording: (2, trials, counts).

    A state is 0 for silence, s for speaker s - 1, and one more than the last speaker's for an unknown voice.
    """

    def __init__(self, evidence: Evidence, reference: Reference, collar: float, skip_overlap: bool) -> None:
        self.device, (frames, positions) = evidence.speech.device, evidence.speech.shape[-2:]
        self._states = {name: state for state, name in enumerate(["", *map(scored_name, evidence.speakers), UNKNOWN])}
        self._unknown = len(evidence.speakers) + 1
        self._group = round(FRAME / evidence.step)
        self._middle = frames // self._group // 2 * self._group
        edges = (torch.arange(frames + 1, dtype=torch.float64) * evidence.step).clamp_max(round(evidence.duration, 3))
        self._lengths = edges.diff().float().to(self.device)
        self.silence = torch.zeros(2, 1, len(COUNTS), dtype=torch.float64)  # the counts if nobody is ever heard
        self._measure_time(reference, scored_spans(reference, collar, skip_overlap), edges, positions)
        self._wanted: Tensor | None = None
        if isinstance(evidence, TrackedEvidence) and reference.tracks is not None:
            self._measure_frames(reference, evidence.tracks.at(frame_middles(evidence.duration)))

    def gain(self, frames: Tensor, states: Tensor) -> Tensor:
        """What states (positions, trials, n), in int16, add to `silence` in `frames` (n,).

        Where a half second has several frames, all the recording's frames come at once.
        """
        step = max(1, 32 * tile_rows(1, self.device) // (len(states) ** 2 * states.shape[1]))
        seconds = torch.stack([*map(self._seconds, frames.split(step), states.split(step, 2))]).sum(0)
        if self._wanted is None:
            return pad(seconds, (0, len(RATES) + 1))
        return torch.cat([seconds, self._rates(frames, states, self._wanted)], -1)

    def _seconds(self, frames: Tensor, states: Tensor) -> Tensor:
        earlier = torch.ones(len(states), len(states), dtype=torch.bool, device=self.device).tril(-1)[..., None, None]
        distinct = states * ~((states[:, None] == states) & earlier).any(1)  # two strangers are one `unknown`
        talkers, half = distinct.sign().sum(0, dtype=torch.int16).long(), self._halves(frames)
        right = self._right[:, frames].gather(0, distinct.flatten(0, 1).long()).view_as(states).sum(0) @ half
        matched = self._matched[:, frames].gather(0, talkers) @ half
        claimed = talkers.double() @ (half * self._scored[frames])
        strange = (states.amax(0) == self._unknown).double() @ (half * self._unnamed[frames])
        return torch.stack([0 * right, -matched, claimed - matched, matched - right, strange], -1).transpose(0, 1)

    def _halves(self, frames: Tensor) -> Tensor:
        """(n, 2): which half of the recording each frame is in."""
        return torch.stack([frames < self._middle, frames >= self._middle], 1).double()

    def _rates(self, frames: Tensor, states: Tensor, wanted: Tensor) -> Tensor:
        """A position has one voice throughout a half second, and talks in it if it does for half of it."""
        missing = -len(frames) % self._group
        lengths = pad(self._lengths[frames], (0, missing)).view(-1, self._group)
        states, frames = pad(states, (0, missing)).unflatten(2, lengths.shape), frames[:: self._group]
        talks = (states.sign() * lengths).sum(3) >= FRAME / 2 - 1e-6
        wanted, states = wanted[:, None, frames // self._group], states.amax(3)
        strange = (states == self._unknown) & (wanted > self._unknown)
        cases, half = (states == wanted, wanted > 0, wanted == 0, wanted == -1, strange), self._halves(frames)
        right, voiced, spoilt, stray, strange = (((talks & c).sum(0, dtype=half.dtype) @ half).T for c in cases)
        return torch.stack([right - spoilt, -voiced, spoilt + stray, voiced - right, strange], -1)

    def _measure_time(
        self, reference: Reference, spans: Sequence[tuple[float, float]], edges: Tensor, positions: int
    ) -> None:
        """Cut time wherever anything changes, and add the scored pieces up per frame."""
        names = [*dict.fromkeys(scored_name(turn.speaker) for turn in reference.turns)]
        rows = [(turn.start, turn.end, names.index(scored_name(turn.speaker))) for turn in reference.turns]
        table = torch.tensor(rows + [(*span, len(names)) for span in spans], dtype=torch.float64).view(-1, 3)
        cuts = torch.cat([edges, table[:, :2].flatten()]).unique()
        changes = torch.zeros(len(cuts), len(names) + 1, dtype=torch.float64)
        places = torch.searchsorted(cuts, table[:, :2].contiguous()), table[:, 2:].long()
        changes.index_put_(places, changes.new_tensor([1, -1]), accumulate=True)
        active = (changes.cumsum(0)[:-1] > 0).double()
        talking, seconds = active[:, :-1], active[:, -1:] * cuts.diff()[:, None]
        frame = torch.searchsorted(edges, cuts[:-1], right=True) - 1  # one past the last frame for what lies beyond

        def per_frame(pieces: Tensor) -> Tensor:
            return seconds.new_zeros(len(edges), pieces.shape[1]).index_add_(0, frame, pieces * seconds)

        states = torch.tensor([self._states.get(name, 0) for name in names], dtype=torch.long)
        heard = per_frame(talking)
        right = heard.new_zeros(len(edges), self._unknown + 1).index_add_(1, states, heard * (states > 0))
        unnamed = talking[:, states == 0].any(1, keepdim=True) & ~talking[:, states == self._unknown].any(1, True)
        matched = per_frame(talking.sum(1, keepdim=True).minimum(torch.arange(positions + 1)))
        tables = right.T, matched.T, per_frame(unnamed), per_frame(torch.ones_like(seconds))
        self._right, self._matched, self._unnamed, self._scored = (t.contiguous().to(self.device) for t in tables)
        self.silence[:, 0, :2] = torch.stack([heard[: self._middle].sum(), heard[self._middle :].sum()])[:, None]

    def _measure_frames(self, reference: Reference, positions: Tensor) -> None:
        """`_wanted` is a state, more for a name that is not enrolled, -1 where nobody is, -2 where unscored."""
        truth = frame_truth(reference, positions.double().numpy().round(3))
        states = np.vectorize(lambda name: self._states.get(name, self._unknown + 1), otypes=[int])(truth.wanted)
        wanted = torch.from_numpy(np.where(truth.matched, states, np.where(truth.stray, -1, -2)))
        half = self._halves(torch.arange(len(wanted)) * self._group).T
        counts = half @ torch.stack([wanted == 0, wanted > 0], -1).sum(1).double()
        lost = torch.tensor([truth.lost_silent, truth.lost_talking])
        first = COUNTS.index("detection")
        self.silence[:, 0, first : first + 2] = counts + lost / 2
        self._wanted = wanted.T.to(self.device, torch.int16)


def figures(counts: Tensor) -> dict[str, Tensor]:
    """From (..., `COUNTS`) to percentages, under the names that `score` gives them.

    The open-set figures differ from theirs in taking `unknown` as right for a labelled name that is not enrolled.
    """
    count = dict(zip(COUNTS, counts.unbind(-1), strict=True))
    parts = {f"identification_{part}": 100 * count[part] / count["speech"] for part in PARTS}
    error, frames = sum(parts.values(), torch.zeros(())), sum(count[rate] for rate in RATES)
    rates = {rate: 100 * count[rate] / frames for rate in RATES}
    return {
        "identification_error": error,
        **parts,
        **rates,
        "open_set_identification_error": error - 100 * count["strange_seconds"] / count["speech"],
        "open_set_detection": rates["detection"] + 100 * count["strange_frames"] / frames,
    }
