"""The four methods, and the choice among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Speaker
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.sources import Source
from gpuspk.io.timeline import Timeline
from gpuspk.pipelines.array.decide import decide_array
from gpuspk.pipelines.array.gather import gather_array
from gpuspk.pipelines.evidence import ArrayEvidence, ArrayPaperEvidence, Evidence, LivePaperEvidence, MonoEvidence
from gpuspk.pipelines.mono.decide import decide_mono
from gpuspk.pipelines.mono.gather import gather_mono
from gpuspk.pipelines.papers.array import gather_scores
from gpuspk.pipelines.papers.live import decide_votes, gather_votes
from gpuspk.pipelines.papers.rank_fusion import decide_ranks
from gpuspk.settings import Settings


@dataclass(frozen=True)
class Method[Kind: Evidence]:
    """A costly half, a cheap half, and the kind of evidence that passes between them."""

    evidence: type[Kind]
    gather: Callable[[Bank, Any, Sequence[Speaker], Settings], Evidence]  # of another kind, if it had to fall back
    decide: Callable[[Kind, Settings], Timeline]
    deciding: tuple[str, ...]  # the settings that `decide` reads, or their sections


MONO = Method(MonoEvidence, gather_mono, decide_mono, ("naming.",))
ARRAY = Method(ArrayEvidence, gather_array, decide_array, ("activity.", "naming.unknown_threshold"))
LIVE_PAPER = Method(LivePaperEvidence, gather_votes, decide_votes, ("vote.ratio",))
ARRAY_PAPER = Method(ArrayPaperEvidence, gather_scores, decide_ranks, ("vote.penalty", "vote.weights"))
METHODS: tuple[Method[Any], ...] = MONO, ARRAY, LIVE_PAPER, ARRAY_PAPER


def choose_method(source: Source, settings: Settings) -> Method[Any]:
    if isinstance(source, Meeting):
        return ARRAY_PAPER if settings.method == "paper" else ARRAY
    return LIVE_PAPER if settings.method == "paper" else MONO


def method_of(evidence: Evidence) -> Method[Any]:
    """The method that gathered it."""
    return next(method for method in METHODS if isinstance(evidence, method.evidence))
