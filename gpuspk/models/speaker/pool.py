"""The voices of tracked people, gathered from their beams as the meeting goes by."""

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.models.speaker.embedder import GRAIN, SEGMENT, Embedder
from gpuspk.models.speaker.scoring import Voices

LEAST_WEIGHT = 0.1  # of a frame that is kept
ENOUGH = 60.0  # seconds; from there on, ever fewer of a person's segments are embedded
BATCH = 32  # segments


class Pool:
    def __init__(self, embedder: Embedder, people: int) -> None:
        self._embedder = embedder
        self._voices: Voices | None = None
        self._held: dict[int, tuple[Tensor, Tensor]] = {}  # a person's samples that fill no segment yet; their weights
        self._ready: list[tuple[int, Tensor, float]] = []  # segments to embed: whose, the samples, their seconds
        self._seconds, self._skipped = [0.0] * people, [0] * people

    def add(self, streams: Tensor, weights: Tensor, owners: Tensor) -> None:
        """Take (streams, samples), how much each frame (streams, frames) tells of a voice, and whose (streams)."""
        weights = weights.cpu().repeat_interleave(streams.shape[1] // weights.shape[1], 1)
        for stream, weight, person in zip(streams, weights, owners.tolist(), strict=True):
            new = stream[kept := weight > LEAST_WEIGHT], weight[kept]
            samples, weight = map(torch.cat, zip(self._held[person], new, strict=True)) if person in self._held else new
            while len(samples) >= SEGMENT:
                self._take(person, samples[:SEGMENT], weight[:SEGMENT])
                samples, weight = samples[SEGMENT:], weight[SEGMENT:]
            self._held[person] = samples, weight
        if len(self._ready) >= BATCH:
            self._embed()

    def voices(self) -> Voices:
        """Of each person, once all has been added."""
        for person, (samples, weight) in self._held.items():
            if len(samples) >= GRAIN // 2:
                self._take(person, samples, weight)
        self._held.clear()
        return self._embed()

    def _take(self, person: int, samples: Tensor, weights: Tensor) -> None:
        self._skipped[person] += 1
        if self._skipped[person] > (self._seconds[person] // ENOUGH) ** 2:
            self._ready.append((person, samples, seconds := float(weights.sum()) / RATE))
            self._seconds[person] += seconds
            self._skipped[person] = 0

    def _embed(self) -> Voices:
        embeddings = self._embedder([samples for _, samples, _ in self._ready])
        people = embeddings.new_tensor([person for person, *_ in self._ready]).long()
        new = Voices.of(embeddings, embeddings.new_tensor([seconds for *_, seconds in self._ready]))
        new = new.grouped(people, len(self._seconds))
        self._voices, self._ready = Voices(*map(torch.add, self._voices, new)) if self._voices else new, []
        return self._voices
