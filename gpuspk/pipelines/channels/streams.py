"""What is diarized of a recording: the mix of its channels, or each channel's own sound."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.audio import Audio
from gpuspk.io.names import clean_name
from gpuspk.io.sources import Recording
from gpuspk.models.growing import Growing
from gpuspk.models.segmentation.crosstalk import BANDS, DISTINCT, ISOLATED, Crosstalk, band_powers
from gpuspk.models.segmentation.segmenter import STEP
from gpuspk.ops.decode import bridge
from gpuspk.ops.sliding import moving_max, moving_mean
from gpuspk.settings.channels import AUTO, MIX, SEPARATE, ChannelSettings

PAUSE, MARGIN = 6, 1  # frames: of a pause that stays in a channel's stream, and around its own sound
LEAST, AROUND = 0.2, 60  # a channel that mostly repeats others needs this share of own sound, so many frames each way


@dataclass(frozen=True)
class Separation:
    """Of channels that are heard one by one."""

    channels: tuple[int, ...]  # their numbers in the file
    names: tuple[str, ...]  # who talks on each, or ""
    own: Tensor  # (channels, frames): where each has sound of its own
    taken: Tensor  # (channels, frames): the frames that make its stream
    samples: int


class Streams:
    """One recording. It is mixed until its levels show a channel per person; then it has to be read again."""

    def __init__(self, recording: Recording, settings: ChannelSettings) -> None:
        self.recording, self.audio = recording, recording.open()
        self._channels = recording.keep or tuple(range(self.audio.channels))
        self._names = _names(recording, self.audio, settings)
        self._mode = SEPARATE if settings.mode == AUTO and recording.listed else settings.mode
        self._mode = self._mode if self.audio.channels > 1 or any(self._names) else MIX
        self._powers = Growing(torch.zeros(BANDS, self.audio.channels, 0, dtype=torch.bfloat16))
        self._blocks: Iterator[Tensor] = iter(())
        self._samples = 0
        self.separation: Separation | None = None

    def mixed(self, seconds: float) -> Iterator[Tensor]:
        """(n,) blocks. `seconds` are a whole number of frames."""
        if self._mode == MIX:
            return self.audio.mono_blocks(seconds)
        self._blocks = self._measured(self.audio.both_blocks(seconds))
        return self._blocks

    def is_separate(self) -> bool:
        """By the settings, or else by what `mixed` has given so far."""
        if self._mode == MIX or not self._powers:
            return False
        crosstalk = Crosstalk(self._powers.whole)
        return self._mode == SEPARATE or crosstalk.is_separate or (any(self._names) and len(crosstalk.live) < 2)

    def separate(self, seconds: float) -> Iterator[list[Tensor]]:
        """Measure the rest, and begin again: a block of each channel at a time, with its own sound only."""
        for _ in self._blocks:
            pass
        crosstalk = Crosstalk(self._powers.whole, DISTINCT if self._mode == SEPARATE else ISOLATED)
        own = crosstalk.own_frames()
        for channel in crosstalk.ranking[1]:
            own[channel] &= moving_max(moving_mean(own[channel].float(), AROUND), AROUND) >= LEAST
        talk = bridge(own, torch.zeros(own.shape[1]), PAUSE)
        taken = torch.stack([moving_max(frames.float(), MARGIN) > 0 for frames in talk])
        self.separation = Separation(self._channels, self._names, own, taken, self._samples)
        for block, chosen in zip(self.audio.blocks(seconds), taken.split(round(seconds * RATE / STEP), 1), strict=True):
            frames = pad(block, (0, -block.shape[1] % STEP)).unflatten(1, (-1, STEP))
            yield [channel[kept].flatten() for channel, kept in zip(frames, chosen, strict=True)]

    @property
    def notes(self) -> tuple[str, ...]:
        """What was repaired, and what was found out about the channels."""
        chosen = []
        if self._mode == AUTO and self.separation:
            chosen = [f"Its {self.audio.channels} channels carry different people, and were kept separate."]
        elif self._mode == AUTO and self._powers:
            unused = ", so their names were not used (`--channels separate` insists)" * any(self._names)
            chosen = [f"Its {self.audio.channels} channels do not carry different people, and were mixed{unused}."]
        return (*self.audio.notes, *chosen)

    def _measured(self, blocks: Iterable[tuple[Tensor, Tensor]]) -> Iterator[Tensor]:
        for mix, block in blocks:
            self._powers.append(band_powers(block))
            self._samples += block.shape[1]
            yield mix


def _names(recording: Recording, audio: Audio, settings: ChannelSettings) -> tuple[str, ...]:
    """One for each channel that is kept. Those of the settings take the place of a meeting file's."""
    listed = recording.listed.names if recording.listed else ()
    names = settings.names or (tuple(listed[c] for c in recording.keep) if listed and recording.keep else listed)
    if names and len(names) != audio.channels:
        raise UserError(
            f"{recording.path} gives {audio.channels} channel{'s' * (audio.channels != 1)}, but --channel-names lists "
            f"{len(names)}. Give one for each; a name may be left empty, as in Agent,,Caller."
        )
    return tuple(name and clean_name(name) for name in names or [""] * audio.channels)
