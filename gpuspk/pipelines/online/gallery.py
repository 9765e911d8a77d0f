"""The enrolled people that streams listen for. Any number of streams share one gallery, and with it the models."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from gpuspk.device import resolve_device
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.models.pretrained import model_names
from gpuspk.models.segmentation.overlap import overlap_detector
from gpuspk.models.speaker.scoring import FEW, Voices
from gpuspk.ops.tiles import product
from gpuspk.pipelines.enroll.voices import enrolled_voices
from gpuspk.pipelines.stages import load_embedder
from gpuspk.settings import Settings

SHORTLIST = 8  # people nearest to a voice by their cosine, who are scored in full


class Gallery:
    """People go by their ids here. `ids` and `voices` are as of the last `update`."""

    def __init__(self, bank: Bank, settings: Settings, attendees: Sequence[str] | None = None) -> None:
        if settings.method != "default":
            raise UserError("Listening live needs method=default. On a file, `method=paper online=true` works.")
        self.settings, self.device = settings, resolve_device(settings.device)
        self.embedder = load_embedder(settings)
        self.overlap = overlap_detector(model_names(settings)["segmenter"], self.device)
        self.models = {"segmenter": self.overlap.name, "embedder": self.embedder.name}
        self._bank, self._attendees = bank, attendees
        self.ids: list[str] = []
        self.names: dict[str, str] = {}  # by id, of those who have been removed too
        self.voices = enrolled_voices(bank, [], self.embedder, settings)
        self._fingerprints: list[str] = []
        self.version = 0  # changes with `voices`
        self.update()

    @torch.inference_mode()
    def update(self) -> None:
        """Follow the bank as it was last read. Only those whose audio has changed are loaded."""
        speakers = self._bank.select(self._attendees)
        self.names |= {speaker.id: speaker.name for speaker in speakers}
        if (wanted := [speaker.fingerprint for speaker in speakers]) == self._fingerprints:
            return
        held = {*self._fingerprints}
        new = [speaker for speaker in speakers if speaker.fingerprint not in held]
        voices = Voices.joined([self.voices, enrolled_voices(self._bank, new, self.embedder, self.settings)])
        rows = {own: row for row, own in enumerate([*self._fingerprints, *(speaker.fingerprint for speaker in new)])}
        self.voices = voices.at([rows[own] for own in wanted])
        self._lengths = torch.linalg.vector_norm(self.voices.sums, dim=1).clamp_min(1e-12)
        self.ids, self._fingerprints = [speaker.id for speaker in speakers], wanted
        self.version += 1

    def identity(self, heard: Voices) -> tuple[Tensor, list[str]]:
        """`Scoring.identity` (heard, people) on the CPU for the people who come into question, and their ids."""
        heard, known, ids = Voices(*(part.to(self.device) for part in heard)), self.voices, self.ids
        if len(ids) > SHORTLIST * len(heard.seconds):
            near = (product(heard.sums, known.sums.T) / self._lengths).topk(SHORTLIST).indices.unique()
            known, ids = known.at(near), [ids[row] for row in near.tolist()]
        left_out = math.log(max(len(self.ids), FEW) / max(len(ids), FEW))
        return self.embedder.scoring.identity(heard, known).cpu() - left_out, ids
