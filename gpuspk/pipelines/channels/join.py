"""Put the diarizations of a recording's channels back on its clock, side by side."""

from collections.abc import Sequence

import torch
from torch.nn.functional import pad

from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.diarization.diarizer import SILENT, Diarization
from gpuspk.models.speaker.scoring import Voices
from gpuspk.ops.decode import nearest
from gpuspk.ops.sliding import moving_max
from gpuspk.pipelines.channels.streams import Separation

REACH = 3  # frames from the segmenter's speech within which a channel's own sound is speech too
DOUBT = 2.0  # log-odds: with the silence cut out, a noise lies next to speech and is taken for it more readily


def join_channels(
    found: Sequence[Diarization], separation: Separation, clustering: Clustering
) -> tuple[Diarization, tuple[str, ...]]:
    """One diarization with two positions for each channel, and the name that each of its voices was given, or "".

    A channel's name goes to the voice that talks most on it.
    """
    placed = [_on_the_clock(own, separation, channel) for channel, own in enumerate(found)]
    parts = Voices.joined([own.voices for own in placed])
    starts = pad(torch.tensor([len(own.voices.seconds) for own in placed]).cumsum(0), (1, -1)).tolist()
    talk = [own.talkers[own.speech[:, 0] > 0, 0].cpu() for own in placed]
    mains = {
        start + int(own.mode().values): name
        for start, own, name in zip(starts, talk, separation.names, strict=True)
        if len(own)
    }
    labels = clustering.around(parts, [*mains])
    names = dict.fromkeys(range(int(labels.max()) + 1), "") | {
        int(labels[v]): name for v, name in mains.items() if name
    }
    labels = labels.to(parts.seconds.device)
    talkers = torch.cat([labels[start + own.talkers].int() for start, own in zip(starts, placed, strict=True)], 1)
    speech, certainty = torch.cat([own.speech for own in placed], 1), torch.cat([own.certainty for own in placed], 1)
    return Diarization(speech, talkers, certainty, parts.grouped(labels, len(names))), tuple(names.values())


def _on_the_clock(found: Diarization, separation: Separation, channel: int) -> Diarization:
    """The levels tell exactly when a channel has sound, and the segmenter whether that is speech."""
    own, taken = (frames[channel].to(found.speech.device) for frames in (separation.own, separation.taken))
    index = (taken.cumsum(0) - 1)[nearest(taken)].clamp_min(0)
    speech = torch.stack([moving_max(found.speech[:, 0], REACH), found.speech[:, 1]], 1)[index] - DOUBT
    return Diarization(speech.where(own[:, None], SILENT), found.talkers[index], found.certainty[index], found.voices)
