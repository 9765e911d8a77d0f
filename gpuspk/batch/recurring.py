"""Find the unknown voices that recur across meetings."""

import numpy as np
from torch import Tensor

from gpuspk.models.speaker.scoring import Scoring, Voices

SURE = 5.0  # log-odds from which two voices count as one person's: most pairs in an archive are not
ROWS = 64  # leaders that are scored at once


def group_voices(embeddings: Tensor, meetings: Tensor, seconds: Tensor, scoring: Scoring) -> list[list[int]]:
    """Group voices around leaders, in memory that is linear in their number.

    In order of talk time, a voice that resembles no leader becomes one. Every other voice joins the leader that it
    resembles most, so a group is what enrolling its leader should find. It holds at most one voice of each meeting.

    Args:
        embeddings: (voices, dimensions).
        meetings: (voices,), the number of the meeting that each is from.
        seconds: (voices,), how long each talks there.
        scoring: of the embedder that made the embeddings.

    Returns:
        The groups of two or more, each with its leader first; the group that talks longest comes first.
    """
    meeting, talk = meetings.cpu().numpy(), seconds.cpu().numpy()
    voices = Voices.of(embeddings, seconds)
    waiting = order = np.argsort(-talk, kind="stable")
    leader, best = np.full(len(talk), -1), np.full(len(talk), SURE, np.float32)
    while len(waiting := waiting[leader[waiting] < 0]):
        block = waiting[:ROWS].tolist()
        for voice, scores in zip(block, scoring.match_odds(voices.at(block), voices).cpu().numpy(), strict=True):
            if leader[voice] >= 0:
                continue
            leader[voice], best[voice] = voice, np.inf
            near = np.flatnonzero(scores > best)
            near = near[meeting[near] != meeting[voice]]
            near = near[np.argsort(-scores[near], kind="stable")]
            near = near[np.unique(meeting[near], return_index=True)[1]]
            leader[near], best[near] = voice, scores[near]
    groups: dict[int, list[int]] = {voice: [voice] for voice in order.tolist() if leader[voice] == voice}
    for voice in order[leader[order] != order].tolist():
        groups[leader[voice]].append(voice)
    return sorted((group for group in groups.values() if len(group) > 1), key=lambda group: -talk[group].sum())
