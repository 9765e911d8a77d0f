"""The costly half of listening, which does not depend on who is enrolled: from audio to ticks and embedded segments."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gpuspk.device import upload
from gpuspk.models.diarization.online.discriminant import MARGIN, Array, log_spectrum
from gpuspk.models.diarization.online.segments import PAUSE, Cutter
from gpuspk.models.segmentation.segmenter import over_windows
from gpuspk.models.segmentation.vad import TICK, TickDetector
from gpuspk.pipelines.online.gallery import Gallery

STRIDE = 2 * TICK  # samples that are heard at once
BATCH = {"cpu": 8, "cuda": 512}  # windows of the overlap detector


@dataclass
class Tick:
    """A tenth of a second, and the segment that it completes, if any."""

    spectrum: Array | None  # None in silence
    segment: range = range(0)
    window: Array | None = None  # the audio up to the segment's end, until `embed` has heard it
    heard: tuple[Array, Array] | None = None  # the segment's embedding, and the log-odds of overlap in its ticks


class FrontEnd:
    def __init__(self, gallery: Gallery) -> None:
        self._device, self._window = gallery.device, gallery.overlap.window
        self._detector, self._cutter = TickDetector(gallery.device), Cutter(gallery.settings.naming.speech_threshold)
        self._held = self._window + PAUSE * TICK  # samples before the next tick that are kept
        self._audio = np.zeros(self._held, np.float32)
        self._waiting = self._ticks = 0  # samples that fill no stride yet; ticks given out

    def push(self, samples: Tensor, last: bool = False) -> list[Tick]:
        """The ticks that finite float32 samples on the CPU complete."""
        audio = np.concatenate([self._audio, samples.numpy()])
        waiting, ticks = self._waiting + len(samples), []
        self._waiting = 0 if last else waiting % STRIDE
        if waiting < STRIDE and not last:
            self._audio = audio
            return []
        new = torch.from_numpy(audio[len(audio) - waiting : len(audio) - self._waiting])
        audio = np.pad(audio, (0, MARGIN)) if last else audio
        for odds in self._detector.push(upload(new, self._device), last):
            speech, segment = self._cutter.push(odds)
            around = audio[self._held - MARGIN : self._held + TICK + MARGIN]
            ticks.append(tick := Tick(log_spectrum(around) if speech else None))
            if segment:
                end = self._held + TICK * (segment.stop - self._ticks)
                tick.segment, tick.window = segment, audio[end - self._window : end]
            audio, self._ticks = audio[TICK:], self._ticks + 1
        self._audio = audio.copy()
        return ticks


def embed(gallery: Gallery, ticks: Iterable[Tick]) -> None:
    """Put the segments of these ticks, of any number of streams, through the networks together."""
    if not (due := [(tick, tick.window) for tick in ticks if tick.window is not None]):
        return
    waves = upload(torch.from_numpy(np.stack([window for _, window in due])), gallery.device)
    segments = [wave[-len(tick.segment) * TICK :] for wave, (tick, _) in zip(waves, due, strict=True)]
    embeddings, (overlaps,) = gallery.embedder(segments), over_windows(gallery.overlap, [waves], BATCH)
    for (tick, _), embedding, overlap in zip(due, embeddings.cpu().numpy(), overlaps.cpu().numpy(), strict=True):
        tick.window, tick.heard = None, (embedding, overlap[-len(tick.segment) :])
