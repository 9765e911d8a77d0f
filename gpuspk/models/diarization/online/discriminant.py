"""The linear discriminant of `diarization.discriminant`, learnt as a meeting goes by.

A *spectrum sum* is (bins + 1): the sum of some ticks' log spectra, and their count.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from gpuspk.models.diarization.discriminant import BINS, SHRINKAGE, SIZE
from gpuspk.models.segmentation.vad import TICK
from gpuspk.ops.tiles import product

Array = NDArray[np.float32]

WIDTH = BINS.stop - BINS.start
MARGIN = (SIZE - TICK) // 2  # samples on each side of a tick that its spectrum hears
LENGTH = (0.4 * WIDTH) ** 0.5  # about that of a new spectrum, whitened with shrinkage
TRUST = 15.0  # ticks at which a voice's own speech counts as much as the meeting's mean
NOISE = 1.2  # the squared length that chance gives the mean of n ticks, times n
REFIT = 160  # ticks after which the whitening is renewed, or sooner while there are fewer
MEMORY = 0.99  # per segment, of how well the scores have told the voices apart
_WINDOW = np.hanning(SIZE).astype(np.float32)


def times(left: Array, right: Array) -> Array:
    """left @ right by torch, whose threads can be set. Those of NumPy would spin between one block and the next."""
    return product(torch.from_numpy(left), torch.from_numpy(right)).numpy()


def log_spectrum(samples: Array) -> Array:
    """Of (SIZE) samples: (WIDTH), whatever their level."""
    powers = np.abs(np.fft.rfft(samples * _WINDOW)[BINS]) ** 2
    logs = np.log(powers + 1e-10 * powers.mean() + 1e-30)
    return logs - logs.mean()


def spectrum_sum(spectra: Array) -> Array:
    return np.append(spectra.sum(0), np.float32(len(spectra)))


class OnlineDiscriminant:
    def __init__(self) -> None:
        self._moments = torch.zeros(WIDTH + 1, WIDTH + 1)  # Σ x xᵀ, of spectra about the first mean with a 1 appended
        self._origin = self._mean = np.zeros(WIDTH, np.float32)
        self._whitening = np.zeros((WIDTH, WIDTH), np.float32)
        self._ticks = self._due = 0
        self._weights, self._offsets = np.zeros((WIDTH, 0), np.float32), np.zeros(0, np.float32)
        self._margins = np.zeros(3)  # their fading count, sum and sum of squares

    def scores(self, spectra: Array) -> Array:
        """(ticks, WIDTH) to (ticks, voices): the log-likelihood of each voice over that of anyone."""
        count, total, squares = self._margins
        mean = total / (count + 20)
        return self._unscaled(spectra) * np.float32(2 * max(mean, 0) / (squares / (count + 20) - mean**2 + 1e-5))

    def learn(self, spectra: Array, voice: int | None) -> None:
        """Take the ticks of a segment that has been found to be of `voice`.

        The scale of the scores follows how well they would have told so. Where people move about, they are not heard.
        """
        modelled = self._offsets != 0
        if voice is not None and modelled[voice] and modelled.sum() > 1:
            scores = self._unscaled(spectra)
            margins = scores[:, voice] - (scores.sum(1) - scores[:, voice]) / (modelled.sum() - 1)
            self._margins = MEMORY * self._margins + (len(margins), margins.sum(), margins @ margins)
        if not self._ticks:
            self._origin = spectra.mean(0)
        rows = torch.from_numpy(np.pad(spectra - self._origin, ((0, 0), (0, 1)), constant_values=1))
        self._moments.addmm_(rows.T, rows)
        self._ticks += len(spectra)
        if self._ticks >= self._due:
            self._due = self._ticks + min(self._ticks, REFIT)
            self._whiten()

    def whitened(self, sums: Array) -> Array:
        """Spectrum sums (n, WIDTH + 1) to the sums (n, WIDTH) of whitened spectra, each about 1 long."""
        return times(sums[:, :-1] - sums[:, -1:] * self._mean, self._whitening)

    def fit(self, sums: Array) -> None:
        """Score the voices of these spectrum sums (voices, WIDTH + 1) from now on."""
        counts = sums[:, -1]
        means = self.whitened(sums) / counts[:, None].clip(1)
        shares = counts / (counts + TRUST)
        lengths = ((means**2).sum(1) - NOISE / counts.clip(1)).clip(1e-6)
        self._weights = times(self._whitening, means.T * shares)
        self._offsets = shares * lengths / 2

    def _unscaled(self, spectra: Array) -> Array:
        return (spectra - self._mean) @ self._weights - self._offsets

    def _whiten(self) -> None:
        mean = self._moments[-1, :-1] / self._ticks
        covariance = self._moments[:-1, :-1] / self._ticks - mean.outer(mean)
        shrunk = covariance + torch.eye(WIDTH) * (SHRINKAGE * covariance.diagonal().mean() + 1e-6)
        whitening = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(shrunk).L.T, torch.eye(WIDTH), upper=True)
        self._mean, self._whitening = self._origin + mean.numpy(), whitening.numpy() / LENGTH
