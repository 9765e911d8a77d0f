import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.io.timeline import Turn
from gpuspk.io.transcripts.clocks import SampleClock
from gpuspk.io.transcripts.speakers import _best_paths


def timed(*segments, flat=False):
    """Whisper's JSON of some texts, in which each word takes half a second."""
    at, found = 0, []
    for text in segments:
        words = [{"word": f" {word}", "start": (at := at + 0.5) - 0.5, "end": at} for word in text.split()]
        found.append({"start": words[0]["start"], "end": at, "text": f" {text}", "words": words})
    return json.dumps({"words": [word for own in found for word in own["words"]]} if flat else {"segments": found})


def said(transcript):
    return [(cue.speaker, cue.text) for cue in transcript.cues]


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("at", [0, 0.5, 1.5, 2.5])
def test_a_single_word_does_not_flip_the_speaker_in_mid_sentence(name, at, flat):
    turns = (0, at, "Ann"), (at, at + 0.5, "Bo"), (at + 0.5, 3, "Ann")
    assert said(name(timed(text := "We met Dr. Lee on Monday.", flat=flat), ".json", *turns)) == [("Ann", text)]


def test_a_word_that_is_a_sentence_does_and_so_does_a_longer_stretch(name):
    turns = (0, 1, "Ann"), (1, 1.5, "Bo"), (1.5, 3, "Ann"), (3, 5, "Bo")
    assert said(name(timed("All here? Yes. Then we can wait for me please"), ".json", *turns)) == [
        ("Ann", "All here?"),
        ("Bo", "Yes."),
        ("Ann", "Then we can"),
        ("Bo", "wait for me please"),
    ]


def test_overlapped_words_go_to_the_voice_that_carries_on(name):
    turns = (0, 2.5, "Ann"), (1.5, 4, "Bo")
    assert said(name(timed("a b c d e f g h"), ".json", *turns)) == [("Ann", "a b c"), ("Bo", "d e f g h")]
    assert said(name(timed("a b c d e. F g h"), ".json", *turns)) == [("Ann", "a b c d e."), ("Bo", "F g h")]
    turns = (0, 4, "Ann"), (1, 2.5, "Bo")
    assert said(name(timed("A b. C d e. F g h"), ".json", *turns)) == [("Ann", "A b. C d e. F g h")]
    assert said(name(timed("A b.", "C d e.", "F g h"), ".json", *turns))[1] == ("Bo", "C d e.")  # an interjection


@given(st.integers(0, 999))
def test_the_paths_are_the_best_of_all(seed):
    draw = np.random.default_rng(seed)
    gains, costs = draw.random((6, 3)), np.append(0, draw.choice([0, 0.3, 0.6], 5))

    def worth(path):
        return gains[range(6), path].sum() - costs[1:] @ (np.diff(path) != 0)

    assert worth(_best_paths(gains, costs)) == pytest.approx(max(map(worth, product(range(3), repeat=6))))


SHIFTS = [(0, 4), (9, 3)]
ON_THE_PLAYERS = [(5, 8, "Ann"), (8.5, 12.5, "Bo"), (16.5, 19, "Ann"), (19.5, 23, "Bo")]
BY_SAMPLES = [(1, 4), (4.5, 8.5), (9.5, 12), (12.5, 16)]


@pytest.mark.parametrize(("spans", "note"), [(BY_SAMPLES, "only its samples"), (ON_THE_PLAYERS, "as a player does")])
def test_the_clock_that_fits_is_taken_and_named(name, spans, note):
    segments = [{"start": span[0], "end": span[1], "text": "words"} for span in spans]
    transcript = name(json.dumps({"segments": segments}), ".json", *ON_THE_PLAYERS, shifts=SHIFTS)
    assert [(cue.start, cue.end, cue.speaker) for cue in transcript.cues] == ON_THE_PLAYERS
    assert [own["start"] for own in json.loads(transcript.text)["segments"]] == [span[0] for span in spans]
    assert note in transcript.notes[0] and "7.0 s" in transcript.notes[0]


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 9)), min_size=1), st.integers(0, 60))
def test_the_two_clocks_undo_each_other(shifts, start):
    clock = SampleClock(sorted(shifts))
    (turn,) = clock.from_player([Turn(*clock.to_player([(start, start + 2)])[0], "Ann")])
    assert (turn.start, turn.end) == pytest.approx((start, start + 2))
