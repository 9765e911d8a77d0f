"""One speaker embedding for each of many utterances."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gpuspk.device import upload
from gpuspk.io.arguments import Sounds, sound_list
from gpuspk.io.sources import resolve_source
from gpuspk.memory import shrinking
from gpuspk.models.segmentation.vad import HOP
from gpuspk.models.speaker.embedder import SEGMENT, Embedder
from gpuspk.models.speaker.scoring import Voices
from gpuspk.pipelines.enroll.voices import segment_voices
from gpuspk.pipelines.stages import load_embedder
from gpuspk.pipelines.utterances import Progress, Stack, Utterance, stacks
from gpuspk.settings import DEFAULTS, Settings


def embed(audio: Sounds, settings: Settings = DEFAULTS) -> Any:
    """A row of unit length for each path or `(samples, rate)`, whose cosine with another is high for one speaker.

    The result is a NumPy array; or a tensor on the same device, if the first samples are a tensor.
    """
    sounds = sound_list(audio)
    names = (f"audio {number}" if isinstance(sound, tuple) else str(sound) for number, sound in enumerate(sounds))
    sources = (resolve_source(sound, settings.channels) for sound in sounds)
    rows = utterance_voices([*map(Utterance, names, sources)], chosen_embedder(settings), settings).embeddings
    first = sounds[0][0] if sounds and isinstance(sounds[0], tuple) else None
    return rows.to(first.device) if isinstance(first, Tensor) else rows.cpu().numpy()


def chosen_embedder(settings: Settings) -> Embedder:
    """That of the default method, with no segmenter to be fetched."""
    return load_embedder(replace(settings, method="default", voice=replace(settings.voice, segmenter="builtin")))


@shrinking
@torch.no_grad()
def utterance_voices(
    utterances: Sequence[Utterance], embedder: Embedder, settings: Settings, progress: Progress = lambda done: None
) -> Voices:
    """Each one's speech is cut into equal segments, whose embeddings are pooled as those of an enrolment are."""
    totals = Voices(*(part.new_zeros(len(utterances), *part.shape[1:]) for part in segment_voices(embedder, [])))
    for batch in stacks(utterances, settings, progress):
        if found := [item for stack in batch for item in _segments(stack)]:
            owners, segments = zip(*found, strict=True)
            present, groups = (
                upload(part, totals.sums.device) for part in torch.tensor(owners).unique(return_inverse=True)
            )
            for total, part in zip(
                totals, segment_voices(embedder, segments).grouped(groups, len(present)), strict=True
            ):
                total[present] += part
    return totals


def _segments(stack: Stack) -> list[tuple[int, Tensor]]:
    places = upload(stack.speech.flatten().nonzero()[:, 0], stack.waves.device)
    speech = stack.waves.view(-1, HOP)[places].flatten().split((stack.speech.sum(1) * HOP).tolist())
    return [
        (owner, segment)
        for owner, own in zip(stack.owners, speech, strict=True)
        if len(own)
        for segment in own.tensor_split(max(1, round(len(own) / SEGMENT)))
    ]
