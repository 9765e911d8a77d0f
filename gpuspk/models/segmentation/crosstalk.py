"""Close microphones: whether channels carry different people, and which sound on each is its own rather than bleed.

All goes by levels, so the channels need no common clock, and none of it depends on their gains.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.models.segmentation.segmenter import STEP
from gpuspk.ops.bleed import bleed, fit_bleed
from gpuspk.ops.decode import bridge
from gpuspk.ops.mel import mel_triangles
from gpuspk.ops.sliding import moving_mean
from gpuspk.ops.stft import frame_spectra, power, sine_window

BANDS, LOW, HIGH = 8, 80.0, 4000.0  # on the mel scale, in Hz: above rumble, and within a telephone's rate
BRIEFEST, RAREST = 10, 0.005  # the frames, and the share of all, that someone must fill to set a channel's peak
LOUD, RANGE, ALIVE = 15.0, 60.0, 12.0  # dB: loud speech below the peak; the floor below it, at most and at least
SURPLUS, ROUNDS = 4.0, 3  # how many times noise and bleed a channel's own sound is; fits of the bleed
ISOLATED, DISTINCT = 9.0, 2.0  # dB by which talkers lead on their own channel: to show that it is, and if that is known
CLEAR = 0.7  # the share of loud speech that must lead by half as much


def band_powers(samples: Tensor) -> Tensor:
    """(bands, channels, frames) of (channels, n), in the frames of a segmentation. They are kept, so they are small."""
    spectra = frame_spectra(pad(samples, (0, -samples.shape[1] % STEP)), sine_window(STEP), STEP)
    return (power(spectra) @ mel_triangles(STEP, BANDS, LOW, HIGH).float()).permute(2, 0, 1).bfloat16()


@dataclass(frozen=True)
class Crosstalk:
    """Of a whole recording."""

    powers: Tensor  # (bands, channels, frames)
    isolation: float = ISOLATED

    @cached_property
    def live(self) -> list[int]:
        """The channels that hold more than steady noise."""
        return (self._floor < -ALIVE).nonzero()[:, 0].tolist()

    @cached_property
    def ranking(self) -> tuple[list[int], list[int]]:
        """The live channels on which someone leads, and the rest: copies, mixes, and idle microphones."""
        primary, rest = [*self.live], list[int]()
        busy = (self._loudness > -LOUD).float().mean(0).tolist()
        while len(primary) > 1:
            leads = self._leads(primary)[1].tolist()
            weak = [channel for channel, lead in zip(primary, leads, strict=True) if lead < self.isolation]
            if not weak:
                break
            primary.remove(worst := max(weak, key=lambda channel: (round(busy[channel], 2), channel)))
            rest.insert(0, worst)
        return primary, rest

    @property
    def is_separate(self) -> bool:
        """Whether nearly all speech is far louder on one channel than on the others, and not always on the same."""
        primary = self.ranking[0]
        return len(primary) > 1 and bool((self._leads(primary)[0] > self.isolation / 2).float().mean() >= CLEAR)

    def own_frames(self) -> Tensor:
        """(channels, frames): where a channel has sound that neither its noise nor the others' bleed explains."""
        primary, rest = self.ranking
        own = torch.zeros(self.powers.shape[1:], dtype=torch.bool)
        loudness = self._loudness.clone()
        if len(primary) > 1:
            loudness[:, primary] += self._leads(primary)[2]
        for channel in self.live:
            others = primary + rest[: rest.index(channel)] if channel in rest else [c for c in primary if c != channel]
            own[channel] = self._own(channel, others, loudness)
        return own

    def _own(self, channel: int, others: list[int], loudness: Tensor) -> Tensor:
        heard = self.powers[:, channel].float() / self._peaks[channel]
        noise = heard.kthvalue(heard.shape[1] // 10 + 1, 1, keepdim=True).values
        noise = (2 * noise).clamp_min(10 ** (-RANGE / 10) / BANDS)
        audible = (heard / noise).mean(0) > SURPLUS
        if not others:
            return audible
        sources = self.powers[:, others].float() / self._peaks[others, None]
        leads = loudness[:, channel] > loudness[:, others].amax(1) + self.isolation / 2
        own, sure, filters = audible & leads, audible & leads & (loudness[:, channel] > -LOUD), None
        for _ in range(ROUNDS):
            filters = fit_bleed(sources, heard, noise, ~bridge(own | sure, torch.zeros(len(own)), 4), filters)
            own = (heard / (bleed(sources, filters) + noise)).mean(0) > SURPLUS
        return own | (sure & (self._relative[:, channel] > -LOUD))

    @cached_property
    def _totals(self) -> Tensor:
        return self.powers.sum(0).float().clamp_min(1e-12)

    @cached_property
    def _peaks(self) -> Tensor:
        """(channels): the power of each one's loudest speech."""
        frames = self.powers.shape[2]
        return self._totals.topk(min(frames, max(BRIEFEST, round(RAREST * frames)))).values[:, -1]

    @cached_property
    def _relative(self) -> Tensor:
        """(frames, channels), in dB against the peak."""
        return 10 * (self._totals.T / self._peaks).log10()

    @cached_property
    def _floor(self) -> Tensor:
        """(channels), in dB against the peak."""
        return self._relative.kthvalue(len(self._relative) // 20 + 1, 0).values.clamp_min(-RANGE)

    @cached_property
    def _loudness(self) -> Tensor:
        """`_relative` over a syllable, without the noise."""
        excess = (10 ** (self._relative / 10) - 2 * 10 ** (self._floor / 10)).clamp_min(1e-10)
        return 10 * moving_mean(excess, 2).log10()

    def _leads(self, channels: list[int]) -> tuple[Tensor, Tensor, Tensor]:
        """By how many dB the loudest of `channels` leads: in each loud frame, and the median for each channel.

        A rare talker's peak is too low, so the channels are shifted until talkers lead alike. The shifts come last.
        """
        loudness = self._loudness[:, channels]
        loudness, shifts = loudness[loudness.amax(1) > -LOUD], torch.zeros(len(channels))
        history = []
        for _ in range(ROUNDS):
            best, leader = (loudness + shifts).topk(2)
            leads = best[:, 0] - best[:, 1]
            medians = torch.stack([leads[leader[:, 0] == own].nanmedian() for own in range(len(channels))])
            history.append(medians.nan_to_num(0))
            bounded = history[-1].clamp_max(2 * ISOLATED)
            shifts -= (bounded - bounded.min()) / 2
        return leads, history[0].maximum(history[-1]), shifts
