"""The voices of a meeting in progress. The last minute of speech is clustered anew now and then, and what is older is
kept as one sum per voice, so that an early mistake mends itself and memory stays flat."""

from collections import Counter
from itertools import count

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.speaker.bands import BothBands
from gpuspk.models.speaker.embedder import GRAIN, Embedder
from gpuspk.models.speaker.scoring import Voices
from gpuspk.ops.mixture.supervectors import grouped

SEGMENT = 3 * GRAIN  # samples at which a segment ends, if no pause ends it sooner
WINDOW = 40  # segments that are clustered
REMEMBERED = 32  # voices; beyond that, the one that has said least is forgotten
NEW = -1


class OnlineClustering:
    """`voices`, their UBM statistics `sums` and their `ids` are as of the last `refresh`."""

    def __init__(self, embedder: Embedder, clustering: Clustering, ubm: BothBands) -> None:
        self._embedder, self._clustering = embedder, clustering
        self.sums = ubm.silence(0)
        self.voices = Voices.of(embedder([]), self.sums.new_zeros(0))
        self.ids: list[int] = []  # a voice keeps its id from one refresh to the next
        self._parts, self._part_sums, self._part_ids = self.voices, self.sums, self.ids  # older voices, then segments
        self._older = 0
        self._new: list[tuple[Tensor, Tensor]] = []  # the samples and statistics of segments that are not yet embedded
        self._unused = count()

    def add(self, samples: Tensor, sums: Tensor, resumed: bool) -> None:
        """Take a moment of speech, and whether a pause came before it."""
        if self._new and len(self._new[-1][0]) < (GRAIN if resumed else SEGMENT):
            earlier, summed = self._new.pop()
            samples, sums = torch.cat([earlier, samples]), summed + sums
        self._new.append((samples, sums))

    def refresh(self) -> None:
        if not (ready := [segment for segment in self._new if len(segment[0]) >= GRAIN]):
            return
        del self._new[: len(ready)]
        waves, statistics = zip(*ready, strict=True)
        new = Voices.of(self._embedder(waves), self.sums.new_tensor([len(wave) / RATE for wave in waves]))
        parts, sums = Voices.joined([self._parts, new]), torch.cat([self._part_sums, torch.stack(statistics)])
        owners = self._clustering(parts).to(sums.device)
        total = int(owners.max()) + 1
        self.voices, self.sums = parts.grouped(owners, total), grouped(sums, owners, total)
        self.ids = self._inherit(owners.tolist(), self._part_ids + [NEW] * len(ready), parts.seconds.tolist())

        cut = max(self._older, len(owners) - WINDOW)
        older = parts.at(slice(cut)).grouped(owners[:cut], total)
        kept = older.seconds.argsort(descending=True, stable=True)[
            : min(REMEMBERED, int(older.seconds.count_nonzero()))
        ]
        self._parts, self._older = Voices.joined([older.at(kept), parts.at(slice(cut, None))]), len(kept)
        self._part_sums = torch.cat([grouped(sums[:cut], owners[:cut], total)[kept], sums[cut:]])
        self._part_ids = [self.ids[voice] for voice in torch.cat([kept, owners[cut:]]).tolist()]

    def _inherit(self, owners: list[int], before: list[int], seconds: list[float]) -> list[int]:
        """Each old id goes to the voice that now holds the most of its speech."""
        held: Counter[tuple[int, int]] = Counter()
        for owner, old, size in zip(owners, before, seconds, strict=True):
            held[owner, old] += round(100 * size)
        ids = [NEW] * len(self.sums)
        for (owner, old), _ in held.most_common():
            if ids[owner] == NEW and old not in ids:
                ids[owner] = old
        return [next(self._unused) if own == NEW else own for own in ids]
