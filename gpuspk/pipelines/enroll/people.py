"""Enrol people: check what was heard of each, keep it in the bank, and embed their voices."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.device import ahead, resolve_device
from gpuspk.errors import UserError
from gpuspk.io.arguments import Pair, Sounds, as_sound, sound_list
from gpuspk.io.audio import read_audio
from gpuspk.io.bank import Bank
from gpuspk.io.bank.given import GivenBank, open_bank
from gpuspk.io.bank.photos import small_photo
from gpuspk.io.names import clean_name, name_key
from gpuspk.io.timeline import Timeline
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.speaker.embedder import Embedder
from gpuspk.models.speaker.scoring import Voices
from gpuspk.pipelines.enroll.clips import NewClip, called, labelled_clips, plain_clips, read_clip, voice_clip
from gpuspk.pipelines.enroll.voices import enrolled_voices, segment_voices, speech_of, speech_segments
from gpuspk.pipelines.stages import load_embedder
from gpuspk.settings import DEFAULTS, Settings

LEAST_SECONDS = 0.8  # of speech; less is refused
GOOD_SECONDS = 15.0
CLIPPED = 0.002  # share of samples at the peak from which a recording counts as clipped
ALREADY_THERE = 4.0  # log-likelihood ratio from which two enrolments are reported as one voice
SECOND_VOICE = 0.2  # share of someone's labelled speech from which another voice in it is reported


@dataclass(frozen=True)
class Enrolled:
    """What was heard of one person."""

    name: str
    speech_seconds: float  # in the audio just added
    warnings: tuple[str, ...]
    added: bool = True  # false for someone in a labelled recording who says too little alone


def enroll(
    bank: GivenBank,
    paths: Sounds | Mapping[str, Sounds],
    name: str | None = None,
    photo: str | PathLike | None = None,
    noise: str | PathLike | Pair | None = None,
    labels: str | PathLike | None = None,
    voice: str | None = None,
    settings: Settings = DEFAULTS,
) -> list[Enrolled]:
    """Enrol from recordings or folders of them. If anything is refused, the bank stays as it was.

    Args:
        bank: or its path, where one is made if there is none.
        paths: also `(samples, rate)`, or a dict that gives each person's audio under their name.
        name: of the one person in all the recordings; else each file or subfolder is a person, named after it.
        noise: a recording of the room with nobody talking, which `method=paper` uses.
        labels: an RTTM or WebVTT file, or a folder of them, that says who talks when in the recordings.
        voice: the only label to enrol, such as `unknown-1`.
    """
    if voice and not labels:
        raise UserError("--voice picks a label from a recording's labels. Give these with --rttm.")
    bank = open_bank(bank, create=True)
    if not isinstance(paths, Mapping):
        files = sound_list(paths)
        given = labelled_clips(bank, files, Path(labels), voice, name) if labels else plain_clips(files, name)
    elif labels or name is not None:
        raise UserError("The dict gives the names. Leave out `name` and `labels`.")
    else:
        given = [clip for person, own in paths.items() for clip in plain_clips(sound_list(own), person)]
    if photo and name and not given:
        bank.add(name, [], Path(photo))
    elif photo and len({clip.name for clip in given}) != 1:
        raise UserError("--photo is of one person. Give --name, or put each photo beside that person's audio.")
    if photo:
        given = [clip._replace(photo=small_photo(Path(photo))) for clip in given]
    room = None if noise is None else read_clip(as_sound(noise))
    enrolled = _enroll(bank, given, settings, labelled=bool(labels))
    if room is not None:
        bank.add_noise(room, str(called(as_sound(noise))))
    return enrolled


def enroll_samples(
    bank: GivenBank,
    name: str,
    samples: Any,
    origin: str = "audio",
    photo: Path | bytes | None = None,
    settings: Settings = DEFAULTS,
) -> Enrolled:
    """Enrol one person from samples at 16 kHz, or from `(samples, rate)`. `origin` says where they came from."""
    sound = as_sound((samples, RATE) if hasattr(samples, "ndim") else samples)
    clip = NewClip(name, origin, lambda: read_audio(sound), photo)
    return _enroll(open_bank(bank, create=True), [clip], settings)[0]


def enroll_voice(bank: Bank, timeline: Timeline, voice: str, name: str, settings: Settings = DEFAULTS) -> Enrolled:
    """Enrol one voice of a result under `name`, from its recording."""
    return _enroll(bank, [voice_clip(timeline, voice, name)], settings)[0]


def _enroll(bank: Bank, given: Sequence[NewClip], settings: Settings, labelled: bool = False) -> list[Enrolled]:
    people, embedder = _by_person(bank, given), load_embedder(settings)
    checked: dict[str, tuple[float, list[str]]] = {}
    taken: set[str] = set()

    def sound() -> Iterator[tuple[str, list[tuple[Tensor, str]], Path | bytes | None]]:
        """Those with enough speech. The next person's audio is decoded meanwhile."""
        read = ((name, [(clip.read(), clip.origin) for clip in own]) for name, own in people.items())
        for name, clips in ahead(read):
            checked[name] = _check(clips, resolve_device(settings.device), embedder if labelled else None)
            if checked[name][0] >= LEAST_SECONDS:
                taken.add(name)
                yield name, clips, next((clip.photo for clip in people[name] if clip.photo), None)
            elif not labelled or (not taken and len(checked) == len(people)):
                raise UserError(
                    f"{clips[0][1]}: heard {checked[name][0]:.1f} s of {name}'s speech, too little to enrol. "
                    f"Give at least 2 s of them talking alone, and better {GOOD_SECONDS:.0f} s or more."
                )

    bank.add_many(sound())
    names, voices = (
        [speaker.name for speaker in bank.speakers],
        enrolled_voices(bank, bank.speakers, embedder, settings),
    )
    results = []
    for name, (seconds, warnings) in checked.items():
        more = _doubts(name, names, voices, embedder) if name in taken else ["was left out: they hardly talk alone."]
        results.append(Enrolled(name, seconds, tuple(f"{name} {text}" for text in warnings + more), name in taken))
    return results


def _by_person(bank: Bank, given: Iterable[NewClip]) -> dict[str, list[NewClip]]:
    people: dict[str, list[NewClip]] = {}
    for clip in given:
        people.setdefault(bank.check_name(clip.name), []).append(clip)
        if isinstance(clip.photo, Path):
            small_photo(clip.photo)
    first: dict[str, str] = {}
    for name in people:
        if (other := first.setdefault(name_key(clean_name(name)), name)) != name:
            raise UserError(f"{name!r} and {other!r} would collide. Make them differ by more than case or `_`.")
    return people


def _check(
    clips: Sequence[tuple[Tensor, str]], device: torch.device, embedder: Embedder | None
) -> tuple[float, list[str]]:
    """The seconds of speech in one person's recordings, and what is amiss. An embedder listens for a second voice."""
    seconds, warnings = 0.0, []
    for samples, origin in clips:
        if not len(samples):
            raise UserError(f"{origin} holds no audio. Record it again, or leave it out.")
        seconds += len(speech := speech_of(samples, device)) / RATE
        if (peak := samples.abs().max()) > 0 and (samples.abs() > 0.99 * peak).sum() > CLIPPED * len(samples):
            warnings.append(f"is clipped in {origin}. A recording at a lower gain would serve better.")
        if embedder:
            parts = segment_voices(embedder, speech_segments(speech))
            sizes = Clustering(embedder.scoring.calibration)(parts).bincount(parts.seconds.cpu())
            if (sizes > SECOND_VOICE * sizes.sum()).logical_and(sizes > 5).sum() > 1:
                warnings.append(
                    f"seems to be several voices in {origin}, such as a room on one connection. "
                    "If so, undo it with `gpuspk speakers --remove-clip`."
                )
    return seconds, warnings


def _doubts(name: str, names: Sequence[str], voices: Voices, embedder: Embedder) -> list[str]:
    """What is amiss with a person's voice, now that it is among the bank's `voices`."""
    own, doubts = voices.at([names.index(name)]), []
    if (seconds := round(float(own.seconds))) < GOOD_SECONDS:
        doubts.append(f"has only {seconds} s of speech, and may be missed. {GOOD_SECONDS:.0f} s or more is good.")
    for other in (embedder.scoring.match_odds(own, voices)[0] > ALREADY_THERE).nonzero()[:, 0].tolist():
        if names[other] != name:
            doubts.append(f"sounds like {names[other]}. If they are one person, use `gpuspk speakers --merge`.")
    return doubts
