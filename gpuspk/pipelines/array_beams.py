"""Each voice's beamformed audio, for listening or transcription."""

import math
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch

from gpuspk.constants import RATE
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.paths import atomic, native
from gpuspk.io.timeline import Timeline
from gpuspk.ops.array.spatial import HOP
from gpuspk.pipelines.array.check import check_geometry
from gpuspk.pipelines.array.scan import Scan
from gpuspk.pipelines.array.spans import Spans
from gpuspk.pipelines.track.locate import locate
from gpuspk.settings import Settings


def write_beams(meeting: Meeting, timeline: Timeline, folder: Path, settings: Settings) -> list[Path]:
    """One FLAC file per speaker of `timeline`, in meeting time: the beam on their track, and silence while away."""
    import soundfile

    if timeline.tracks is None or not timeline.turns:
        return []
    speakers, people = list(timeline.talk_time()), timeline.tracks.people
    seconds = torch.zeros(len(people), len(speakers))
    for turn in (turn for turn in timeline.turns if turn.person in people):  # a correction may add one of no track
        seconds[people.index(str(turn.person)), speakers.index(turn.speaker)] += turn.end - turn.start
    mixing = (seconds > 0) & (seconds == seconds.amax(1, keepdim=True))  # a track belongs to its main voice
    speakers, mixing = [s for s, has in zip(speakers, mixing.any(0), strict=True) if has], mixing[:, mixing.any(0)]
    paths = [folder / f"{stem}.flac" for stem in beam_stems(speakers)]
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        temporaries = [stack.enter_context(atomic(path)) for path in paths]
        files = [stack.enter_context(soundfile.SoundFile(native(t), "w", RATE, 1, "PCM_24")) for t in temporaries]
        for index, span in enumerate(Spans(_as_heard(meeting, timeline, settings), timeline.tracks, settings)):
            voices = (
                mixing[span.owners.cpu()].T.float() @ span.streams[:, 0 if index else HOP : span.samples + HOP].cpu()
            )
            for file, voice in zip(files, voices.clamp_(-1, 1).numpy(), strict=True):
                file.write(voice)
        for file in files:
            file.write(torch.zeros(max(round(timeline.duration * RATE) - file.frames, 0)).numpy())
    return paths


def _as_heard(meeting: Meeting, timeline: Timeline, settings: Settings) -> Meeting:
    """With the repairs behind `timeline`, each of which left a note; and only the array that found its people."""
    assert timeline.tracks
    if timeline.notes and settings.method != "paper":
        scan, tracks = Scan(meeting, settings), None if timeline.tracks.origin else timeline.tracks
        if meeting.has_positions and not tracks:
            tracks = locate(meeting, settings)
        meeting = check_geometry(meeting, tracks, scan.excerpts, scan.voiced, settings).meeting or meeting
    if not (origin := timeline.tracks.origin):
        return meeting
    nearest = min(meeting.arrays, key=lambda array: math.dist(array.microphones.mean(0)[:2].tolist(), origin))
    return replace(meeting, arrays=(nearest,))


def beam_stems(names: list[str]) -> list[str]:
    """File names that any system takes, numbered where two would be one file."""
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^\w-]+", "_", name)[:50]
        while stem.casefold() in stems:
            stem += f"-{len(stems) + 1}"
        stems[stem.casefold()] = stem
    return list(stems.values())
