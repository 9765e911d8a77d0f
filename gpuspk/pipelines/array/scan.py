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
from gpuspk.models.array.front_end import FrontEnd
from gpuspk.models.array.noise_floor import NoiseFloor
from gpuspk.models.segmentation.vad import CHUNK, CLEAR_SPEECH, SpeechDetector
from gpuspk.ops.array.doa import SOURCES, separation
from gpuspk.ops.array.spatial import HOP, HOPS
from gpuspk.pipelines.array.blocks import array_parts, span_blocks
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
        return replace(tracks, margin=FRAME / 2, origin=(round(float(centre[0]), 4), round(float(centre[1]), 4)))

    def as_tracks(self) -> Tracks:
        """A person for each seat."""
        edges = torch.tensor(self.edges, dtype=torch.float64) * FRAME
        times = torch.stack([edges[:-1] + FRAME / 4, edges[1:] - FRAME / 4], 1).flatten()
        return self.tracks(times, self.directions.repeat_interleave(2, 0))


def find_seats(meeting: Meeting, settings: Settings) -> Seats:
    """At the array that hears the talk best."""
    device = resolve_device(settings.device)
    parts = [part for part in array_parts(meeting) if not part.rows.start]
    arrays = [FrontEnd(part.microphones(meeting).to(device)) for part in parts]
    finders, floors = [DirectionFinder(array.microphones) for array in arrays], [NoiseFloor(device) for _ in arrays]
    detector, voiced = SpeechDetector(device, len(parts)), [torch.zeros(len(parts), 1, device=device)]
    found = [[(torch.zeros(0, SOURCES, dtype=torch.long), torch.zeros(0, SOURCES))] for _ in parts]
    for blocks, spans, _ in ahead(span_blocks(meeting, parts, settings)):
        voiced.append(detector.push(upload(torch.stack([*map(typical_channel, blocks)]), device)))
        for block, array, floor, finder, own in zip(blocks, arrays, floors, finders, found, strict=True):
            array.analyse(block, spans)
            _, audible, rising = floor.push(array.energy, spans)
            directions, votes = finder(array.onsets(audible * rising))
            own.append((directions.cpu(), votes.cpu()))
    directions, votes = (torch.stack([torch.cat([pair[side] for pair in own]) for own in found]) for side in (0, 1))
    votes = votes * _has_speech(torch.cat(voiced, 1).cpu(), votes.shape[1])[..., None]
    best = int(votes[..., 0].sum(1).mul(torch.tensor([len(array.microphones) for array in arrays])).argmax())

    span = round(settings.spatial.span_seconds / FRAME)
    chunks = votes.shape[1]
    pieces = max(1, round(chunks * FRAME / PIECE_SECONDS))
    edges = [*(round(piece * chunks / pieces / span) * span for piece in range(pieces)), chunks]
    seats = [finders[best].seats(directions[best, a:b], votes[best, a:b]) for a, b in pairwise(edges)]
    microphones = parts[best].microphones(meeting)
    return Seats(parts[best].array, microphones, edges, _numbered(seats, microphones))


def _has_speech(odds: Tensor, chunks: int) -> Tensor:
    """From the speech detector's log-odds (arrays, its own chunks) to (arrays, `chunks`)."""
    index = (torch.arange(odds.shape[1]) * CHUNK // (HOP * HOPS)).expand_as(odds)
    return torch.zeros(len(odds), chunks + 1).scatter_add_(1, index, (odds > CLEAR_SPEECH).float())[:, :chunks] > 1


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
