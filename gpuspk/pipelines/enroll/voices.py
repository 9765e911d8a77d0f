"""The voices of the enrolled people: made from their audio on demand, and kept in the bank."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.device import resolve_device, upload
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Speaker
from gpuspk.io.stamps import code_stamp
from gpuspk.models.segmentation.vad import HOP, speech_mask
from gpuspk.models.speaker.embedder import GRAIN, SEGMENT, Embedder
from gpuspk.models.speaker.scoring import Voices
from gpuspk.settings import Settings

MOST_SEGMENTS = 60  # of one clip that are embedded, spread evenly over it


def enrolled_voices(bank: Bank, speakers: Sequence[Speaker], embedder: Embedder, settings: Settings) -> Voices:
    """One voice for each of `speakers`, on the device."""
    device, key = resolve_device(settings.device), f"voice {embedder.key} {code_stamp()}"

    def embedded(speaker: Speaker) -> dict[str, Tensor]:
        speech = (speech_of(bank.audio(clip), device) for clip in speaker.clips)
        parts = segment_voices(embedder, [segment for own in speech for segment in speech_segments(own)])
        return {name: part.sum(0, keepdim=True) for name, part in parts._asdict().items()}

    voices = [Voices(**bank.derived(key, [speaker], partial(embedded, speaker))) for speaker in speakers]
    return Voices(*(part.to(device) for part in Voices.joined(voices or [segment_voices(embedder, [])])))


def segment_voices(embedder: Embedder, segments: Sequence[Tensor]) -> Voices:
    """A voice for each of `segments`."""
    embeddings = embedder(segments)
    return Voices.of(embeddings, embeddings.new_tensor([len(segment) / RATE for segment in segments]))


def speech_of(samples: Tensor, device: torch.device) -> Tensor:
    """What is speech of one person's recording (samples), on the device."""
    blocks = (upload(block, device) for block in samples[: len(samples) // HOP * HOP].split(60 * RATE))
    return torch.cat([block.view(-1, HOP)[speech_mask(block)].flatten() for block in blocks])


def speech_segments(speech: Tensor) -> list[Tensor]:
    segments = [part for part in speech.split(SEGMENT) if len(part) >= GRAIN]
    return segments[:: len(segments) // (MOST_SEGMENTS + 1) + 1]
