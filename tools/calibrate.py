"""Fit the weights that turn likeness into odds, and print them for `models/likeness.py` and `models/clustering.py`.

    python tools/calibrate.py SCENES...

Each folder comes from make_scenes.py. Use other seeds than those on which figures are reported. The terms of ONE_VOICE
are nearly collinear, so quite different weights fit about equally well: choose among them by the voices found.
"""

import argparse
import math
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import torch
from gpuspk.models.clustering import Clustering
from gpuspk.models.likeness import match_terms, turn_terms
from gpuspk.ops.cluster import mergers
from gpuspk.pipelines.single_voices import CELL, _pieces
from gpuspk.pipelines.voices import Voices
from sklearn.linear_model import LogisticRegression
from torch import Tensor

import gpuspk
from gpuspk.io.audio import read_audio
from gpuspk.io.labels.references import load_reference
from gpuspk.models.segmentation.vad import CLEAR_SPEECH
from gpuspk.models.speaker.frames import hear_blocks
from gpuspk.ops.decode import posteriors
from gpuspk.ops.mixture.supervectors import frame_count
from gpuspk.pipelines.score.frames import scored_name

LENGTHS = (100, 200, 400, 1000, 2500, math.inf)  # frames of each person that are compared with the enrolments
CUTS = (slice(None), slice(3000, 6000), slice(10_000, 13_000), slice(15_000, 21_000))  # frames that are clustered
Trials = Iterator[tuple[str, Tensor, Tensor]]  # the name of the weights, their terms (n, terms), the truth (n)


class Labelled:
    def __init__(self, path: Path, voices: Voices) -> None:
        self.path, self.voices = path, voices
        heard = hear_blocks([read_audio(path)], voices.background.features, voices.device)
        self.frames, self.odds = map(torch.cat, zip(*heard, strict=True))
        turns = load_reference(path.parent / "truth", path.stem).turns
        self.names = sorted({turn.speaker for turn in turns})
        self.talking = torch.zeros(len(self.names), len(self.odds), dtype=torch.bool)
        for turn in turns:
            self.talking[self.names.index(turn.speaker), round(turn.start * 100) : round(turn.end * 100)] = True
        self.alone = self.talking & (self.talking.sum(0) == 1) & (self.odds > CLEAR_SPEECH)

    def sums(self, chosen: Tensor) -> Tensor:
        """Of each person's frames in `chosen` (people, frames)."""
        return torch.stack([self.voices.background.sums(self.frames[row], row[row].float()) for row in chosen])

    def naming(self) -> Trials:
        """Each person's first second, and more, against every enrolment."""
        same = torch.tensor([[name == known for known in self.voices.names] for name in self.names])
        for length in LENGTHS:
            prints = self.voices.background.prints(self.sums(self.alone & (self.alone.cumsum(1) <= length)))
            yield "ANY_DAY", match_terms(prints, self.voices.known).flatten(0, 1), same.flatten()

    def merging(self) -> Trials:
        """The pairs of voices that the clustering meets when it is told which to merge."""
        trials, shares = [], []

        def remembered(*arguments: Tensor) -> Tensor:
            shares.append(posteriors(*arguments))
            return shares[-1]

        def told(clustering: Clustering, sums: Tensor, bonus: Tensor) -> Tensor:
            held = shares[-1][0].T @ people  # (voices, people) frames
            most, person = held.max(1)
            same, terms, pure = (
                person[:, None] == person,
                clustering.terms(sums),
                most > 0.7 * held.sum(1).clamp_min(70),
            )
            pairs = (pure & pure[:, None]).triu(1) & (len(pure) < 10)
            trials.append(("ONE_VOICE", terms[0][pairs], same[pairs]))
            return mergers((3 + terms[..., 0]).where(same, -1), frame_count(sums) > 0, 0)

        for cut in CUTS:
            spoken = (self.odds[cut] > CLEAR_SPEECH).view(-1, CELL).sum(1) >= CELL / 4
            people = self.alone[:, cut].unflatten(1, (-1, CELL)).sum(2).T[spoken].float()
            with patch.object(Clustering, "_mergers", told), patch("gpuspk.models.clustering.posteriors", remembered):
                _pieces(self.voices, self.frames[None, cut], self.odds[None, cut])
        yield from trials

    def turns(self, bank: gpuspk.Bank) -> Trials:
        """Whether each turn's speaker talks for most of it."""
        terms = []
        with patch("gpuspk.pipelines.single_default.turn_confidence", lambda *raw: terms.append(turn_terms(*raw)) or 1):
            turns = gpuspk.identify(bank, self.path).turns
        rows = dict(zip(self.names, self.talking.float(), strict=True))
        spans = ((rows.get(scored_name(t.speaker)), slice(round(t.start * 100), round(t.end * 100))) for t in turns)
        yield (
            "TURN",
            torch.tensor(terms),
            torch.tensor([row is not None and bool(row[span].mean() > 0.5) for row, span in spans]),
        )


def trials(root: Path, folder: Path) -> Trials:
    for kind in ("same-day", "other-day", "nobody"):
        bank = gpuspk.Bank(folder / kind, create=True)
        gpuspk.enroll(bank, [*root.glob(f"enrol-{kind}")])
        voices = Voices(bank, bank.speakers, gpuspk.Settings(device="cpu"))
        for path in (path for path in sorted(root.glob("*.wav")) if path.stem != "noise"):
            recording = Labelled(path, voices)
            yield from recording.merging()
            yield from recording.naming() if bank.speakers else ()
            yield from recording.turns(bank) if kind == "same-day" else ()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", type=Path, nargs="+")
    found = defaultdict(list)
    for root in parser.parse_args().scenes:
        with tempfile.TemporaryDirectory() as folder:
            for name, *trial in trials(root, Path(folder)):
                found[name].append(trial)
    for name, rows in found.items():
        terms, truth = map(torch.cat, zip(*rows, strict=True))
        weights = LogisticRegression(C=100, fit_intercept=False, max_iter=2000).fit(terms, truth).coef_[0]
        if name == "ANY_DAY":  # a likelihood ratio, so without the share of true pairs among the trials
            weights[-1] -= truth.float().mean().logit().item()
        print(f"{name} = {tuple(weights.round(1).tolist())}  # {len(truth):,} trials")


if __name__ == "__main__":
    main()
