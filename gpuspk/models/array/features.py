"""Each person's spatial features and beamformed spectra, from all arrays together, span by span."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.models.array.front_end import FrontEnd
from gpuspk.models.array.mouths import Mouths
from gpuspk.models.array.noise_floor import NoiseFloor
from gpuspk.ops.array import spatial
from gpuspk.ops.array.spatial import HOPS
from gpuspk.ops.stft import power

IN_LINE = 0.45  # a beam that lets this much of somebody else's direct sound through cannot tell the two apart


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

    def __init__(self, microphones: Sequence[Tensor], people: int, reach: float, found: bool = False) -> None:
        """`found` places are directions that were told apart by ear, so none is in line with another."""
        self._in_line = torch.inf if found else IN_LINE
        self.front_ends = [FrontEnd(array) for array in microphones]
        self._mouths = Mouths(people, reach, torch.cat([*microphones]).mean(0))
        self._floor = NoiseFloor(microphones[0].device)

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
        floor, audible, rising = self._floor.push(energy, spans)
        self.novelty = audible * rising  # of the spans last pushed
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
        in_line = torch.stack(passed).amin(0) > self._in_line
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
