"""Close microphones: whether channels carry different people, and which sound on each is its own rather than bleed.

All goes by levels, so the channels need no common clock, and none of it depends on their gains.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.models.segmentation.segmenter import STEP
from gpuspk.ops.mel import mel_triangles
from gpuspk.ops.sliding import moving_mean
from gpuspk.ops.stft import frame_spectra, power, sine_window

BAND = 80.0, 4000.0  # Hz: above rumble, and within the telephone's rate
BRIEFEST, RAREST = 10, 0.005  # the frames, and the share of all, that someone must fill to set a channel's peak
LOUD, RANGE, ALIVE = 15.0, 60.0, 12.0  # dB: loud speech below the peak; the floor below it, at most and at least
ABOVE_FLOOR, ABOVE_BLEED = 6.0, 6.0  # dB that a channel's own sound needs
ISOLATED, DISTINCT = 8.0, 2.0  # dB by which talkers lead on their own channel: to show that it is, and if that is known
CLEAR = 0.7  # the share of loud speech that must lead by half as much
DECAY, TAIL = 4.0, 12  # of reverberation: dB a frame, and frames
DELAY = 12  # the most frames by which bleed comes late, as a line's echo does, or early


def frame_levels(samples: Tensor) -> Tensor:
    """The level in dB (frames, channels) of (channels, n), in the frames of a segmentation."""
    spectra = frame_spectra(pad(samples, (0, -samples.shape[1] % STEP)), sine_window(STEP), STEP)
    return 10 * (power(spectra) @ mel_triangles(STEP, 40, *BAND).sum(1).float()).clamp_min(1e-12).log10().T


@dataclass(frozen=True)
class Crosstalk:
    """Of a whole recording."""

    levels: Tensor  # (frames, channels)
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
            leader, lead = self._leads(primary)
            weak = [c for index, c in enumerate(primary) if not lead[leader == index].nanmedian() >= self.isolation]
            if not weak:
                break
            primary.remove(worst := max(weak, key=lambda channel: (round(busy[channel], 2), channel)))
            rest.insert(0, worst)
        return primary, rest

    @property
    def is_separate(self) -> bool:
        """Whether nearly all speech is far louder on one channel than on the others, and not always on the same."""
        primary = self.ranking[0]
        return len(primary) > 1 and bool((self._leads(primary)[1] > self.isolation / 2).float().mean() >= CLEAR)

    def own_frames(self) -> Tensor:
        """(frames, channels): where a channel has sound that neither its noise nor the others' bleed explains."""
        primary, rest = self.ranking
        own = self._relative > self._floor + ABOVE_FLOOR
        own[:, [c for c in range(own.shape[1]) if c not in self.live]] = False
        if not primary:
            return own
        leader = torch.tensor(primary)[self._loudness[:, primary].argmax(1)]
        for channel in self.live:
            for other in primary + rest[: rest.index(channel)] if channel in rest else set(primary) - {channel}:
                talks = (self._loudness[:, other] > -LOUD) & ((leader == other) | (other in rest))
                bleed, gain = self._bleed(other, channel, talks)
                margin = min(ABOVE_BLEED, -gain / 2) if channel in primary else ISOLATED + ABOVE_BLEED
                own[:, channel] &= self._relative[:, channel] > bleed + margin
        return own

    @cached_property
    def _relative(self) -> Tensor:
        """The levels against each channel's peak."""
        rank = min(len(self.levels), max(BRIEFEST, round(RAREST * len(self.levels))))
        return self.levels - self.levels.topk(rank, 0).values[-1]

    @cached_property
    def _floor(self) -> Tensor:
        """(channels), against the peak."""
        return self._relative.kthvalue(len(self.levels) // 20 + 1, 0).values.clamp_min(-RANGE)

    @cached_property
    def _excess(self) -> Tensor:
        """`_relative`, without the noise."""
        return 10 * (10 ** (self._relative / 10) - 2 * 10 ** (self._floor / 10)).clamp_min(1e-10).log10()

    @cached_property
    def _loudness(self) -> Tensor:
        """`_excess` over a syllable."""
        return 10 * moving_mean(10 ** (self._excess / 10), 2).log10()

    def _leads(self, channels: list[int]) -> tuple[Tensor, Tensor]:
        """For each loud frame, which of `channels` is the loudest, and by how many dB."""
        best, leader = self._loudness[:, channels].topk(2)
        loud = best[:, 0] > -LOUD
        return leader[loud, 0], (best[:, 0] - best[:, 1])[loud]

    def _bleed(self, source: int, channel: int, talks: Tensor) -> tuple[Tensor, float]:
        """The level (frames) that `source` is expected to cause on `channel`, and the gain on that path."""
        frames = len(talks)
        sound, heard = self._excess[:, source], self._excess[:, channel]
        onsets = self._relative[:, [source, channel]].maximum(self._floor[[source, channel]]).diff(dim=0).relu().T
        lag = int((pad(onsets[1], (DELAY, DELAY)).unfold(0, frames - 1, 1) @ onsets[0]).argmax()) - DELAY
        sound, talks = sound.roll(lag), talks.roll(lag)
        recent = pad(sound, (TAIL, 1), value=-100.0).unfold(0, TAIL + 2, 1)
        ringing = (recent - DECAY * (torch.arange(TAIL + 2) - TAIL).abs()).amax(1)
        gain = float((heard - ringing)[talks].nanmedian().nan_to_num(0))
        return ringing + gain, gain
