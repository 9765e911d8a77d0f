"""Take back the audio that a bank's manifest lacks."""

import shutil

from gpuspk import limits
from gpuspk.io.bank.change import Change
from gpuspk.io.bank.folders import Unlisted
from gpuspk.io.bank.manifest import Manifest


def take_back(change: Change) -> list[Unlisted]:
    """List each unlisted clip under the person in whose folder it lies. One that is listed elsewhere goes there."""
    listed = {clip.id: clip.seconds for clip in Manifest(change.speakers, change.noise).clips}
    found = [own for own in change.unlisted() if 0 < own.clip.seconds == listed.get(own.clip.id, own.clip.seconds)]
    for own in found:
        person, home = own.file.parent.name, change.files.setdefault(own.clip.id, own.file)
        if home != own.file:  # a merge has moved it
            shutil.copyfile(own.file, change.stage(home))
            change.removed.append(own.file)
        elif own.name is None:
            change.noise += (own.clip,)
        else:  # a namesake may be someone else, and a merge is easier than its undoing
            name = f"{own.name[: limits.NAME_LENGTH - 15]} ({person})" if change.find(own.name) else own.name
            speaker = next((s for s in change.speakers if s.id == person), None) or change.new(name, person)
            change.put(speaker, clips=(*speaker.clips, own.clip))
    return found
