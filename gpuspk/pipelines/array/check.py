"""Check a meeting's description against its sound: repair what has one clear repair, and say what has none."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gpuspk.constants import FRAME
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.models.array.excerpt import Excerpt
from gpuspk.models.array.geometry import People, Verdict, judge
from gpuspk.pipelines.array.blocks import Part
from gpuspk.settings import Settings

WIDEST = 1.0  # metres; microphones that lie further apart hear no common direction, and are not checked
UNEXPLAINED = 0.3  # a larger share of talk from where nobody is gets a note


@dataclass(frozen=True)
class Checked:
    meeting: Meeting | None  # the same object if all is well; None if no array is of use
    tracks: Tracks | None  # None if people must be found by ear
    notes: tuple[str, ...]


def check_geometry(
    meeting: Meeting, tracks: Tracks | None, excerpts: Mapping[Part, Excerpt], voiced: Tensor, settings: Settings
) -> Checked:
    """`voiced` (chunks) is where there is talk."""
    verdicts = {
        index: Verdict([*range(len(array.microphones))], array.microphones, explained=0)
        for index, array in enumerate(meeting.arrays)
    }
    judged = []
    for part, excerpt in excerpts.items():
        microphones = part.microphones(meeting)
        if torch.pdist(microphones).max() > WIDEST:
            if tracks is None:
                cause = f"its microphones are over {WIDEST:g} m apart, too far to find directions without `seats`"
                verdicts[part.array] = Verdict([], microphones[:0], (cause,))
        elif part.stride == 1 and (talk := excerpt.of_talk(voiced)):
            chunks, onsets, levels = talk
            reach = settings.spatial.seat_reach if meeting.seats else settings.spatial.track_reach
            people = People(tracks.at((chunks + 0.5) * FRAME)[..., :2], reach) if tracks else None
            verdicts[part.array] = judge(onsets, levels, microphones, part.channels(meeting), people)
            judged.append(verdicts[part.array].explained)

    notes = [f"Array {meeting.arrays[index].name}: {own}." for index, v in verdicts.items() for own in v.findings]
    usable = [index for index in dict.fromkeys(part.array for part in excerpts) if verdicts[index].rows]
    placed = [index for index in usable if not verdicts[index].misplaced]
    if not usable:
        return Checked(None, None, (*notes, "The channels were heard without their geometry."))
    if not placed:
        notes.append("The given positions were set aside, and people were found by the directions of their talk.")
    elif judged and max(judged) < 1 - UNEXPLAINED:
        notes.append(
            f"About {1 - max(judged):.0%} of the talk comes from where nobody is said to be, and may get no turn. "
            "Check the positions and the order of the channels, or give no positions."
        )
    if not any(verdict.findings for verdict in verdicts.values()):
        return Checked(meeting, tracks, tuple(notes))
    arrays = []
    for index, array in enumerate(meeting.arrays):
        if index in (placed or usable):
            channels = tuple((array.channels or range(len(array.microphones)))[row] for row in verdicts[index].rows)
            arrays.append(replace(array, channels=channels, microphones=verdicts[index].microphones))
        else:
            notes.append(f"Array {array.name} was left out.")
    return Checked(replace(meeting, arrays=tuple(arrays)), tracks if placed else None, tuple(notes))
