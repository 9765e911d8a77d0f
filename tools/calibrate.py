"""Fit every number of `gpuspk/data/calibration/*.json`, for the pretrained or the built-in models.

    python tools/calibrate.py pretrained|builtin FOLDERS...

Each folder comes from make_meetings.py or make_scenes.py, with other seeds than those on which figures are reported.
Everyone is compared with an enrolment from another day. Each recording counts whole, and in clips of 30 s, and
the enrolments of the meetings serve as recordings of one person.
`--embedder NAME` fits another embedder, behind the segmenter of those models, whose numbers then stay as they are.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import mean

import numpy as np
import torch
from labelled import Enrolment, Labelled, clips, enrolment, evidence_of, is_right, label, recordings
from regression import choice_weights, logistic_weights
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import one_hot

from gpuspk import Settings
from gpuspk.models.calibration import EmbedderCalibration, SegmenterCalibration, Weights, save_calibration, weighted
from gpuspk.models.diarization.clustering import Clustering, Links, merge_terms
from gpuspk.models.diarization.diarizer import Diarizer
from gpuspk.models.diarization.resegmentation import overlap_terms, speech_terms, voice_terms
from gpuspk.models.diarization.segments import local_links
from gpuspk.models.speaker.scoring import Scoring, Voices, reliability
from gpuspk.pipelines.mono.decide import undoubted_turns
from gpuspk.pipelines.stages import load_diarizer
from gpuspk.settings import DEFAULTS
from gpuspk.settings.voice import VoiceSettings

PURE = 0.8  # share of a segment that one person must hold for it to be theirs
# The tuning voices are all of the cohort's kind, so they cannot show how much to trust it. This is most of s-norm's 1.
COHORT = 2 / 3
STRANGERS = 0.02  # the most that may get a name from a bank of 20
# What they cost beside the share of speech that is confused. Someone who is lost in another's voice gets a wrong name.
EXTRA_VOICE, LOST_TALKER = 0.01, 0.03
SLACK = 0.002  # of that cost, which is given up for merging more readily: real talk varies more than read speech
OUTLIERS = 0.4  # of `settled`: less speech is mostly chance, and would now and then make a voice of its own

Tuning = Sequence[tuple[Labelled, Enrolment]]


def owners(recording: Labelled) -> Tensor:
    """(segments): whose each is, or -1."""
    most, person = recording.held.max(1)
    return person.where(most > PURE * recording.held.sum(1).maximum(recording.segments.seconds), -1)


def fit_settled(whole: Sequence[Labelled]) -> float:
    """From the cosines between two segments of one person."""
    rows = []
    for recording in whole:
        own, seconds = owners(recording), recording.segments.seconds
        first, second = ((own == own[:, None]) & (own >= 0)).triu(1).nonzero().T
        cosines = (recording.embeddings @ recording.embeddings.T)[first, second]
        rows.append(torch.stack([cosines, seconds[first], seconds[second]]))
    cosines, *sides = torch.cat(rows, 1)

    def misfit(settled: float) -> float:
        return float((cosines - reliability(sides[0], settled) * reliability(sides[1], settled)).square().mean())

    return min(torch.logspace(-1, 1.7, 82).tolist(), key=misfit)


def fit_sharpness(whole: Sequence[Labelled], settled: float) -> float:
    """Log-odds per unit of cosine, from pairs of clusters of one to eight segments that each hold one person."""
    rows, same = [], []
    for recording in whole:
        own, groups = owners(recording), []
        for person in own[own >= 0].unique().tolist():
            mine = (own == person).nonzero()[:, 0]
            groups += [(person, part) for part in mine[torch.randperm(len(mine))].tensor_split([1, 3, 7, 15])[:4]]
        people, parts = zip(*[group for group in groups if len(group[1])], strict=True)
        segments = Voices.of(recording.embeddings, recording.segments.seconds)
        sums, seconds = (torch.stack([values[part].sum(0) for part in parts]) for values in segments)
        pairs, people = torch.ones(len(sums), len(sums), dtype=torch.bool).triu(1), torch.tensor(people)
        rows.append(merge_terms(sums @ sums.T, seconds, settled)[pairs])
        same.append((people == people[:, None])[pairs])
    return logistic_weights(torch.cat(rows), torch.cat(same))[0]


def clustering_cost(recording: Labelled, links: Links | None, clustering: Clustering) -> float:
    parts = Voices.of(recording.embeddings, recording.segments.seconds)
    held = one_hot(clustering(parts, links)).T.float() @ recording.held
    right = held[linear_sum_assignment(held, maximize=True)].sum() / held.sum().clamp_min(1e-9)
    people, found = {*owners(recording).tolist()} - {-1}, {*held.argmax(1).tolist()}
    return float(1 - right + EXTRA_VOICE * (len(held) - len(found)) + LOST_TALKER * len(people - found))


def descend(cost: Callable[[Weights], float], start: Weights, moves: Sequence[Weights]) -> Weights:
    """Take the best of `moves`, forward or back, for as long as one helps."""
    while True:
        points = (np.round(np.add(start, way * np.array(move)), 6) for move in moves for way in (-1, 1))
        if cost(best := min((tuple(point.tolist()) for point in points), key=cost)) >= cost(start):
            return start
        start = best


def fit_merge(kinds: Sequence[Sequence[Labelled]], calibration: EmbedderCalibration) -> EmbedderCalibration:
    """Each kind of recordings counts alike, and the first is of whole meetings.

    `merge` is fitted without local speakers, which live meetings and arrays lack, and `link` on top of it.
    """
    sharpness = fit_sharpness(kinds[0], calibration.settled)
    linked = [[(own, local_links(own.segmentation, own.segments)) for own in some] for some in kinds]
    short = float(reliability(torch.tensor(2.0), calibration.settled)) ** 2

    def at(point: Weights) -> EmbedderCalibration:
        """From the cosine needed at two reliabilities, `least`, `growth`, a vote, and a rise of the first cosine."""
        brief, endless, least, growth, vote, more = point
        slope = (endless - brief) / (1 - short)
        merge = tuple(sharpness * weight for weight in (1, -slope, slope - endless))
        least, link = max(least, OUTLIERS * calibration.settled), (vote, -sharpness * more / (1 - short))
        return replace(calibration, merge=merge, least=least, growth=min(growth, 1), link=link)

    @cache
    def cost(point: Weights) -> float:
        clustering = Clustering(at(point))
        return mean(mean(clustering_cost(*own, clustering) for own in some) for some in linked)

    steps = np.diag([0.04 * short, 0.04, 0.5, 0.5, 2.0, 0.04 * short])
    best = descend(cost, (0.5 * short, 0.6, 2.0, 0.5, 0.0, 0.0), steps[:3])
    lowest = cost(best)
    while cost(readier := tuple(np.round(best - steps[1], 6).tolist())) < lowest + SLACK:
        best = readier
    return at(descend(cost, best, [*steps[2:], *(steps[4] + times * steps[5] for times in (1, 2, 3))]))


def fit_match(tuning: Tuning, scoring: Scoring) -> Weights:
    """A likelihood ratio by logistic regression, made stricter if more than `STRANGERS` would get a name."""
    rows, same = [], []
    for own, known in tuning:
        heard = Voices.of(own.embeddings, own.segments.seconds).grouped(owners(own), len(own.names))
        kept = heard.seconds >= scoring.calibration.least
        rows.append(scoring.match_terms(heard, known.voices)[kept])
        same.append(torch.tensor([[name == other for other in known.names] for name in own.names])[kept])
    terms, truth = torch.cat(rows), torch.cat(same)
    normalised = torch.cat([terms[..., :1] - COHORT * terms[..., 1:2], terms[..., 2:]], -1)
    cosine, sure, constant = logistic_weights(normalised.flatten(0, 1), truth.flatten())
    constant -= float(truth.float().mean().logit())
    rivals = weighted(normalised, (cosine, sure, constant)).masked_fill(truth, -torch.inf).amax(1)
    constant -= max(0, float(rivals.quantile(1 - STRANGERS)) - math.log(truth.shape[1]))
    return cosine, -COHORT * cosine, sure, constant


def hedged_weights(terms: Tensor, truth: Tensor) -> Weights:
    """Halfway between a regression on all terms, and one on the first opinion alone.

    Only that one has learnt from real rooms. The others are at home in simulated meetings, which overstate their worth.
    """
    first, constant = logistic_weights(terms[:, [0, -1]], truth)
    alone = first, *[0.0] * (terms.shape[1] - 2), constant
    return tuple((one + other) / 2 for one, other in zip(logistic_weights(terms, truth), alone, strict=True))


def fit_frames(whole: Sequence[Labelled], diarizer: Diarizer) -> SegmenterCalibration:
    """The constants are set so that the default `naming.speech_threshold` falls where both answers are as likely."""
    terms, present = [], []
    for recording in whole:
        shares = diarizer.shares(recording.segmentation, recording.segments, recording.embeddings)[0]
        people = one_hot((shares.T @ recording.talking.float()).argmax(1), len(recording.names))  # of each voice
        terms.append(voice_terms(recording.segmentation, recording.spectra, shares))
        present.append(recording.talking[:, None] & people.bool())
    voice = choice_weights(terms, present)
    counts = torch.cat([recording.talking.sum(1) for recording in whole])
    speech = hedged_weights(torch.cat([speech_terms(recording.segmentation) for recording in whole]), counts > 0)
    chances = (weighted(own, voice).softmax(1) for own in terms)
    both = [overlap_terms(recording.segmentation, own) for recording, own in zip(whole, chances, strict=True)]
    overlap = hedged_weights(torch.cat(both), counts > 1)
    speech, overlap = ((*own[:-1], own[-1] + DEFAULTS.naming.speech_threshold) for own in (speech, overlap))
    return SegmenterCalibration(speech, overlap, voice, ())


def fit_turn(tuning: Tuning, diarizer: Diarizer) -> Weights:
    rows, right = [], []
    for recording, known in tuning:
        turns, terms, _ = undoubted_turns(evidence_of(recording, known, diarizer), DEFAULTS)
        rows.append(terms)
        right += [is_right(turn, recording.names, recording.talking, known.names) for turn in turns]
    return logistic_weights(torch.cat(rows), torch.tensor(right))


def calibrate(
    whole: Tuning, cut: Tuning, alone: Sequence[Labelled], diarizer: Diarizer
) -> tuple[EmbedderCalibration, SegmenterCalibration]:
    """Each fit builds on those before it, which are set in the stages of `diarizer`."""
    torch.manual_seed(0)
    long, short = ([recording for recording, _ in tuning] for tuning in (whole, cut))
    embedder, segmenter = diarizer.embedder, diarizer.segmenter
    voices = fit_merge([long, short, alone], replace(embedder.scoring.calibration, settled=fit_settled(long)))
    voices = replace(voices, match=fit_match([*whole, *cut], replace(embedder.scoring, calibration=voices)))
    embedder.scoring = replace(embedder.scoring, calibration=voices)
    diarizer = replace(diarizer, clustering=Clustering(voices))
    segmenter.calibration = fit_frames([*long, *short], diarizer)
    return voices, replace(segmenter.calibration, turn=fit_turn(whole, diarizer))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", choices=("pretrained", "builtin"))
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--embedder")
    options, whole, cut, alone = parser.parse_args(), [], [], []
    settings = Settings(models=options.models, device="cpu", voice=VoiceSettings(embedder=options.embedder))
    diarizer = load_diarizer(settings)
    for root in options.folders:
        known = enrolment([*root.glob("enrol"), *root.glob("enrol-other-day")], settings)
        alone += [label(path, None, diarizer) for path in sorted(root.glob("enrol/*"))]
        for path in recordings(root):
            whole.append((recording := label(path, root / "truth", diarizer), known))
            cut += [(clip, known) for clip in clips(recording, root / "truth", diarizer, every=3)]
    voices, frames = calibrate(whole, cut, alone, diarizer)
    save_calibration(voices, diarizer.embedder.name)
    if not options.embedder:
        save_calibration(frames, diarizer.segmenter.name)


if __name__ == "__main__":
    main()
