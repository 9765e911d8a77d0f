"""The last resort for an array whose description is of no use: its channels, as those of any recording."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor
from torch.nn.functional import pad

from gpuspk.io.audio import Audio
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Speaker
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.sources import AS_RECORDED, Recording
from gpuspk.models.diarization.diarizer import SILENT
from gpuspk.pipelines.evidence import MonoEvidence
from gpuspk.pipelines.mono.gather import gather_mono
from gpuspk.settings import Settings


@dataclass(frozen=True, kw_only=True)
class _Opened(Recording):
    audio: Audio

    def open(self) -> Audio:
        return self.audio


def gather_loose(bank: Bank, meeting: Meeting, speakers: Sequence[Speaker], settings: Settings) -> MonoEvidence:
    """Of the first array, in meeting time."""
    array = meeting.arrays[0]
    recording = _Opened(meeting.path, array.channels, array.samples, audio=meeting.audio[0])
    found = gather_mono(bank, recording, speakers, replace(settings, channels=AS_RECORDED))

    def shifted(frames: Tensor, value: float = 0) -> Tensor:
        return pad(frames, (0, 0, max(round(array.offset / found.step), -len(frames)), 0), value=value)

    return replace(
        found,
        name=meeting.name,
        duration=max(found.duration + array.offset, 0),
        speech=shifted(found.speech, SILENT),
        talker=shifted(found.talker),
        certainty=shifted(found.certainty),
    )
