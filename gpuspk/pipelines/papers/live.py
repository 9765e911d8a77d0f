"""The live paper (Friedland and Vinyals, 2008): a majority vote of 10 ms frames among speaker and noise models.

Nothing is learnt from the recording but a running mean, so the decision for a moment is final half a vote's window
later, and `online=true` changes nothing.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import RATE, UNKNOWN
from gpuspk.device import ahead, resolve_device, upload
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Clip, Speaker
from gpuspk.io.sources import Recording
from gpuspk.io.timeline import Timeline
from gpuspk.models.features import FeatureStream
from gpuspk.models.mean_subtraction import MeanSubtraction
from gpuspk.models.segmentation.vad import speech_mask
from gpuspk.ops.mfcc import log_energy, mfcc
from gpuspk.ops.mixture import log_likelihoods
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.pipelines.evidence import LivePaperEvidence
from gpuspk.pipelines.papers.models import band_notes, paper_models, pooled, shared_band
from gpuspk.pipelines.turns import to_turns
from gpuspk.settings import Settings
from gpuspk.settings.mfcc import MfccSettings

FEATURES = MfccSettings(window=0.03, cepstra=19, energy="none", deltas=0)
STEP = 0.1  # seconds from one vote to the next
FRAMES = round(STEP / FEATURES.step)
QUIETEST = 0.02  # this share of every clip counts as a pause, so that there is always some noise to learn from
SHARPNESS = 3.0  # turns the winner's lead into the log-odds of its name: a rough figure


def gather_votes(bank: Bank, source: Recording, speakers: Sequence[Speaker], settings: Settings) -> LivePaperEvidence:
    """The vote around every tenth of a second."""
    audio = source.open()
    band = shared_band(FEATURES, audio.bandwidth, bank, speakers)
    models, device = live_models(bank, speakers, band, settings), resolve_device(settings.device)
    stream, centring = FeatureStream(band), _centring(settings)
    held, tallies, length = torch.zeros(0, FEATURES.dimensions, device=device), [], 0
    for block in ahead(audio.mono_blocks(settings.sizes.block_seconds)):
        length += len(block)
        held = torch.cat([held, centring.push(stream.push(upload(block, device)))])
        whole = len(held) // FRAMES * FRAMES
        tallies.append(_tally(held[:whole], models))
        held = held[whole:]
    tallies.append(_tally(pad(held, (0, 0, 0, FRAMES - len(held))), models))
    width = round(settings.paper.vote_seconds / STEP)
    speech, leads = _vote(torch.cat(tallies), width)
    alone = ["With one speaker enrolled, the live paper cannot tell an unknown voice from theirs."] * (
        len(speakers) < 2
    )
    return LivePaperEvidence(
        name=source.name,
        source=source.file,
        duration=length / RATE,
        step=STEP,
        speakers=tuple(speaker.name for speaker in speakers),
        speech=speech[:, None],
        leads=leads,
        notes=(*audio.notes, *band_notes(band), *alone),
    )


def decide_votes(evidence: LivePaperEvidence, settings: Settings) -> Timeline:
    """Name each vote's winner, unless it is the noise or leads by less than `vote.ratio`."""
    states = trial_states(evidence, evidence.speech.new_tensor([settings.vote.ratio], dtype=torch.float64))[0]
    named = (SHARPNESS * evidence.leads.amax(1)).sigmoid()
    confidence = named.where(states <= len(evidence.speakers), 1 - named)
    turns = to_turns(states - 1, (*evidence.speakers, UNKNOWN), evidence.step, confidence, None, evidence.duration)
    return Timeline(evidence.name, evidence.duration, tuple(turns), evidence.source, notes=evidence.notes)


def trial_states(evidence: LivePaperEvidence, ratios: Tensor) -> Tensor:
    """(trials, frames) for `ratios` (trials,): 0 is silence, s is speaker s - 1, and the next state is unknown."""
    lead, winner = evidence.leads.max(-1)
    states = torch.where(lead < ratios[:, None], len(evidence.speakers), winner.short()) + 1
    return states * (evidence.speech[:, 0] > 0)


def live_models(bank: Bank, speakers: Sequence[Speaker], band: MfccSettings, settings: Settings) -> Mixtures:
    """The noise model, of the bank's noise and the pauses of enrolment, and then each speaker's, of their speech."""

    def heard(clip: Clip) -> tuple[Tensor, Tensor]:
        samples = bank.audio(clip).to(resolve_device(settings.device))
        samples = pad(samples, (0, max(0, FEATURES.size - len(samples))))
        return samples, _centring(settings).push(mfcc(samples, band))

    def speech_and_pauses(clip: Clip) -> tuple[Tensor, Tensor]:
        samples, features = heard(clip)
        energy = log_energy(samples, FEATURES)
        speech = speech_mask(samples)[: len(features)] & (energy > energy.quantile(QUIETEST))
        return features[speech], features[~speech]

    def frames() -> list[Tensor]:
        parts = [[*map(torch.cat, zip(*map(speech_and_pauses, s.clips), strict=True))] for s in speakers]
        speech, pauses = zip(*parts, strict=True)
        return [pooled([*pauses, *(heard(clip)[1] for clip in bank.noise)]), *speech]

    key = f"live paper {band} {settings.paper.mean_seconds} {[clip.id for clip in bank.noise]}"
    sized = replace(settings, gmm=replace(settings.gmm, components=settings.paper.live_components))
    return paper_models(bank, speakers, sized, key, frames)


def _centring(settings: Settings) -> MeanSubtraction:
    return MeanSubtraction(round(settings.paper.mean_seconds / FEATURES.step))


def _tally(features: Tensor, models: Mixtures) -> Tensor:
    """(steps, 2, models): each model's votes, and its summed log-likelihood over the frames that speakers won."""
    scores = log_likelihoods(features, models)
    best = scores.argmax(1, keepdim=True) * features.any(1, keepdim=True)  # digital silence is noise
    votes = torch.zeros_like(scores).scatter_(1, best, 1.0)
    return torch.stack([votes, scores * (best > 0)], 1).unflatten(0, (-1, FRAMES)).sum(1)


def _vote(tallies: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """`speech` (steps,) and `leads` (steps, speakers), from a window of `width` steps around each."""
    windows = pad(tallies, (0, 0, 0, 0, width // 2, (width - 1) // 2)).unfold(0, width, 1)
    votes, totals = windows.sum(-1).unbind(1)
    most, winner = votes[:, 1:].max(1, keepdim=True)
    means = totals[:, 1:] / votes[:, 1:].sum(1, keepdim=True).clamp_min(1)
    lead = means.gather(1, winner) - means.scatter(1, winner, -torch.inf).amax(1, keepdim=True)
    return most[:, 0] - votes[:, 0], torch.full_like(means, -torch.inf).scatter_(1, winner, lead)
