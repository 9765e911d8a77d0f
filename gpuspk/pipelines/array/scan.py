"""A first pass through a meeting that gives no positions, to find where its talk comes from."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from gpuspk.constants import FRAME
from gpuspk.device import ahead, resolve_device, upload
from gpuspk.io.meeting.load import Meeting, typical_channel
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.models.array.directions import DirectionFinder
from gpuspk.models.array.excerpt import Excerpt
from gpuspk.models.array.front_end import FrontEnd
from gpuspk.models.array.noise_floor import NoiseFloor
from gpuspk.models.growing import Growing
from gpuspk.models.segmentation.vad import SpeechDetector
from gpuspk.ops.array.doa import SOURCES, separation
from gpuspk.pipelines.array.blocks import array_parts, span_blocks
from gpuspk.pipelines.array.talk import voiced_chunks
from gpuspk.settings import Settings

PIECE_SECONDS = 300.0  # about so long are the same seats listened to


@dataclass(frozen=True)
class Seats:
    """The directions of talk at one array, piece by piece. A seat keeps its number from one piece to the next."""

    array: int  # which of the meeting's
    microphones: Tensor
    edges: list[int]  # the chunk at which each piece begins, and at which the last ends
    directions: Tensor  # (pieces, seats, 3) unit vectors; NaN where a piece has fewer

    def tracks(self, times: Tensor, directions: Tensor) -> Tracks:
        """People in `directions` (times, people, 3), put a metre from the array as seen from above."""
        centre = self.microphones.mean(0)
        places = centre + directions / directions[..., :2].norm(dim=2, keepdim=True).clamp_min(1e-3)
        tracks = Tracks.from_grid(times, [*map(str, range(directions.shape[1]))], places)
        x, y, _ = (centre.double().round(decimals=4) + 0).tolist()  # no -0.0
        return replace(tracks, margin=0.6 * FRAME, origin=(x, y))

    def as_tracks(self) -> Tracks:
        """A person for each seat."""
        edges = torch.tensor(self.edges, dtype=torch.float64) * FRAME
        times = torch.stack([edges[:-1] + FRAME / 4, edges[1:] - FRAME / 4], 1).flatten()
        return self.tracks(times, self.directions.repeat_interleave(2, 0))


class Scan:
    """One pass, for the directions in each chunk at each array, and for `excerpts` to check the arrays by."""

    def __init__(self, meeting: Meeting, settings: Settings) -> None:
        device, parts = resolve_device(settings.device), [part for part in array_parts(meeting) if not part.first]
        self._meeting, self._parts, self._span = meeting, parts, round(settings.spatial.span_seconds / FRAME)
        arrays = [FrontEnd(part.microphones(meeting).to(device)) for part in parts]
        self._finders = [DirectionFinder(array.microphones) for array in arrays]
        self.excerpts = {part: Excerpt() for part in parts}
        floors, detector = [NoiseFloor(device) for _ in parts], SpeechDetector(device, len(parts))
        voiced = Growing(torch.zeros(len(parts), 0, device=device))
        found = Growing(torch.zeros(len(parts), 2, SOURCES, 0, device=device))  # directions, and their votes
        for blocks, spans, _ in ahead(span_blocks(meeting, parts, settings)):
            voiced.append(detector.push(upload(torch.stack([*map(typical_channel, blocks)]), device)))
            strongest = []
            for index, (array, excerpt) in enumerate(zip(arrays, self.excerpts.values(), strict=True)):
                array.analyse(blocks[index], spans)
                _, audible, rising = floors[index].push(array.energy, spans)
                excerpt.push(onsets := array.onsets(audible * rising), array.levels)
                strongest.append(torch.stack(self._finders[index](onsets)))
            found.append(torch.stack(strongest).mT)
        directions, votes = found.whole.mT.contiguous().cpu().unbind(1)
        self.voiced = voiced_chunks(voiced.whole, votes.shape[1])
        self._directions, self._votes = directions.long(), votes * self.voiced[:, None]

    def seats(self) -> Seats:
        """At the array that hears the talk best."""
        microphones = [part.microphones(self._meeting) for part in self._parts]
        best = int((self._votes[..., 0].sum(1) * torch.tensor([*map(len, microphones)])).argmax())
        directions, votes, chunks = self._directions[best], self._votes[best], len(self.voiced)
        pieces = max(1, round(chunks * FRAME / PIECE_SECONDS))
        edges = [*(round(piece * chunks / pieces / self._span) * self._span for piece in range(pieces)), chunks]
        seats = [self._finders[best].seats(directions[a:b], votes[a:b]) for a, b in pairwise(edges)]
        return Seats(self._parts[best].array, microphones[best], edges, _numbered(seats, microphones[best]))


def _numbered(pieces: list[Tensor], microphones: Tensor) -> Tensor:
    """Give each piece's seats the numbers of the nearest before them, so that a beam goes on through a turn."""
    numbered = torch.full((len(pieces), max(map(len, pieces)), 3), math.nan)
    for index, seats in enumerate(pieces):
        apart = separation(seats, numbered[index - 1], microphones).nan_to_num(nan=10.0)
        for _ in seats:
            seat, number = divmod(int(apart.argmin()), apart.shape[1])
            numbered[index, number] = seats[seat]
            apart[seat] = apart[:, number] = math.inf
    return numbered
