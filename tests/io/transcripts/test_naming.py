import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.errors import UserError
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.io.transcripts.naming import name_transcript, read_labels
from tests.io.edits import edited

TIMELINE = Timeline("m", 30.0, (Turn(0.1, 2, "Mary Ann"), Turn(2.1, 5, "<b>&Bo"), Turn(8, 9, "unknown-1")))
SRT = """\
1
00:00:00,000 --> 00:00:02,400
Good morning,
<i>all</i> of you.

2
00:00:02,400 --> 00:00:05,000
2024

3
00:00:09,200 --> 00:00:09,900
Zoë?

4
00:00:20,000 --> 00:00:21,000
[music]
"""
VTT = """\
WEBVTT - Monday

NOTE checked

intro
00:00.000 --> 00:04.000 align:start
Good <00:01.000>morning.<00:02.200> R&amp;D <00:03.000>next.

00:00:08.000 --> 00:00:09.000
<v Room 2>Hello.</v>
"""
WORDS = [(" Good", 0.0, 0.9), (" morning.", 0.9, 2.0999999999999996), (" 42", 2.2, 2.2), (" Zoës.", 2.3, 3.0)]
WHISPER = {
    "text": " Good morning. 42 Zoës. Hm.",
    "segments": [
        {
            "id": 0,
            "start": 0.0,
            "end": 3.0,
            "text": " Good morning. 42 Zoës.",
            "words": [{"word": word, "start": start, "end": end} for word, start, end in WORDS],
        },
        {"id": 1, "start": 8, "end": 9, "text": " Hm."},
    ],
}


def said(transcript):
    return [(cue.speaker, cue.text) for cue in transcript.cues]


@pytest.mark.parametrize("saved", [SRT, "\ufeff" + SRT.replace("\n", "\r\n")])
def test_srt_gains_names_and_nothing_else(file, saved):
    transcript = name_transcript(file(saved, ".srt"), TIMELINE)
    named = SRT.replace("Good", "Mary Ann: Good").replace("2024", "‹b›&Bo: 2024").replace("Zoë", "unknown-1: Zoë")
    assert transcript.text == named
    assert said(transcript)[::3] == [("Mary Ann", "Good morning, all of you."), (None, "[music]")]


def test_srt_without_blank_lines(file):
    assert said(name_transcript(file(SRT.replace("\n\n", "\n"), ".srt"), TIMELINE))[1] == ("<b>&Bo", "2024")


def test_webvtt_is_named_by_word_and_naming_it_again_changes_nothing(file):
    transcript = name_transcript(file(VTT, ".vtt"), TIMELINE)
    assert "<v Mary Ann>Good <00:01.000>morning.</v><v &lt;b&gt;&amp;Bo><00:02.200> R&amp;D" in transcript.text
    assert re.sub("</?v[^>]*>", "", transcript.text) == re.sub("</?v[^>]*>", "", VTT)
    assert said(transcript) == [("Mary Ann", "Good morning."), ("<b>&Bo", "R&D next."), ("unknown-1", "Hello.")]
    assert name_transcript(file(transcript.text, ".vtt"), TIMELINE).text == transcript.text


def test_whisper_is_named_by_word_and_keeps_every_value(file):
    transcript = name_transcript(file(json.dumps(WHISPER), ".json"), TIMELINE)
    named = json.loads(transcript.text)
    assert [segment.pop("speaker") for segment in named["segments"]] == ["Mary Ann", "unknown-1"]
    assert [word.pop("speaker") for word in named["segments"][0]["words"]] == ["Mary Ann"] * 2 + ["<b>&Bo"] * 2
    assert json.dumps(named) == json.dumps(WHISPER)
    assert said(transcript) == [("Mary Ann", "Good morning."), ("<b>&Bo", "42 Zoës."), ("unknown-1", "Hm.")]


def test_whisperx_words_without_times_and_its_own_labels(file):
    words = [
        {"word": "1"},
        {"word": "Hi", "start": 1, "end": 2},
        {"word": "in", "start": 3, "end": 4},
        {"word": "2024"},
    ]
    segment = {"start": 1, "end": 4.5, "text": "1 Hi in 2024", "words": words, "speaker": "SPEAKER_00"}
    transcript = name_transcript(file(json.dumps({"segments": [segment], "word_segments": words}), ".json"), TIMELINE)
    assert [word["speaker"] for word in json.loads(transcript.text)["word_segments"]] == ["Mary Ann"] * 2 + [
        "<b>&Bo"
    ] * 2
    assert said(transcript) == [("Mary Ann", "1 Hi"), ("<b>&Bo", "in 2024")] and "SPEAKER_00" not in transcript.text


def test_an_interjection_does_not_take_the_words_of_the_one_who_talks_on(file):
    timeline = Timeline("m", 9, (Turn(0.8, 2.2, "Bo"), Turn(0, 9, "Ann")))
    assert {cue.speaker for cue in name_transcript(file(json.dumps(WHISPER), ".json"), timeline).cues} == {"Ann"}


def test_labels_from_teams_and_zoom(file):
    cues = "WEBVTT\n\nab/1-0\n0:0:1.500 --> 0:0:3.0\n{}\n\n"
    cues += "2\n00:00:04.000 --> 00:00:05.000\n{}\n\n00:06.000 --> 00:07.000\nHm\n"
    teams = cues.format("<v Smith, Zo&#235;>Note: hi\nthere</v>", "<v.loud Bo (Guest)>Yes</v>")
    zoom = cues.format("Smith, Zoë: Note: hi", "Bo (Guest): Yes")
    wanted = [Turn(1.5, 3, "Smith, Zoë"), Turn(4, 5, "Bo (Guest)"), Turn(6, 7, "unknown")]
    assert read_labels(file(teams, ".vtt")) == wanted and read_labels(file(zoom, ".vtt")) == wanted
    with pytest.raises(UserError, match="does not name its speakers"):
        read_labels(file(cues.format("Note: hi", "Yes"), ".vtt"))


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        ("1\n00:00:02,400 --> 5 s\nHi\n", ".srt", "line 2.*not a span of time"),
        (SRT.replace("00:00:", "01:00:"), ".srt", "begins at 3600 s, after m has ended"),
        ("Good morning.", ".srt", "no cues"),
        ('{"text": "Good morning."}', ".json", "needs `segments`"),
        (json.dumps(WHISPER)[:-9], ".json", "not JSON"),
    ],
)
def test_mistakes_are_named(file, text, suffix, message):
    with pytest.raises(UserError, match=rf"m\{suffix}.*{message}"):
        name_transcript(file(text, suffix), TIMELINE)


@pytest.mark.parametrize(("clean", "suffix"), [(SRT, ".srt"), (VTT, ".vtt"), (json.dumps(WHISPER), ".json")])
@given(data=st.data())
def test_any_text_gives_a_transcript_or_a_message(file, clean, suffix, data):
    path = file(data.draw(edited(clean)), suffix)
    for read in (read_labels, lambda path: name_transcript(path, TIMELINE).cues):
        try:
            assert all(abs(entry.start) + abs(entry.end) < 1e7 for entry in read(path))
        except UserError as error:
            assert path.name in str(error)
