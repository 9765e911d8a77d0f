"""One array's part in the default method: its spectra, its faulty microphones, its search for mouths and its beams."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import RATE
from gpuspk.device import upload
from gpuspk.models.spectra import Analysis
from gpuspk.ops import stft
from gpuspk.ops.array import spatial
from gpuspk.ops.array.beamform import beamform, steering
from gpuspk.ops.array.doa import BAND, KEPT, Onsets
from gpuspk.ops.array.faults import FAULTS, faults
from gpuspk.ops.array.spatial import HOP, HOPS, SIZE
from gpuspk.ops.array.srp import direct_sound, pairs_of

SEARCHED = slice(5, 60)  # the groups in which mouths are looked for: 500 to 6000 Hz
LITTLE = 0.05  # the mean trust below which a chunk counts for less
LONG_WAVES = slice(5, 16)  # the bins in which neighbouring microphones must agree: 125 to 400 Hz


class FrontEnd:
    """`analyse` takes some spans of audio, all of one length; the other methods work on those last analysed."""

    def __init__(self, microphones: Tensor) -> None:
        self.microphones, mics, device = microphones, len(microphones), microphones.device
        self.faulty = torch.zeros(len(FAULTS), mics, device=device)  # seconds for which each was left out
        self.sounding_seconds = torch.zeros((), device=device)  # in which the array was not silent
        self._analysis = Analysis(SIZE, mics, device)
        self._frequencies = spatial.group_frequencies(device)
        self._echo = spatial.diffuse(microphones, self._frequencies)
        self._pairs = pairs_of(microphones, self._frequencies[SEARCHED])

    def analyse(self, samples: Tensor, spans: int) -> None:
        """From (mics, whole chunks) samples, keep each bin's `energy` and its vector z at unit mean power."""
        spectra = self._analysis.push(upload(samples, self.microphones.device))
        power = stft.power(spectra).unflatten(1, (spans, -1)).transpose(0, 1)  # (spans, mics, frames, bins)
        levels = power.unflatten(2, (-1, HOPS)).sum(3)[..., :-1].unflatten(3, (16, -1)).sum(4)
        self.levels = levels[..., :3].sum(3).mT.flatten(0, 1)  # (chunks, mics), up to 1500 Hz: no housing shades that
        found = faults(levels, spectra[..., LONG_WAVES].reshape(len(spectra), spans, -1).transpose(0, 1))
        self._live = live = ~found.any(0)
        working = live.sum(1, keepdim=True)
        self._sounding = (levels.amax((1, 3)) > 0) & (working > 1)  # (spans, chunks)
        self.faulty += found.sum(1) * (samples.shape[1] / spans / RATE)
        self.sounding_seconds += self._sounding.sum() * (HOPS * HOP / RATE)
        energy = ((live / working.clamp_min(1))[:, None] @ power.flatten(2)).view(1, *spectra.shape[1:])
        energy = energy + 1e-7 * energy.mean(2, keepdim=True) + 1e-20  # a band that was filtered away has no direction
        torch.view_as_real(spectra).flatten(2).mul_(energy.rsqrt().repeat_interleave(2, 2))
        self._z = spatial.snapshots(spectra[..., :-1]).unflatten(0, (spans, -1))
        self.energy = spatial.snapshots(energy[..., :-1])

    def search(self, points: Tensor, trust: Tensor) -> tuple[Tensor, Tensor]:
        """`direct_sound`, a steered response power, at `Mouths.candidates`, weighted by this array's nearness.

        `trust` (chunks, GROUPS, 1, snapshots) weighs the bins. Where it is missing, the sound counts as echo.
        """
        z, trust, echo = self._z[:, :, SEARCHED], trust[:, SEARCHED], self._echo[SEARCHED]
        trust = (trust / ((trust.mean((1, 3), keepdim=True) + LITTLE) * z.shape[4])).unflatten(0, z.shape[:2])
        covariances = (z * trust) @ z.mH + (1 - trust.sum(4, keepdim=True)) * echo
        places = points.nan_to_num().flatten(1, 2)
        fit = direct_sound(covariances, echo, self._live, self.microphones, self._pairs, places)
        product, norm = (part.unflatten(1, points.shape[1:3]) for part in fit)
        weight, sounding = spatial.direct_share(points.mean(2), self.microphones), self._sounding[:, None, None]
        weight = pad(weight[:, :-1], (0, 1), value=1.0)[..., None, None] * sounding.any(3, keepdim=True)
        return product * (weight * sounding), norm * weight

    def onsets(self, novelty: Tensor) -> Onsets:
        """The snapshots of most `novelty` (chunks, GROUPS, 1, snapshots), with zeros for faulty microphones."""
        weights, index = novelty[:, BAND].topk(KEPT)
        used = (self._live[:, None] & self._sounding[..., None]).flatten(0, 1)[:, None, :, None]
        vectors = self._z.flatten(0, 1)[:, BAND].take_along_dim(index, 3) * used
        return Onsets(vectors, weights[:, :, 0] * self._sounding.view(-1, 1, 1))

    def steer(self, mouths: Tensor) -> tuple[Tensor, ...]:
        """`mvdr` at `mouths` (chunks, people, 3), with the beams wᴴz in place of their weights."""
        vectors = steering(mouths, self.microphones, self._frequencies).unflatten(0, self._z.shape[:2])
        weights, gain, passed = spatial.mvdr(vectors, self._echo, self._live)
        sounding = self._sounding[..., None, None]
        parts = beamform(self._z, weights), gain * sounding, passed.where(sounding, 1)
        return tuple(part.flatten(0, 1) for part in parts)
