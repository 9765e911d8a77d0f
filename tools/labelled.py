"""Labelled recordings with their segmentation and embeddings, on which `calibrate.py` fits and tries its numbers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio
from gpuspk.io.labels.references import load_reference
from gpuspk.models.diarization.diarizer import Diarizer, segment_waves
from gpuspk.models.diarization.segments import Segments, cut_segments
from gpuspk.models.segmentation.segmenter import STEP, Segmentation

CLIP = 30 * RATE // STEP  # frames


@dataclass
class Labelled:
    path: Path
    names: list[str]
    talking: Tensor  # (frames, people)
    segmentation: Segmentation
    segments: Segments
    embeddings: Tensor

    @property
    def held(self) -> Tensor:
        """(segments, people): the seconds for which each person talks in each segment."""
        rows = [self.talking[frames].sum(0) * (STEP / RATE) for frames in self.segments.frames]
        return torch.stack(rows) if rows else torch.zeros(0, len(self.names))

    def clips(self) -> Iterator[Labelled]:
        """Each 30 s that hold a segment, as if recorded by themselves."""
        speech, overlap, features, local = self.segmentation
        firsts = torch.tensor([(int(frames[0]), int(frames[-1])) for frames in self.segments.frames]).view(-1, 2)
        for start in range(0, len(speech) - CLIP + 1, CLIP):
            span, kept = slice(start, start + CLIP), ((firsts // CLIP) == start // CLIP).all(1).nonzero()[:, 0]
            if not len(kept):
                continue
            windows = None if local is None else local[2 * start // local.shape[1] :][: 2 * CLIP // local.shape[1] - 1]
            frames = [self.segments.frames[index] - start for index in kept.tolist()]
            yield Labelled(
                self.path,
                self.names,
                self.talking[span],
                Segmentation(speech[span], overlap[span], features[span], windows),
                Segments(frames, self.segments.seconds[kept], self.segments.links[kept][:, kept]),
                self.embeddings[kept],
            )


def label(path: Path, truth: Path, diarizer: Diarizer) -> Labelled:
    wave = read_audio(path)
    wave = pad(wave, (0, -len(wave) % STEP))
    turns = load_reference(truth, path.stem).turns
    names, middles = sorted({turn.speaker for turn in turns}), torch.arange(STEP / 2, len(wave), STEP) / RATE
    talking = torch.zeros(len(middles), len(names), dtype=torch.bool)
    for turn in turns:
        talking[:, names.index(turn.speaker)] |= (middles >= turn.start) & (middles < turn.end)
    (segmentation,) = diarizer.segmenter([wave])
    segments = cut_segments(segmentation)
    return Labelled(path, names, talking, segmentation, segments, diarizer.embedder(segment_waves(wave, segments)))
