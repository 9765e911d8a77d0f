"""Each person's spatial features and beamformed spectra, from all arrays together, span by span."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import FRAME
from gpuspk.models.array.front_end import FrontEnd
from gpuspk.models.array.mouths import Mouths
from gpuspk.ops.array import spatial
from gpuspk.ops.array.spatial import HOP, HOPS, WIDTH
from gpuspk.ops.stft import power

FLOOR_RISE = 0.15  # nats a second, by which the noise floor may climb
OVER_FLOOR = 4.0  # times the floor, from which a bin is audible; the floor lies below the mean of the noise
IN_LINE = 0.45  # a beam that lets this much of somebody else's direct sound through cannot tell the two apart
DIGITAL_SILENCE = 1e-18


@dataclass(frozen=True)
class SpatialFeatures:
    """One span. The strongest source where nobody is follows the people as one more rival."""

    cues: Tensor  # (people + 1, CUES, frames), for `ActivityNetwork`
    present: Tensor  # (people + 1, frames)
    spectra: Tensor  # (bins, people, frames): each person's beam at the array that hears them best
    mouths: Tensor  # (chunks, people, 3)
    hidden: Tensor  # (chunks, people): in line with a talker, as every array hears it


class SpatialFeatureStream:
    """The arrays of a meeting, with what has been learned so far: the mouths and the noise floor."""

    def __init__(self, microphones: Sequence[Tensor], people: int, reach: float) -> None:
        self.front_ends = [FrontEnd(array) for array in microphones]
        self._mouths = Mouths(people, reach, torch.cat([*microphones]).mean(0))
        self._floor = microphones[0].new_tensor(math.inf)
        self._last = microphones[0].new_zeros(1, 1, HOP)

    def push(self, blocks: Sequence[Tensor], places: Tensor) -> list[SpatialFeatures]:
        """Take some spans at once. How many come together moves the results by rounding only.

        Args:
            blocks: per array, (mics, samples of whole chunks).
            places: (spans, chunks, people, 3), with the expected height of the mouth; NaN in chunks of absence.
        """
        spans, chunks, people, _ = places.shape
        for array, block in zip(self.front_ends, blocks, strict=True):
            array.analyse(block, spans)
        energy = torch.stack([array.energy for array in self.front_ends]).sum(0)
        floor, rising = self._follow(energy, spans)
        audible = (1 - OVER_FLOOR * floor / energy).relu_()
        trust = audible * (rising + 0.2)  # a sound's start comes before its echo
        points = self._mouths.candidates(places)
        mouths, claims = self._mouths.vote([array.search(points, trust) for array in self.front_ends])

        beams, gains, passed = zip(*(array.steer(mouths) for array in self.front_ends), strict=True)
        near = torch.stack([spatial.direct_share(mouths, array.microphones) for array in self.front_ends])
        quality = (torch.stack(gains) * near[:, :, None]).log1p_()  # (arrays, chunks, groups, people)
        weights = quality / quality.sum(0).clamp_min(1e-6)
        best = weights.unflatten(1, (spans, -1)).mean((2, 3)).argmax(0).repeat_interleave(chunks, 0)
        best = best == torch.arange(len(gains), device=places.device)[:, None, None]
        fit, streams = torch.zeros_like(beams[0].real), torch.zeros_like(beams[0])
        for array, beam, gain, weight, chosen in zip(self.front_ends, beams, gains, weights, best, strict=True):
            fit.addcmul_(power(beam).mul_(gain[..., None]).add_(1).log_(), weight[..., None])
            streams.addcmul_(beam, array.energy.sqrt() * chosen[:, None, :, None])
        in_line = torch.stack(passed).amin(0) > IN_LINE
        hidden = (in_line & (claims[:, None] > claims[..., None])).any(2)
        fit *= ~hidden[:, None, :, None]  # one voice must not be given to two people: the likelier takes it

        reception = torch.stack([(weights * quality).sum(0), weights.square().sum(0)], 3)  # how well, by how few arrays
        reception = reception.unflatten(1, (2, -1)).mean(2).permute(2, 1, 3, 0).flatten(1, 2).repeat_interleave(HOPS, 2)
        loudness = spatial.band_means(energy / floor).log_().clamp_(-1, 12).div_(3).expand(people + 1, -1, -1)
        cues = torch.cat([spatial.cues(fit, energy, audible, rising), loudness, reception], 1)
        present = mouths[..., 0].isfinite().T.repeat_interleave(HOPS, 1)
        spectra = pad(spatial.frames(streams[:, :, :-1]), (0, 1)).permute(2, 0, 1)
        by_frame = (part.chunk(spans, -1) for part in (cues, present, spectra))
        return [*map(SpatialFeatures, *by_frame, mouths[:, :-1].chunk(spans), hidden[:, :-1].chunk(spans))]

    def _follow(self, energy: Tensor, spans: int) -> tuple[Tensor, Tensor]:
        """Each group's noise floor, its quietest recent tenth of a second; and each bin's share that is new."""
        tenths = energy.masked_fill(energy < DIGITAL_SILENCE, math.inf).unflatten(3, (-1, 5 * WIDTH)).mean(4)
        floors, chunks = tenths.unflatten(0, (spans, -1)).amin((1, 4))[..., None], len(energy) // spans
        for floor in floors:
            self._floor = floor.copy_(floor.minimum(self._floor * math.exp(FLOOR_RISE * FRAME * chunks)))
        joined = torch.cat([self._last, spatial.frames(energy)], 1)
        self._last = joined[:, -1:]
        return floors.repeat_interleave(chunks, 0), (1 - spatial.snapshots(joined[:, :-1]) / energy).relu_()
