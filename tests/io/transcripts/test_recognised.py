import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.errors import UserError
from gpuspk.io.transcripts.timings import clock
from tests.io.transcripts.test_subtitles import TURNS

FIRST, SECOND = [(3.0, 3.5, "Good"), (3.5, 4.0, "morning.")], [(6.0, 6.5, "Thank"), (6.5, 7.0, "you.")]
WORDS, SAID = FIRST + SECOND, [(3.0, 4.0, "Good morning."), (6.0, 7.0, "Thank you.")]
WHOLE = [(3.0, 7.0, "Good morning. Thank you.")]


def plain(rows, text="text", start="start", end="end", time=float, **more):
    return [{start: time(a), end: time(b), text: said, **more} for a, b, said in rows]


def ms(seconds):
    return round(seconds * 1000)


def cpp(rows, **more):
    return [
        {"timestamps": {"from": clock(a, ","), "to": clock(b, ",")}, "offsets": {"from": ms(a), "to": ms(b)}}
        | {"text": said if said.startswith(("[", "ing")) else f" {said}", **more}
        for a, b, said in rows
    ]


def chunks(rows):
    return [{"timestamp": [a, b], "text": f" {said}"} for a, b, said in rows]


def ticks(rows, text):
    return [{"offsetInTicks": a * 1e7, "durationInTicks": (b - a) * 1e7, text: said} for a, b, said in rows]


def guesses(rows, time):
    return [
        {"start_time": time(a), "end_time": time(b), "alternatives": [{"content": t.strip(".")}]} for a, b, t in rows
    ]


BARE = [(a, b, said.lower().strip(".")) for a, b, said in WORDS]
TOKENS = [(3, 3, "[_BEG_]"), FIRST[0], (3.5, 3.8, "morn"), (3.8, 4.0, "ing."), *SECOND]
STOP = [{"type": "punctuation", "alternatives": [{"content": "."}]}]
DEEPGRAM = [
    word | {"punctuated_word": own[2], "speaker": 0} for word, own in zip(plain(BARE, "word"), WORDS, strict=True)
]
SPACED = [row for a, b, said in WORDS for row in ((a, b, said), (b, b, " "))]
SHAPES = {
    "whisper.cpp": {"result": {"language": "en"}, "transcription": cpp(SAID)},
    "whisper.cpp, a word each": {"transcription": cpp(WORDS)},
    "whisper.cpp, tokens": {"transcription": cpp(WHOLE, tokens=cpp(TOKENS))},
    "transformers": {"text": "", "chunks": chunks([SAID[0], (6.0, None, "Thank you.")])},
    "transformers, words": {"chunks": chunks(WORDS)},
    "OpenAI, words": {"words": plain(WORDS, "word")},
    "OpenAI, both": {"segments": plain(WHOLE), "words": plain(BARE, "word")},
    "a list": plain(SAID),
    "null times": {"segments": [{"start": None, "end": None, "text": WHOLE[0][2], "words": plain(WORDS, "word")}]},
    "AssemblyAI": {"utterances": plain(WHOLE, time=ms, words=plain(WORDS, time=ms)), "words": plain(WORDS, time=ms)},
    "ElevenLabs": {"words": plain(SPACED, speaker_id="speaker_0")},
    "Deepgram": {"results": {"channels": [{"alternatives": [{"transcript": "", "words": DEEPGRAM}]}]}},
    "Amazon": {"results": {"items": guesses(FIRST, str) + STOP + guesses(SECOND, str) + STOP}},
    "Speechmatics": {"results": guesses(FIRST, float) + STOP + guesses(SECOND, float) + STOP},
    "Google": {
        "results": [
            {
                "alternatives": [
                    {"transcript": WHOLE[0][2], "words": plain(WORDS, "word", "startTime", "endTime", "{}s".format)}
                ]
            }
        ]
    },
    "Azure": {
        "recognizedPhrases": [
            ticks(WHOLE, "locale")[0] | {"nBest": [{"display": WHOLE[0][2], "words": ticks(BARE, "word")}]}
        ]
    },
    "Rev": {"monologues": [{"speaker": 0, "elements": plain(SPACED, "value", "ts", "end_ts")}]},
    "Vosk": [{"result": plain(own, "word"), "text": said[2]} for own, said in zip((FIRST, SECOND), SAID, strict=True)],
}


def unnamed(value):
    if isinstance(value, dict):
        return {key: unnamed(own) for key, own in value.items() if not key.startswith("speaker")}
    return [*map(unnamed, value)] if isinstance(value, list) else value


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("split", [False, True])
def test_each_recogniser_is_named_in_its_own_shape(name, shape, split):
    transcript = name(json.dumps(SHAPES[shape]), ".json", split=split)
    wanted = [(3, "Ann", "Good morning."), (6, "Bo", "Thank you.")]
    assert [(cue.start, cue.speaker, cue.text) for cue in transcript.cues] == wanted
    assert '"speaker": "Ann"' in transcript.text and '"speaker": "Bo"' in transcript.text
    assert "speaker_0" not in transcript.text and '"speaker": 0' not in transcript.text
    assert split or json.dumps(unnamed(json.loads(transcript.text))) == json.dumps(unnamed(SHAPES[shape]))
    assert name(transcript.text, ".json").cues == transcript.cues


def test_a_segment_without_times_lies_between_its_neighbours(name):
    segments = [*plain([(0, 5, "One")]), {"start": None, "end": None, "text": "Two"}, *plain([(9, 10, "Three")])]
    cue = name(json.dumps({"segments": segments}), ".json").cues[1]
    assert (cue.start, cue.end, cue.speaker) == (5, 9, "Bo")


def test_segments_are_split_and_numbered_again(name):
    segments = plain([(0, 10, " Good morning. Thank you all."), (10, 11, " Yes.")], id=0, tokens=[1])
    found = json.loads(name(json.dumps({"segments": segments}), ".json", split=True).text)["segments"]
    assert [(own["id"], own["start"], own["end"], own["speaker"], own["text"].strip()) for own in found] == [
        (0, 0, 5, "Ann", "Good morning."),
        (1, 5, 10, "Bo", "Thank you all."),
        (2, 10, 11, "Bo", "Yes."),
    ]


@pytest.mark.parametrize(
    ("text", "suffix"), [("", ".srt"), ("WEBVTT\n", ".vtt"), (" ", ".json"), ('{"segments": []}', ".json")]
)
def test_an_empty_transcript_gets_a_note(name, text, suffix):
    assert "is empty" in name(text, suffix).notes[0]


@pytest.mark.parametrize(
    "content", [{"segments": [{"text": "Hi"}]}, {"chunks": "Hi"}, {"text": "Hi", "words": []}, [1]]
)
def test_text_without_times_is_refused(name, content):
    with pytest.raises(UserError, match="no text with times"):
        name(json.dumps(content), ".json")


TIMES = st.none() | st.integers(0, 30) | st.floats(-1, 30)
ENTRY = {"start": TIMES, "end": TIMES, "text": st.text(max_size=12)}
SEGMENTS = st.lists(st.fixed_dictionaries(ENTRY, optional={"words": st.lists(st.fixed_dictionaries(ENTRY))}))


@given(SEGMENTS, TURNS)
def test_naming_changes_no_value_and_no_cue_loses_text(name, segments, turns):
    content = {"segments": [*plain([(0, 1, "Hi")]), *segments]}
    transcript = name(json.dumps(content), ".json", *turns)
    assert json.dumps(unnamed(json.loads(transcript.text))) == json.dumps(content)
    said = (own["text"].strip() or "".join(w["text"] for w in own.get("words", ())) for own in content["segments"])
    for cues in (transcript.cues, name(json.dumps(content), ".json", *turns, split=True).cues):
        assert "".join("".join(cue.text for cue in cues).split()) == "".join("".join(said := [*said]).split())
