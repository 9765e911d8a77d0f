"""Find the voices in a recording: start with too many, then resegment and merge in turn."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from gpuspk.models.background import Background
from gpuspk.models.likeness import Prints, contested, identity, name_chances, weighted
from gpuspk.ops.cluster import affinities, halved, handovers, mergers, seed_voices, voice_scores
from gpuspk.ops.decode import posteriors
from gpuspk.ops.tiles import product
from gpuspk.ops.voices import frame_count, grouped
from gpuspk.settings.voice import VoiceSettings

SEEDS = 12  # voices with which a piece of a recording starts; each is then cut in two
SHARPNESS = 55.0  # turns a cell's affinity to a voice into a log-likelihood
SWITCH, SWITCH_AFTER_PAUSE = 0.02, 0.3  # chance per cell that the talker is drawn anew
FINAL_SHARPNESS, FINAL_SWITCH = 2.0, 0.08  # once the voices are known, short turns can be trusted
LEAST = 60.0  # frames; a voice with fewer is given up
FLICKER_BONUS = 3.0  # log-odds toward merging two voices that keep trading places in mid-sentence: one's high and low
FLICKER, FLICKER_CELLS = 0.09, 40  # handovers per cell from which it grows, to the full at twice as many
AT_ONCE = 64  # voices that are linked together; more are linked half by half
ONE_VOICE = (15.7, -3.5, -7.6, -1.7, 3.9, -6.3)  # weights of `Clustering.terms`
MINOR_BONUS = 3.0  # log-odds toward merging a voice with a tiny share: most are overlaps, or the odd word of another
MINOR_SHARE, MINOR_FRAMES = 0.08, 2000.0  # the bonus falls by 1/e per share of the speech, or per so many frames


@dataclass(frozen=True)
class Clustering:
    background: Background
    known: Prints  # of the enrolled people, who help to tell voices apart
    settings: VoiceSettings

    def split(self, cells: Tensor, resumed: Tensor) -> tuple[Tensor, Tensor]:
        """Share out the speech of several recordings, each among voices of its own.

        Args:
            cells: (batch, cells, components, dims + 1) sums; a short recording ends in zeros.
            resumed: (batch, cells), true after a pause.

        Returns:
            Each cell's chance of each voice (batch, cells, voices), and the voices' sums (batch, voices, ...).
            Some voices may be empty.
        """
        frames = frame_count(cells)
        affinity = affinities(self.background.directions(cells), frames).mul_(SHARPNESS)
        switch = torch.where(resumed, SWITCH_AFTER_PAUSE, SWITCH)

        def resegment(shares: Tensor) -> Tensor:
            sizes = (shares * frames[..., None]).sum(1)
            alive = (sizes >= LEAST) | (sizes == sizes.amax(1, keepdim=True))
            kept = alive.any(0).nonzero()[:, 0]
            scores = voice_scores(affinity, frames, shares[..., kept])
            return posteriors(scores, switch, normalize(alive[:, kept].float(), p=1))

        shares = seed_voices(affinity, frames, min(SEEDS, cells.shape[1] // 8 + 1))
        shares = resegment(resegment(halved(affinity, frames, resegment(resegment(shares)))))
        busy = torch.ones_like(resumed[:, :1])  # a recording's result must not depend on the others in its batch
        while True:
            sums = product(shares.mT, cells.flatten(2)).unflatten(2, cells.shape[2:])
            if not busy.any():
                scores, alive = FINAL_SHARPNESS * voice_scores(affinity, frames, shares), frame_count(sums) > 0
                alive |= ~alive.any(1, keepdim=True)
                return posteriors(scores, switch.clamp_min(FINAL_SWITCH), normalize(alive.float(), p=1)), sums
            flicker = handovers(shares, ~resumed & (frames > 0), FLICKER_CELLS)
            becomes = self._mergers(sums, FLICKER_BONUS * (flicker / FLICKER - 1).clamp(0, 1))
            merged = resegment(shares @ one_hot(becomes, shares.shape[2]).float())
            width = max(merged.shape[2], shares.shape[2] * (not busy.all()))
            shares = _widened(merged, width).where(busy[..., None], _widened(shares, width))
            busy = busy & (becomes != torch.arange(becomes.shape[1], device=busy.device)).any(1, keepdim=True)

    def link(self, sums: Tensor) -> tuple[Tensor, Tensor]:
        """Join the voices (voices, ...) of a recording's pieces. Returns what each became, and the joined sums."""
        index = torch.arange(len(sums), device=sums.device)
        if len(sums) > AT_ONCE:
            (early, first), (late, second) = map(self.link, sums.chunk(2))
            index, sums = torch.cat([early, late + len(first)]), torch.cat([first, second])
        while len(sums) > 1:
            kept, becomes = self._mergers(sums).unique(return_inverse=True)
            if len(kept) == len(sums):
                break
            index, sums = becomes[index], grouped(sums, becomes)
        return index, sums

    def terms(self, sums: Tensor) -> Tensor:
        """What speaks for one person, (..., voices, voices, terms). Within a recording the seat counts too."""
        prints = self.background.prints(sums)
        seated, sure = self.background.seated(sums), prints.reliability
        quality, least = sure[..., None] * sure[..., None, :], sure[..., None].minimum(sure[..., None, :])
        names = name_chances(contested(identity(prints, self.known)))[..., :-1]
        agree, named = names @ names.mT, names.sum(-1, keepdim=True)
        differ = named * named.mT - agree
        return torch.stack([product(seated, seated.mT), quality, least, torch.ones_like(least), agree, differ], -1)

    def _mergers(self, sums: Tensor, bonus: Tensor | float = 0.0) -> Tensor:
        sizes = frame_count(sums)
        minor = (-sizes / (MINOR_SHARE * sizes.sum(-1, keepdim=True)).clamp(1, MINOR_FRAMES)).exp()
        bonus = bonus + MINOR_BONUS * minor[..., None].maximum(minor[..., None, :])
        odds = weighted(self.terms(sums), ONE_VOICE) + bonus
        return mergers(odds, sizes > 0, self.settings.split, self.settings.count)


def _widened(shares: Tensor, width: int) -> Tensor:
    return pad(shares, (0, width - shares.shape[-1]))
