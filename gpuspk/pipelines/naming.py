"""The naming policy: give each voice of a meeting a name, or a number."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import UNKNOWN
from gpuspk.io.names import name_key
from gpuspk.pipelines.evidence import MonoEvidence, VoiceEvidence
from gpuspk.settings.voice import NamingDecision

BEHIND, MOST_DOUBT = 4.0, 3.0  # log-odds: behind a person's best match from which a voice is doubted; the most doubt
TOLD = 30.0  # log-odds for a name that the user gave


def contested(identity: Tensor) -> Tensor:
    """`identity` (voices, speakers) of one microphone: who is clearly one of its voices is seldom another too.

    The doubt is bounded, since people do change seats.
    """
    best = pad(identity, (0, 0, 0, 1)).amax(0)
    return identity - (best - identity - BEHIND).clamp(0, MOST_DOUBT) * (best > 0)


def with_priors(evidence: MonoEvidence) -> MonoEvidence:
    """With its `identity` contested, and with the names that its channels give, whether enrolled or not."""
    speakers = {name_key(name): name for name in evidence.speakers}
    given = {voice: name for voice, name in enumerate(evidence.given_names) if name}
    for name in given.values():
        speakers.setdefault(name_key(name), name)
    identity = pad(contested(evidence.identity), (0, len(speakers) - len(evidence.speakers)), value=-TOLD)
    for voice, name in given.items():
        identity[voice] = -TOLD
        identity[voice, [*speakers].index(name_key(name))] = TOLD
    return replace(evidence, identity=identity, speakers=tuple(speakers.values()))


def voice_names(identity: Tensor, threshold: Tensor | float, together: Tensor | None = None) -> Tensor:
    """(..., voices): each voice's speaker, or -1. `threshold` may be a tensor (...) of trials.

    `together` (voices, voices) marks those that cannot be one person.
    """
    best, speaker = pad(_open_names(identity, together), (0, 1), value=-torch.inf).max(1)
    return speaker.where(best > torch.as_tensor(threshold, device=identity.device)[..., None], -1)


def name_chances(identity: Tensor, speakers: Tensor, together: Tensor | None = None) -> Tensor:
    """(voices): the chance that each is the speaker that `voice_names` gave it, or a stranger."""
    chances = pad(_open_names(identity, together), (0, 1)).softmax(1)
    return chances[torch.arange(len(speakers), device=speakers.device), speakers]


def name_voices(
    evidence: VoiceEvidence,
    voices: Tensor,
    naming: NamingDecision,
    together: Tensor | None = None,
    alike: Tensor | None = None,
) -> tuple[list[str], list[float]]:
    """The name or `unknown-N` of each of `voices`, numbered in their order, and the chance that this is right.

    Unknown voices share a number if they are never `together` and the log-odds `alike` say so; both (voices, voices).
    """
    identity = evidence.identity[voices]
    speakers = voice_names(identity, naming.unknown_threshold, together)
    labels = [evidence.speakers[speaker] if speaker >= 0 else UNKNOWN for speaker in speakers.tolist()]
    alike = torch.zeros(len(labels), len(labels)) if alike is None else alike.cpu()
    if together is not None:
        alike = alike.masked_fill(together.cpu(), -torch.inf)
    groups: list[list[int]] = []
    for voice in (speakers < 0).nonzero()[:, 0].tolist():
        fit, number = max(((float(alike[voice, group].mean()), n) for n, group in enumerate(groups)), default=(0, 0))
        if fit <= 0:
            number = len(groups)
            groups.append([])
        groups[number].append(voice)
        labels[voice] = f"{UNKNOWN}-{number + 1}"
    return labels, name_chances(identity, speakers, together).tolist()


def _open_names(identity: Tensor, together: Tensor | None) -> Tensor:
    """`identity`, without the names that a surer voice has taken in another place."""
    if together is None or not identity.numel():
        return identity
    odds, rivals = identity.cpu().clone(), together.cpu()
    waiting = torch.ones(len(odds), dtype=torch.bool)
    for _ in odds:
        best, speaker = odds.clamp_min(-1e30).masked_fill(~waiting[:, None], -torch.inf).max(1)
        voice = best.argmax()
        waiting[voice] = False
        odds[waiting & rivals[voice], speaker[voice]] = -torch.inf
    return odds.to(identity.device)
