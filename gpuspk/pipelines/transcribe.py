"""Transcribe the speech that was found: strung together without its silences, in windows that end in a pause."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from gpuspk.constants import RATE
from gpuspk.device import upload
from gpuspk.io.sources import Source
from gpuspk.io.timeline import Turn
from gpuspk.io.transcripts.passages import sentences
from gpuspk.memory import shrinking, shrunk
from gpuspk.models.recognition.whisper import WINDOW, Whisper, Word
from gpuspk.models.segmentation.vad import CHUNK, CLEAR_SPEECH, HOP, SpeechDetector

MARGIN = 0.2  # seconds that are kept around speech
SHORTEST = WINDOW * 2 // 3  # samples of a window, but for the last
NEAR = 2.0  # seconds within which the VAD must hear a voice too
QUIET = RATE // 4  # samples of the lull in which a window ends
UNHEARD = 3.0  # seconds after a window's last word from which the rest is tried again: Whisper can stop early


class Window(NamedTuple):
    start: int  # in the samples of speech
    wave: Tensor


@shrinking
def transcribe(
    whisper: Whisper, source: Source, stretches: np.ndarray, batch: int, progress: Callable[[float], None] | None = None
) -> dict[str, Any]:
    """The text within `stretches`, as Whisper's JSON with word times on a player's clock. `progress` gets seconds."""
    joints = np.cumsum([0, *(stretches[:, 1] - stretches[:, 0])])
    windows = _windows(_speech(source.mono_blocks(WINDOW / RATE), stretches), joints) if len(stretches) else iter(())
    words: list[Word] = []
    again: list[Window] = []
    votes, languages = whisper.new_votes(), Counter[str]()
    while group := [*again, *islice(windows, shrunk(batch, whisper.device) - len(again))]:
        again = []
        for (start, wave), heard in zip(group, whisper([window.wave for window in group], votes), strict=True):
            words += [
                word._replace(start=word.start + start / RATE, end=word.end + start / RATE) for word in heard.words
            ]
            languages[heard.language] += len(heard.words)
            done = round(heard.words[-1].end * RATE) if heard.words else len(wave)
            if done >= RATE and len(wave) - done > UNHEARD * RATE:
                again.append(Window(start + done, wave[done:]))
            else:
                done = len(wave)
            if progress:
                progress(done / RATE)
    words = _on_the_clock(sorted(words, key=lambda word: word.start), stretches, joints)
    segments = [
        {
            "id": number,
            "start": words[own][0].start,
            "end": words[own][-1].end,
            "text": "".join(word.text for word in words[own]),
            "words": [{"word": t, "start": s, "end": e, "probability": round(p, 3)} for s, e, t, p in words[own]],
        }
        for number, own in enumerate(sentences([word.text for word in words], [word[:2] for word in words]))
    ]
    language = languages.most_common(1)[0][0] if words else None
    text = "".join(word.text for word in words)
    return {"model": whisper.name, "language": language, "text": text, "segments": segments}


def speech_stretches(source: Source, turns: Iterable[Turn], device: torch.device) -> np.ndarray:
    """(n, 2) samples between which anyone talks, with a margin.

    The VAD has to agree nearby: Whisper puts words to whatever it is given, such as a note of music taken for a voice.
    """
    from scipy.ndimage import maximum_filter1d

    detector, length, voiced = SpeechDetector(device), 0, []
    for block in source.mono_blocks(30):
        voiced += (detector.push(upload(block, device)) > CLEAR_SPEECH).tolist()
        length += len(block)
    near = maximum_filter1d(np.array([*voiced, False]), round(2 * NEAR * RATE / CHUNK))
    talks = np.zeros(length // HOP, bool)
    for turn in turns:
        talks[max(0, round((turn.start - MARGIN) * RATE / HOP)) : round((turn.end + MARGIN) * RATE / HOP)] = True
    talks &= near[np.arange(len(talks)) * HOP // CHUNK]
    return np.flatnonzero(np.diff(talks, prepend=False, append=False)).reshape(-1, 2) * HOP


def _speech(blocks: Iterable[Tensor], stretches: np.ndarray) -> Iterator[Tensor]:
    first = 0
    for block in blocks:
        within = (stretches - first).clip(0, len(block))
        yield from (block[start:end] for start, end in within[within[:, 1] > within[:, 0]].tolist())
        first += len(block)


def _windows(pieces: Iterable[Tensor], joints: np.ndarray) -> Iterator[Window]:
    """Each ends at the last of the `joints` that it can hold, or else where it is quietest."""
    start, held = 0, torch.empty(0)
    for piece in pieces:
        held = torch.cat([held, piece])
        while len(held) > WINDOW:
            cut = int(joints[np.searchsorted(joints, start + WINDOW, "right") - 1]) - start
            if cut < SHORTEST:
                power = avg_pool1d(held[None, SHORTEST:WINDOW].square(), QUIET, HOP)
                cut = SHORTEST + int(power.argmin()) * HOP + QUIET // 2
            yield Window(start, held[:cut])
            start, held = start + cut, held[cut:]
    if len(held):
        yield Window(start, held)


def _on_the_clock(words: list[Word], stretches: np.ndarray, joints: np.ndarray) -> list[Word]:
    """A word that lies across a joint goes to the side that holds its middle."""
    spans = np.array([word[:2] for word in words]).reshape(-1, 2) * RATE
    own = (np.searchsorted(joints, spans.mean(1), "right") - 1).clip(0, len(stretches) - 1)
    first, last = stretches[own, :1], stretches[own, 1:]
    spans = ((spans - joints[own, None] + first).clip(first, last) / RATE).round(3)
    return [word._replace(start=start, end=end) for word, (start, end) in zip(words, spans.tolist(), strict=True)]
