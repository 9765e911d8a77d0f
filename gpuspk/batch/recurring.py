"""Find the unknown voices that recur across meetings."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from gpuspk.models.speaker.scoring import Scoring, Voices

SURE = 3.0  # mean log-odds from which two groups of voices count as one person's
APART = 10.0  # log-odds against two voices that were told apart in one meeting
NEVER_MET = 1.5  # the most log-odds for two groups that could have shared many meetings, and share none
CLUSTERED = 2048  # the most voices that are all compared with each other
ROWS = 256  # voices that are scored at once


def group_voices(embeddings: Tensor, meetings: Tensor, seconds: Tensor, scoring: Scoring) -> list[list[int]]:
    """Agglomerative clustering with average linkage on calibrated log-odds, in time and memory linear in the voices.

    A mean over all pairs lets one person's voices from many rooms hold together, where no one of them resembles all
    the rest. The groups are clustered once more, with the chance that two people would never have met. Beyond the
    `CLUSTERED` that talk longest, each voice joins the group that it resembles most.

    Args:
        embeddings: (voices, dimensions).
        meetings: (voices,), the number of the meeting that each is from.
        seconds: (voices,), how long each talks there.
        scoring: of the embedder that made the embeddings.

    Returns:
        The groups that span two meetings or more, and their voices, both with the most talkative first.
    """
    meeting, talk = meetings.cpu().numpy(), seconds.cpu().numpy()
    voices, order = Voices.of(embeddings, seconds), np.argsort(-talk, kind="stable")
    core, rest = order[:CLUSTERED], order[CLUSTERED:]
    known = voices.at(core.tolist())

    def odds(rows: np.ndarray) -> np.ndarray:
        """(rows, core)."""
        matches = scoring.match_odds(voices.at(rows.tolist()), known).cpu().numpy()
        return matches - np.float32(APART) * (meeting[rows, None] == meeting[core])

    pairs = np.concatenate([odds(core[start : start + ROWS]) for start in range(0, len(core), ROWS)])
    first = _clusters(pairs)
    attended = _members(np.unique(meeting[core], return_inverse=True)[1]).T @ first > 0  # (meetings, groups)
    counts, sizes = attended.sum(0), first.sum(0)
    chance_meetings = (counts[:, None] * counts / (meeting.max() + 1)).clip(max=NEVER_MET)
    apart = attended.T.astype(np.float32) @ attended == 0
    members = first @ _clusters(first.T @ pairs @ first / sizes / sizes[:, None] + chance_meetings * apart)
    group = np.full(len(talk), -1)
    group[core] = members.argmax(1)
    for rows in (rest[start : start + ROWS] for start in range(0, len(rest), ROWS)):
        means = odds(rows) @ members / members.sum(0)
        group[rows] = np.where(means.max(1) > SURE, means.argmax(1), -1)
    groups: dict[int, list[int]] = {}
    for voice in order[group[order] >= 0].tolist():
        groups.setdefault(group[voice], []).append(voice)
    return sorted((own for own in groups.values() if len(set(meeting[own])) > 1), key=lambda own: -talk[own].sum())


def _clusters(odds: np.ndarray) -> np.ndarray:
    """(items, clusters), 1 for a member, from the log-odds (items, items) that two are one person."""
    if len(odds) == 1:
        return np.ones((1, 1), np.float32)
    top = max(float(odds.max()), SURE)
    tree = linkage(squareform(top - odds, checks=False), "average")
    return _members(fcluster(tree, top - SURE, "distance") - 1)


def _members(labels: np.ndarray) -> np.ndarray:
    return np.eye(labels.max() + 1, dtype=np.float32)[labels]
