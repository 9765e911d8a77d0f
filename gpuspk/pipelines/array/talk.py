"""Who of the people on some tracks talks when."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from gpuspk.models.array.activity import CONTEXT, Activity
from gpuspk.models.growing import Growing
from gpuspk.models.segmentation.vad import CHUNK, CLEAR_SPEECH, SpeechDetector
from gpuspk.ops.array.spatial import HOP, HOPS
from gpuspk.ops.sliding import moving_mean
from gpuspk.pipelines.array.spans import Span, Spans

VOICED_REACH = 16  # of the speech detector's chunks on either side, within which a beam must sound like speech
VOICED_ALLOWANCE = 1.0  # log-odds added to those of the detector, which may veto talk but never make it
# People talk over one another less than in training, so even odds lie higher. The slope keeps log-odds of 2.
FOUND_EVEN, FOUND_SLOPE = 0.6, 1.43
PLAIN, PLAIN_REACH = 2.5, 8  # log-odds, and chunks on either side, of speech that must be somebody's
LEAD_REACH = 25  # frames on either side, over which the likeliest seat is judged
OVERLAPPED = 0.2  # what a frame tells of a voice while another person talks too


class Talk:
    """Iterate once, and then ask for `speech`."""

    def __init__(self, spans: Spans) -> None:
        self._spans, self.samples = spans, 0
        self._pieces: list[tuple[int, int]] = []  # of each span's log-odds: the first frame, and how many
        empty = torch.zeros(spans.slots, 0, device=spans.device)
        self._odds, self._voiced, self._owners = Growing(empty), Growing(empty), Growing(empty.long())

    def __iter__(self) -> Iterator[tuple[Span, Tensor]]:
        """Each span, with a first opinion of it: the log-odds (slots, frames)."""
        slots, device = self._spans.slots, self._spans.device
        activity, detector = Activity(slots + 1, device, self._spans.found), SpeechDetector(device, slots)
        recent = torch.zeros(slots, 1, device=device)
        for span in self._spans:
            odds = activity.push(span.features.cues, span.features.present)[:-1]  # the last is where nobody is
            new = span.features.present.shape[1]
            self._voiced.append(voiced := detector.push(span.streams))
            if self._spans.found:
                recent = torch.cat([recent[:, -2 * CONTEXT :], voiced], 1)
                odds = _with_all_speech(FOUND_SLOPE * (odds - FOUND_EVEN), recent)
            self._pieces.append((self.samples // HOP + new - odds.shape[1], odds.shape[1]))
            self._odds.append(odds)
            self._owners.append(span.owners[:, None])
            self.samples += span.samples
            yield span, odds[:, -new:]

    def voiced(self) -> Tensor:
        """(chunks), whether any beam sounds like speech."""
        return voiced_chunks(self._voiced.whole, -(-self.samples // (HOP * HOPS)))

    def speech(self, people: int) -> Tensor:
        """(frames, people): the log-odds that each talks, and -∞ while they are absent."""
        frames, device = -(-self.samples // HOP), self._spans.device
        speech = torch.full((frames, max(people, 1)), -torch.inf, device=device)
        if self._pieces:
            veto = max_pool1d(self._voiced.whole, 2 * VOICED_REACH + 1, 1, VOICED_REACH) + VOICED_ALLOWANCE
            veto = veto[:, (torch.arange(frames, device=device) * HOP // CHUNK).clamp_max(veto.shape[1] - 1)]
        start = 0
        for (first, count), owners in zip(self._pieces, self._owners.whole.T, strict=True):
            rows, odds = slice(first, first + count), self._odds.whole[:, start : (start := start + count)]
            odds = odds[:, : frames - first].minimum(veto[:, rows]).T
            speech[rows].fill_(-torch.inf).scatter_reduce_(1, owners.expand_as(odds), odds, "amax")
        return speech[:, :people]


def _with_all_speech(odds: Tensor, voiced: Tensor) -> Tensor:
    """Give plain speech that no seat claims to the likeliest: its talker may be walking, or the room be unusual.

    `odds` (slots, frames) and the speech detector's `voiced` (slots, its own chunks) end at the same time.
    """
    back = torch.arange(odds.shape[1] - 1, -1, -1, device=odds.device) * HOP // CHUNK
    plain = -max_pool1d(-voiced, 2 * PLAIN_REACH + 1, 1, PLAIN_REACH)[:, (voiced.shape[1] - 1 - back).clamp_min(0)]
    around = moving_mean(odds.clamp_min(-20).T, LEAD_REACH).T
    leads = (around == around.amax(0)) & odds.isfinite() & (odds.amax(0) < 0)
    return odds.where(~leads, odds.maximum((plain - PLAIN).clamp_max(PLAIN)))


def voiced_chunks(odds: Tensor, chunks: int) -> Tensor:
    """From the VAD's log-odds (streams, its own chunks) to whether any has speech (`chunks`), on the CPU."""
    index = torch.arange(odds.shape[1]) * CHUNK // (HOP * HOPS)
    return torch.zeros(chunks + 1).index_add_(0, index, (odds > CLEAR_SPEECH).any(0).float().cpu())[:chunks] > 1


def voice_weights(odds: Tensor) -> Tensor:
    """How much each frame of (people, frames) log-odds tells of its person's voice. Doubtful frames tell nothing."""
    talks = odds.sigmoid()
    others = (talks.sum(0) - talks).clamp(0, 1)
    return (2 * talks - 1).relu() * (1 - (1 - OVERLAPPED) * others)
