import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.io.timeline import Turn
from gpuspk.io.transcripts.naming import read_labels
from gpuspk.io.transcripts.timings import clock


def rows(transcript):
    return [(cue.start, cue.end, cue.speaker, cue.text) for cue in transcript.cues]


def srt(*cues):
    return "".join(f"{n}\n{clock(a, ',')} --> {clock(b, ',')}\n{text}\n\n" for n, (a, b, text) in enumerate(cues, 1))


@pytest.mark.parametrize(
    ("line", "span"),
    [
        ("0:0:2.90 --> 0:0:4.480", (2.09, 4.48)),
        ("0:0:3.80 --> 0:0:3.560", (3.08, 3.56)),
        ("0:0:1.5 --> 0:0:3.0", (1.005, 3)),
        ("0:10:12.90 --> 0:10:14.480", (612.09, 614.48)),
        ("00:00:02.90 --> 00:00:04.48", (2.9, 4.48)),  # hundredths
        ("00:00:02.9 --> 00:00:04.125", (2.9, 4.125)),  # trimmed
        ("0:0:2.05 --> 0:0:4.5", (2.05, 4.5)),
        ("-00:00:01.250 --> 00:00:04.480", (0, 4.48)),
        ("00:00:04.000 --> 00:00:03.980", (4, 4)),
        ("00:00:01:500 --> 00:00:04:000", (1.5, 4)),
        ("00:00:01,500 —> 00:00:04,000", (1.5, 4)),
        ("00:01-->00:04 line:0", (1, 4)),
    ],
)
def test_times_are_read_as_their_makers_mean_them_and_stay_as_written(name, line, span):
    transcript = name(f"WEBVTT\n\n{line}\n<v X>Hi</v>\n", ".vtt", (0, 999, "Ann"))
    assert rows(transcript) == [(*span, "Ann", "Hi")] and transcript.text == f"WEBVTT\n\n{line}\n<v Ann>Hi</v>\n"


@pytest.mark.parametrize(
    "text", ["10:30 -> 11:00 is lunch", "10:30 --> 11:00 is lunch", "Menu\n10:30 -> 11:00", "a --> b"]
)
def test_arrows_in_text_and_notes_are_text(name, text):
    head = (
        "WEBVTT\nX-TIMESTAMP-MAP=MPEGTS:900000,LOCAL:00:00:00.000\n\nNOTE 10:00 -> later\n\n00:01.000 --> 00:04.000\n"
    )
    transcript = name(f"{head}{text}\n\nNOTE end\n", ".vtt")
    assert transcript.text == f"{head}<v Ann>{text}</v>\n\nNOTE end\n" and not transcript.notes


def test_a_bad_cue_costs_only_itself(name):
    clean = srt((0, 1, "One"), (2, 3, "Two"), (6, 7, "Three"))
    transcript = name(broken := clean.replace("00:00:03,000", "3 s"), ".srt")
    assert transcript.text == broken.replace("One", "Ann: One").replace("Three", "Bo: Three")
    assert "m.srt: line 6" in transcript.notes[0]


@pytest.mark.parametrize(
    "saved", [lambda t: t.replace("\n", "\r\r\n"), lambda t: t.replace("\n\n", "\n \t\n"), str.strip]
)
def test_line_ends_and_stray_spaces_change_nothing(name, saved):
    clean = srt((0, 1, "One\nmore"), (2, 3, "12"), (6, 7, "Three"))
    assert rows(name(saved(clean), ".srt")) == rows(name(clean, ".srt"))


def test_youtubes_rolling_captions_say_each_word_once(name):
    cues = [
        (1, 4.9, " \ngood<00:00:02.000><c> morning</c>"),
        (4.9, 4.91, "good morning\n "),
        (5.1, 8, "good morning\nthank<00:00:06.000><c> you</c>"),
        (8, 8.01, " \n "),
    ]
    text = "WEBVTT\nKind: captions\n\n" + "".join(f"{clock(a)} --> {clock(b)} align:start\n{t}\n\n" for a, b, t in cues)
    transcript = name(text, ".vtt")
    assert rows(transcript) == [(1, 4.9, "Ann", "good morning"), (5.1, 8, "Bo", "thank you")]
    assert "start\n \n<v Ann>good<" in transcript.text and "<v Ann>good morning</v>\n<v Bo>thank" in transcript.text
    assert re.sub("</?v[^>]*>", "", transcript.text) == text


@pytest.mark.parametrize(
    "label", ["[SPEAKER_00]: ", "SPEAKER_01: ", "Speaker A: ", "(speaker 0) ", "[Jo]: ", "Bo: ", "unknown-2: "]
)
def test_ours_replaces_an_old_label(name, label):
    assert name(srt((0, 1, label + "Hi"), (6, 7, "Note: no")), ".srt").text == srt(
        (0, 1, "Ann: Hi"), (6, 7, "Bo: Note: no")
    )
    assert "<v Ann>Hi</v>" in name(f"WEBVTT\n\n00:00.000 --> 00:01.000\n{label}Hi\n", ".vtt").text


def test_a_word_that_is_really_said_again_is_no_repeat(name):
    cues = "00:01.000 --> 00:04.000\nso <00:02.000>yes\n\n00:06.000 --> 00:07.000\nso yes\n"
    assert [cue.speaker for cue in name(f"WEBVTT\n\n{cues}", ".vtt").cues] == ["Ann", "Bo"]


def test_zooms_names_are_labels_but_sounds_and_colons_are_not(name):
    zoom = srt((0, 1, "Room 2: Hi"), (2, 3, "Room 2: Note: yes"), (6, 7, "Room 2: No"))
    assert [cue.text for cue in name(zoom, ".srt").cues] == ["Hi", "Note: yes", "No"]
    texts = ["First: this", "Then: that", "[laughs] Speakers: two"]
    assert [cue.text for cue in name(srt(*((n, n + 1, t) for n, t in enumerate(texts))), ".srt").cues] == texts


def test_labels_for_enrolment_leave_a_reversed_cue_out(file):
    text = "WEBVTT\n\n0:0:2.90 --> 0:0:4.480\n<v Ann>Hi</v>\n\n0:0:7.80 --> 0:0:7.8\n<v Bo>Yes</v>\n"
    assert read_labels(file(text, ".vtt")) == [Turn(2.09, 4.48, "Ann")]


def test_a_cue_is_split_at_the_nearest_sentence_and_the_rest_renumbered(name):
    text = srt((0, 10, "<i>Are we all here now? Yes I do think that we are all here.</i>"), (10, 11, "Good"))
    parts = (0, 5, "Ann: <i>Are we all here now?</i>"), (5, 10, "Bo: <i>Yes I do think that we are all here.</i>")
    assert name(text, ".srt", split=True).text == srt(*parts, (10, 11, "Bo: Good"))
    assert len(name(text, ".srt").cues) == 2


def test_without_a_sentence_it_is_split_at_a_word_and_a_pause_takes_none(name):
    transcript = name(srt((0, 10, "one two six ten red tan")), ".srt", (0, 2, "Ann"), (6, 10, "Bo"), split=True)
    assert rows(transcript) == [(0, 6, "Ann", "one two"), (6, 10, "Bo", "six ten red tan")]
    assert [cue.text for cue in name(srt((0, 10, "你们好吗？我们很好。")), ".srt", split=True).cues] == [
        "你们好吗？",
        "我们很好。",
    ]


def test_webvtt_is_split_at_its_word_times(name):
    words = "Good <00:01.000>morning <00:05.200>to <00:06.000>you"
    assert name(f"WEBVTT\n\nid\n00:00.000 --> 00:09.000 line:0\n{words}\n", ".vtt", split=True).text == (
        "WEBVTT\n\nid\n00:00.000 --> 00:00:05.200 line:0\n<v Ann>Good <00:01.000>morning</v>\n\n"
        "id-2\n00:00:05.200 --> 00:09.000 line:0\n<v Bo>to <00:06.000>you</v>\n"
    )


WORDS = st.sampled_from(["Hi", "so,", "2024", "Zoë?", "No.", "会議。", "<i>so very</i>", "R&amp;D", "->", "10:30", "-"])
LINES = st.lists(st.lists(WORDS, min_size=1, max_size=6).map(" ".join), min_size=1, max_size=2).map("\n".join)
SPANS = st.tuples(st.integers(0, 200), st.integers(1, 90)).map(lambda own: (own[0] / 10, sum(own) / 10))
CUES = st.lists(st.tuples(SPANS, LINES).map(lambda own: (*own[0], own[1])), min_size=1, max_size=6)
TURNS = st.lists(
    st.tuples(SPANS, st.sampled_from(["Ann", "Bo", "Cy"])).map(lambda t: (*t[0], t[1])), min_size=1, max_size=8
)


@pytest.mark.parametrize("suffix", [".srt", ".vtt"])
@given(CUES, TURNS)
def test_naming_changes_no_text_and_no_time(name, suffix, cues, turns):
    text = srt(*cues) if suffix == ".srt" else "WEBVTT\n\n" + re.sub(r",(?=\d{3})", ".", srt(*cues))
    named = name(text, suffix, *turns).text
    assert re.sub(r"</?v[^>]*>|(Ann|Bo|Cy): ", "", named) == text
    assert name(named, suffix, *turns).text == named


@given(CUES, TURNS)
def test_splitting_keeps_every_word_and_each_cues_span(name, cues, turns):
    for start, end, text in cues:
        whole, split = (name(srt((start, end, text)), ".srt", *turns, split=split) for split in (False, True))
        times = [time for cue in split.cues for time in (cue.start, cue.end)]
        assert (times[0], times[-1]) == (start, end) and times == sorted(times)
        again = name(split.text, ".srt", *turns).cues
        assert "".join(cue.text for cue in again).replace(" ", "") == whole.cues[0].text.replace(" ", "")
