"""One array's part in the array paper: its samples in, the log-likelihoods of every person's stream out."""

from dataclasses import replace
from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.device import upload
from gpuspk.io.meeting.load import Array
from gpuspk.models.array.beams import LENGTH, SIZE, Beams
from gpuspk.models.array.quiet import QuietMoments
from gpuspk.models.features import FeatureStream
from gpuspk.models.gmm.em import train
from gpuspk.ops.array.beamform import covariance, noise_precision
from gpuspk.ops.mfcc import mfcc
from gpuspk.ops.mixture import log_likelihoods
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.ops.stft import analyse, sine_window
from gpuspk.ops.tiles import tile_rows
from gpuspk.settings import Settings
from gpuspk.settings.mfcc import MfccSettings


class StreamScorer:
    """Scores each half second under `models`, and under a model of the quiet moments as the same beams hear them."""

    def __init__(
        self,
        array: Array,
        quiet: QuietMoments,
        mouths: Tensor,
        filled: Tensor,
        band: MfccSettings,
        models: Mixtures,
        settings: Settings,
    ) -> None:
        """`mouths` (frames, slots, 3) is on the device; `filled` (frames, slots), those in use, is on the CPU."""
        self._mouths, self._filled, self._models, self._band = mouths, filled, models, band
        microphones, moments, precision = array.microphones.to(mouths.device), quiet.noise(), None
        window, some = sine_window(SIZE, mouths.device), max(1, tile_rows(1, mouths.device) // moments[0].numel())
        spectra = [analyse(part, window) for part in moments.split(some)]
        if array.beamformer == "lcmv":
            parts = [len(part) * covariance(part.permute(1, 2, 0, 3).flatten(2)) for part in spectra]
            precision = noise_precision(reduce(Tensor.add_, parts) / len(moments), settings.paper.loading, quiet.dead())
        everyone = mouths[filled.all(1)]
        aimed = everyone[torch.arange(len(moments)) * len(everyone) // len(moments)].split(some)
        streams = torch.cat([*map(Beams(microphones, precision).push_spectra, spectra, aimed)], 1)
        self._noise = _noise_model(mfcc(streams, band).flatten(0, 1), settings)
        self._beams, self._features = Beams(microphones, precision), FeatureStream(band)
        self._held = mouths.new_zeros(mouths.shape[1], 0, band.dimensions)
        self._scores = mouths.new_zeros(*filled.shape, len(models.weights) + 1)
        self._steered = self._scored = 0  # frames

    def push(self, samples: Tensor) -> None:
        """Take (microphones, n): whole half seconds, except at the end."""
        samples = upload(samples, self._mouths.device)
        if missing := -samples.shape[1] % LENGTH:
            samples = pad(samples, (0, missing))
        first, self._steered = self._steered, self._steered + samples.shape[1] // LENGTH
        self._score(self._features.push(self._beams.push(samples, self._mouths[first : self._steered])))

    def finish(self) -> Tensor:
        """Mean log-likelihoods (frames, slots, models + 1), the noise last; 0 for a stream of digital silence."""
        rest = self._held.new_zeros(len(self._held), SIZE // 2 + self._band.size - self._band.hop)
        self._score(torch.cat([self._features.push(rest), self._features.flush()], 1))
        return self._scores

    def _score(self, features: Tensor) -> None:
        held, steps = torch.cat([self._held, features], 1), LENGTH // self._band.hop
        first, count = self._scored, held.shape[1] // steps
        self._held, self._scored = held[:, count * steps :], first + count
        frame, slot = upload(self._filled[first : self._scored].nonzero().T.contiguous(), held.device)
        features = held[:, : count * steps].unflatten(1, (count, steps))[slot, frame]
        scores = torch.cat([log_likelihoods(features, self._models), log_likelihoods(features, self._noise)], -1)
        audible = features[..., self._band.cepstra, None] > 0
        heard = audible.sum(1)
        self._scores[first + frame, slot] = (scores.where(audible, 0).sum(1) / heard).where(2 * heard > steps, 0)


def _noise_model(frames: Tensor, settings: Settings) -> Mixtures:
    components = min(settings.paper.noise_components, len(frames))
    if components > 1:
        return train([frames], replace(settings.gmm, components=components), settings.seed)
    variance, mean = torch.var_mean(frames[None].double(), 1, correction=0, keepdim=True)
    return Mixtures(mean.new_ones(1, 1), mean, variance + max(settings.gmm.added_variance, 1e-12))
