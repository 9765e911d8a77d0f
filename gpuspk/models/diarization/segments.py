"""Cut a recording's solo speech into segments that each hold one voice, as far as the segmenter can tell."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import RATE
from gpuspk.models.diarization.clustering import AMPLE, Links
from gpuspk.models.segmentation.segmenter import STEP, Segmentation
from gpuspk.models.speaker.embedder import SEGMENT
from gpuspk.ops.sliding import half_overlapping

SHORTEST = 6  # frames; less is not embedded
PAUSE = 6  # frames after which another person may be talking, where nothing else tells


class Segments(NamedTuple):
    """On the CPU. A segment's frames need not be adjacent."""

    frames: list[Tensor]
    seconds: Tensor  # (segments), counted the less the more doubtful it is that one person talks
    leaders: Tensor  # (segments): one of the segments of the same local speaker within a few seconds, or itself

    def at(self, index: Tensor) -> "Segments":
        """Those of `index`, each its own leader."""
        frames = [self.frames[number] for number in index.tolist()]
        return Segments(frames, self.seconds[index], torch.arange(len(index)))

    def owners(self, frames: int) -> Tensor:
        """(frames): the number of each one's segment, from 1, or 0 for none."""
        sizes = torch.tensor([*map(len, self.frames)], dtype=torch.long)
        held = torch.cat([sizes[:0], *self.frames])
        return sizes.new_zeros(frames).index_put_((held,), torch.repeat_interleave(sizes) + 1)


def solo_chance(segmentation: Segmentation) -> Tensor:
    """(frames): that exactly one person talks."""
    return (segmentation.speech[:, 0].sigmoid() - segmentation.overlap[:, 0].sigmoid()).relu()


def cut_segments(segmentation: Segmentation) -> Segments:
    chance = solo_chance(segmentation).cpu()
    solo = (chance > 0.5).nonzero()[:, 0]
    speakers = _local_speakers(segmentation, solo)
    if segmentation.local is None:
        keys = pad(solo.diff() > PAUSE, (1, 0)).cumsum(0)[: len(solo)]
    else:
        keys = speakers[:, 0] * (speakers.numel() and speakers.max() + 2) + speakers[:, 1]
    keys, order = keys.sort(stable=True)
    sizes = [
        size // count + (part < size % count)
        for size in keys.unique_consecutive(return_counts=True)[1].tolist()
        for count in [max(1, round(size * STEP / SEGMENT + 0.25))]
        for part in range(count)
    ]
    lengths = torch.tensor(sizes, dtype=torch.long)
    ends = lengths.cumsum(0)
    totals = pad((2 * chance[solo[order]] - 1).double().cumsum(0), (1, 0))
    firsts = order[ends - lengths]
    kept = firsts.argsort()
    kept = kept[lengths[kept] >= SHORTEST]
    seconds = ((totals[ends] - totals[ends - lengths])[kept] * STEP / RATE).float()
    leaders = torch.arange(len(kept))
    if segmentation.local is not None and len(kept):
        own = speakers[firsts[kept]]
        leaders = ((own[:, None] == own).all(2) * (1 + seconds)).argmax(1)
    parts = solo[order].split(sizes) if sizes else ()
    return Segments([parts[index] for index in kept.tolist()], seconds, leaders)


def local_links(segmentation: Segmentation, segments: Segments) -> Links | None:
    """None for ample speech. A segment counts in a window by its share there, and the less if it is under a second."""
    if segmentation.local is None or segments.seconds.double().sum() >= AMPLE:
        return None
    local = segmentation.local.cpu()
    owners = half_overlapping(segments.owners(len(segmentation.speech)), local.shape[1])
    talk = local.new_zeros(len(local), len(segments.frames) + 1, local.shape[2])
    talk = talk.scatter_add_(1, owners[..., None].expand_as(local), local)[:, 1:].transpose(0, 1)
    presence = talk * (segments.seconds.clamp_max(1) / talk.new_tensor([*map(len, segments.frames)]))[:, None, None]
    return Links(*((own @ own.T).double() for own in (presence.sum(2), presence.flatten(1))))


def _local_speakers(segmentation: Segmentation, frames: Tensor) -> Tensor:
    """(frames, 2): who leads in the two windows that cover each frame, numbered through all windows; -1 for none."""
    if segmentation.local is None:
        return torch.full((len(frames), 2), -1)
    windows, size, count = segmentation.local.shape
    leads = segmentation.local.argmax(2).cpu() + count * torch.arange(windows)[:, None]
    early, late = (half.flatten() for half in leads.split(size // 2, 1))
    return torch.stack([pad(early, (0, size // 2), value=-1), pad(late, (size // 2, 0), value=-1)], 1)[frames]
