"""Evidence from one microphone: find the voices in each piece of a recording, join them, and compare them whole."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from gpuspk.constants import RATE
from gpuspk.device import upload
from gpuspk.io.paths import input_name
from gpuspk.models.hearing import Hearing, hear_blocks
from gpuspk.models.likeness import contested
from gpuspk.models.speech import CLEAR_SPEECH, HOP
from gpuspk.ops.decode import nearest
from gpuspk.ops.voices import frame_count
from gpuspk.pipelines.evidence import Evidence
from gpuspk.pipelines.voices import Voices

CELL = 20  # frames that go to one voice
STEP = 4  # frames per step of the evidence
PIECE = 30_000  # frames that are clustered together; the last piece may be half as long again
SILENT = -20.0  # log-odds of speech past the end of a recording


class Piece(NamedTuple):
    speech: Tensor  # (steps), log-odds
    talker: Tensor  # (cells), the likeliest of the piece's voices, or of the nearest speech
    certainty: Tensor  # (cells)
    sums: Tensor  # (voices, ...), in order of first appearance


def long_pieces(
    voices: Voices, blocks: Iterable[Tensor], progress: Callable[[float], object], batch_seconds: float = 0.0
) -> Iterator[Piece]:
    """The pieces of one recording, which comes in blocks of any size. About `batch_seconds` are made together."""
    held: list[tuple[Tensor, ...]] = []
    together = max(1, int(batch_seconds * RATE / HOP / PIECE))

    def ready() -> int:
        return (sum(len(odds) for _, odds in held) - PIECE // 2 - 1) // PIECE

    def take(count: int) -> list[Piece]:
        parts = [*map(torch.cat, zip(*held, strict=True))]
        held[:] = [tuple(part[count * PIECE :] for part in parts)]
        return _pieces(voices, *(part[: count * PIECE].unflatten(0, (count, PIECE)) for part in parts))

    for heard in hear_blocks((upload(b, voices.device) for b in blocks), voices.background.features, voices.device):
        held.append(heard)
        progress(len(heard[1]) * HOP / RATE)
        while ready() >= together:
            yield from take(together)
    if ready() > 0:
        yield from take(ready())
    yield from _pieces(voices, *(torch.cat(parts)[None] for parts in zip(*held, strict=True)))


def short_pieces(voices: Voices, recordings: Sequence[Tensor]) -> list[Piece]:
    """One piece for each of several short recordings (samples), all made together."""
    samples = upload(pad_sequence(list(recordings), batch_first=True), voices.device)
    frames, odds = Hearing(voices.background.features, voices.device, len(samples)).push(samples, last=True)
    lengths = torch.tensor([len(recording) // HOP for recording in recordings], device=odds.device)
    return _pieces(
        voices, frames, odds.where(torch.arange(odds.shape[1], device=odds.device) < lengths[:, None], SILENT)
    )


def evidence(voices: Voices, pieces: Sequence[Piece], source: Path, samples: int) -> Evidence:
    """Join a recording's pieces."""
    speech, talkers, certainty, found = zip(*pieces, strict=True)
    sums, steps = torch.cat(found), -(-(samples // HOP) // STEP)
    becomes, sums = voices.clustering.link(sums) if len(found) > 1 else (torch.arange(len(sums)).to(talkers[0]), sums)
    maps = becomes.int().split([len(own) for own in found])
    talker = torch.cat([pad(own, (0, 1))[local] for own, local in zip(maps, talkers, strict=True)])
    sums = sums if len(sums) else voices.background.silence(1)
    return Evidence(
        input_name(source),
        source,
        samples / RATE,
        STEP * HOP / RATE,
        voices.names,
        torch.cat(speech)[None, :steps, None],
        talker=talker.repeat_interleave(CELL // STEP)[:steps],
        certainty=torch.cat(certainty).repeat_interleave(CELL // STEP)[:steps],
        identity=contested(voices.identity(sums)),
        voiceprints=voices.voiceprints(sums),
        notes=voices.notes,
    )


def _pieces(voices: Voices, frames: Tensor, odds: Tensor) -> list[Piece]:
    """(recordings, frames, dims) and (recordings, frames) to a piece each."""
    spare = -odds.shape[1] % CELL if odds.shape[1] else CELL
    frames, odds = pad(frames, (0, 0, 0, spare)), pad(odds, (0, spare), value=SILENT)
    weights = (odds > CLEAR_SPEECH).float().unflatten(1, (-1, CELL))
    spoken = weights.sum(2) >= CELL / 4
    order = (~spoken).byte().argsort(stable=True)[:, : max(int(spoken.sum(1).max()), 1)]
    rows = torch.arange(len(order), device=order.device)[:, None]
    real = spoken[rows, order]
    cells = voices.background.sums(frames.unflatten(1, (-1, CELL))[rows, order], weights[rows, order] * real[..., None])
    shares, sums = voices.clustering.split(cells, pad(order.diff() != 1, (1, 0), value=True))
    certainty, talker = shares.max(2)
    place = (spoken.cumsum(1) - 1).clamp_min(0).gather(1, nearest(spoken))
    speech = odds.unflatten(1, (-1, STEP)).mean(2).where(spoken.any(1, keepdim=True), SILENT)
    return [*map(_in_order, speech, talker.gather(1, place), certainty.gather(1, place), sums)]


def _in_order(speech: Tensor, talker: Tensor, certainty: Tensor, sums: Tensor) -> Piece:
    """Number the voices by first appearance, and drop those that never lead."""
    heard = torch.tensor([*dict.fromkeys(talker.unique_consecutive().tolist())], device=talker.device)
    rank = talker.new_zeros(len(sums)).index_put_((heard,), torch.arange(len(heard), device=talker.device))
    return Piece(speech, rank[talker], certainty, sums[heard[frame_count(sums[heard]) > 0]])
