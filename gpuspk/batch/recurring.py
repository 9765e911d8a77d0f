"""Find the unknown voices that recur across meetings."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from gpuspk.models.speaker.scoring import Scoring, Voices

SURE = 3.5  # mean log-odds from which two groups of voices count as one person's
APART = 10.0  # log-odds against two voices that were told apart in one meeting
CLUSTERED = 2048  # the most voices that are all compared with each other
ROWS = 256  # voices that are scored at once


def group_voices(embeddings: Tensor, meetings: Tensor, seconds: Tensor, scoring: Scoring) -> list[list[int]]:
    """Agglomerative clustering with average linkage on calibrated log-odds, in time and memory linear in the voices.

    A mean over all pairs lets one person's voices from many rooms hold together, where no one of them resembles all
    the rest. Beyond the `CLUSTERED` that talk longest, each voice joins the group that it resembles most.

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
    top, group = max(float(pairs.max()), SURE), np.full(len(talk), -1)
    group[core] = fcluster(linkage(squareform(top - pairs, checks=False), "average"), top - SURE, "distance") - 1
    members = np.eye(group.max() + 1, dtype=np.float32)[group[core]]
    for rows in (rest[start : start + ROWS] for start in range(0, len(rest), ROWS)):
        means = odds(rows) @ members / members.sum(0)
        group[rows] = np.where(means.max(1) > SURE, means.argmax(1), -1)
    groups: dict[int, list[int]] = {}
    for voice in order[group[order] >= 0].tolist():
        groups.setdefault(group[voice], []).append(voice)
    return sorted((own for own in groups.values() if len(set(meeting[own])) > 1), key=lambda own: -talk[own].sum())
