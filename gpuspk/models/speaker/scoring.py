"""From the cosine of two embeddings to the odds that they are one person's."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from gpuspk.models.calibration import EmbedderCalibration, backend_file, load_calibration, weighted
from gpuspk.ops.pairs import paired_products
from gpuspk.ops.tiles import product

NEAREST = 30  # voices of the cohort by which a score is normalised
STORED = 1024  # the most numbers in a voiceprint that is written to a file
FEW = 8  # a voice is never expected to be one given person more than one time in this many


class Voices(NamedTuple):
    """Pooled embeddings. Those of two stretches of one voice add up."""

    sums: Tensor  # (voices, size): Σ seconds · embedding
    seconds: Tensor  # (voices)

    @classmethod
    def of(cls, embeddings: Tensor, seconds: Tensor) -> Self:
        """A voice for each of the embeddings (segments, size), which come from so many seconds (segments)."""
        return cls(embeddings * seconds[:, None], seconds)

    @classmethod
    def joined(cls, parts: "list[Voices]") -> Self:
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    @property
    def embeddings(self) -> Tensor:
        return normalize(self.sums)

    @property
    def voiceprints(self) -> Tensor:
        """The embeddings as they are stored: a long one is folded to `STORED`, which keeps cosines to about 0.03."""
        size = self.sums.shape[1]
        folds = pad(self.sums, (0, -size % STORED)).unflatten(1, (-1, STORED)).sum(1) if size > STORED else self.sums
        return normalize(folds)

    def grouped(self, groups: Tensor, count: int) -> "Voices":
        """Add up by `groups` (voices), leaving out any that are -1, in the same order on every run."""
        members = one_hot(groups + 1, count + 1)[:, 1:].T.to(self.sums)
        return Voices(product(members, self.sums), (members * self.seconds).sum(1))

    def at(self, index: Tensor | slice | list[int]) -> "Voices":
        return Voices(self.sums[index], self.seconds[index])


def reliability(seconds: Tensor, settled: float) -> Tensor:
    """The cosine that an embedding of so much speech is expected to have with that of endless such speech."""
    return (seconds / (seconds + settled)).sqrt()


@dataclass(frozen=True)
class Scoring:
    """The back end of one embedder."""

    calibration: EmbedderCalibration
    cohort: Tensor | None = None  # (voices, size): embeddings of other people, for score normalisation
    joints: tuple[int, ...] = ()  # where an embedding is made of parts, the places at which they meet

    @classmethod
    def load(cls, name: str, device: torch.device | str) -> Self:
        """What is shipped for the embedder `name`."""
        cohort = load_file(path).get("cohort") if (path := backend_file(name)).exists() else None
        return cls(load_calibration(EmbedderCalibration, name), cohort if cohort is None else cohort.to(device).float())

    def match_terms(self, heard: Voices, known: Voices, pairs: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """(heard, known, 4): the cosine, how well the two match the cohort, the product of their reliabilities, and 1.

        With the second, this is adaptive s-norm (Matějka and others, Interspeech 2017) without its division. The third
        is a quality measure (Mandasari and others, 2013). With `pairs` of places in each side, it is (pairs, 4).
        """
        first, second = self._balanced(heard), self._balanced(known)
        cosines = paired_products(first, second, *pairs) if pairs else product(first, second.T)
        rows, columns = pairs or ((slice(None), None), slice(None))
        common = (self._commonness(first)[rows] + self._commonness(second)[columns]) / 2
        least, settled = self.calibration.least, self.calibration.settled  # nothing shorter was calibrated on
        sure = [reliability(side.seconds.clamp_min(least), settled) for side in (heard, known)]
        return torch.stack([cosines, common, sure[0][rows] * sure[1][columns], torch.ones_like(common)], -1)

    def match_odds(self, heard: Voices, known: Voices, pairs: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """(heard, known): the log-likelihood ratio of one person to two, whatever the day, room and microphone."""
        return weighted(self.match_terms(heard, known, pairs), self.calibration.match)

    def identity(self, heard: Voices, known: Voices) -> Tensor:
        """(heard, known): log-odds that a voice is this enrolled person rather than a stranger."""
        return self.match_odds(heard, known) - math.log(max(len(known.seconds), FEW))

    def _balanced(self, voices: Voices) -> Tensor:
        """Embeddings whose product is the mean cosine of their parts. A part that is missing vouches for nobody."""
        parts = voices.sums.tensor_split(self.joints, 1)
        return torch.cat([normalize(part) for part in parts], 1) / len(parts) ** 0.5

    def _commonness(self, embeddings: Tensor) -> Tensor:
        if self.cohort is None:
            return embeddings.new_zeros(len(embeddings))
        return product(embeddings, self.cohort.T).topk(NEAREST).values.mean(1)
