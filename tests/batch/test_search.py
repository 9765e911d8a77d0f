import json
import shutil
import subprocess
import sys

import pytest
import torch

from gpuspk.batch.archive import identify_archive
from gpuspk.batch.records import Place
from gpuspk.batch.result import Result
from gpuspk.batch.search import Hit, columns, search
from gpuspk.batch.search.voice import _speaker_of
from gpuspk.batch.search.words import folded, phrase
from gpuspk.cli.app import main
from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.io.results import write_results
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.io.transcripts.naming import name_transcript
from gpuspk.pipelines.evidence import ArrayEvidence
from gpuspk.settings import Settings
from tests.archives import VOICES, make_bank

SAID = [(0, 2, "Le café in Łódź, the next"), (2, 4, "BUDGETS start"), (5, 9, "here. Budget, budget!")]


def write(out, key, speakers, suffix=None, said=SAID):
    """A result in which each of `speakers` talks for 4 s of every 5."""
    folder, _, name = key.rpartition("/")
    timeline = Timeline(name, 20, tuple(Turn(5 * at, 5 * at + 4, who) for at, who in enumerate(speakers)))
    write_results(timeline, out / folder, Settings())
    if suffix:
        lines = "".join(f"00:00:0{start}.000 --> 00:00:0{end}.000\n{text}\n\n" for start, end, text in said)
        segments = json.dumps({"segments": [{"start": start, "end": end, "text": text} for start, end, text in said]})
        text = {".srt": lines, ".vtt": f"WEBVTT\n\n{lines}", ".json": segments}[suffix]
        (source := out.with_suffix(suffix)).write_text(text)
        (out / folder / f"{name}.named{suffix}").write_text(name_transcript(source, timeline).text)


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out/.gpuspk").mkdir(parents=True)
    write(tmp_path / "out", "2024/a.b", ["José Núñez", "Mary Ann", "José Núñez"], ".srt")
    write(tmp_path / "out", "c", ["Ann", "Anna", "unknown-1", "unknown-10"])
    return tmp_path / "out"


@pytest.mark.parametrize(
    ("person", "found"),
    [
        ("jose_nunez", [("2024/a.b", 0), ("2024/a.b", 10)]),
        ("MARY", [("2024/a.b", 5)]),
        ("ann", [("c", 0)]),
        ("unknown-1", [("c", 10)]),
        ("unknown", [("c", 10), ("c", 15)]),
        ("Jo", []),
    ],
)
def test_a_person_is_found_by_their_name_or_else_by_words_of_it(out, person, found):
    assert [hit[:2] for hit in search(out, person)] == found


@pytest.mark.parametrize(
    ("words", "text", "found"),
    [
        ("strasse", "Straße", True),
        ("istanbul", "İSTANBUL", True),
        ("cafe\u0301", "CAFÉ", True),
        ("οδος", "ΟΔΌΣ", True),
        ("don't", "Don’t", True),
        ("follow-up", "follow up", True),
        ("会議", "次の会議は", True),
        ("iphone", "新しいiPhoneを", True),
        ("c++", "in C++", True),
        ("c++", "in C", False),
        ("a.*b", "a and b", False),
        ("art", "start", False),
    ],
)
def test_words_match_whatever_their_case_accents_and_punctuation(words, text, found):
    assert bool(phrase(words).search(folded(text))) == found


@pytest.mark.parametrize("suffix", [".srt", ".vtt", ".json"])
def test_words_are_found_with_their_times_and_speakers(tmp_path, suffix):
    write(out := tmp_path / "out", "m", ["Ann", "Bo"], suffix)
    second, third = Hit("m", 2, 4, "Ann", SAID[1][2]), Hit("m", 5, 9, "Bo", SAID[2][2])
    assert search(out, words="budget") == [second, third] and search(out, "bo", words="budget") == [third]
    assert search(out, words="lodz the NEXT budget") == [Hit("m", 0, 4, "Ann", f"{SAID[0][2]} {SAID[1][2]}")]
    assert search(out, words="start here") == search(out, words="Ann") == []
    assert not (out / ".gpuspk").exists()


def test_outputs_are_parsed_again_only_when_they_or_their_copies_change(out, monkeypatch):
    first, turns = search(out, words="cafe"), search(out, "mary")
    with monkeypatch.context() as patch:
        patch.setattr(columns, "read_timeline", pytest.fail)
        assert search(out, words="cafe") == first != [] and search(out, "mary") == turns != []
    (kept := out / ".gpuspk/2024/a.b.cues").write_text("[1, [2]]")
    assert search(out, words="cafe") == first and not kept.stat().st_mode & 0o077
    write(out, "2024/a.b", ["Bo"], ".srt", [(1, 2, "No café")])
    assert search(out, words="cafe") == [Hit("2024/a.b", 1, 2, "Bo", "No café")] and not search(out, "mary")
    columns.keep_columns(Place(out, "2024/a.b"), Timeline("a.b", 9, (Turn(0, 4, "Cy"),)), None)
    assert not kept.exists() and search(out, "cy") == [Hit("2024/a.b", 0, 4, "Cy")]


def test_a_damaged_result_costs_only_itself_and_a_copy_counts_once(out, caplog):
    (damaged := out / "2024/a.b.json").write_text(damaged.read_text()[:200])
    shutil.copy(out / "c.json", out / "c copy.json")
    assert [hit.meeting for hit in search(out, "ann")] == ["c"] and "2024/a.b is passed over" in caplog.text


def test_the_command_prints_a_table_or_json_without_torch(out, capsys):
    assert main(["search", out, "--person", "mary"]) == 0
    assert capsys.readouterr().out.splitlines()[1].split() == ["2024/a.b", "0:00:05", "0:00:09", "Mary", "Ann"]
    code = "import sys; from gpuspk.cli.app import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code, "search", out, "--words", "here", "--json"])
    assert [Hit(**hit) for hit in json.loads(printed)["hits"]] == [Hit("2024/a.b", 5, 9, "Mary Ann", SAID[2][2])]


def test_what_cannot_be_searched_is_explained(out):
    write(out / "bare", "m", ["Ann"])
    write_audio(out / "quiet.wav", torch.zeros(RATE))
    for folder, query, message in [
        (out, {}, "what to search for"),
        (out, {"words": " ?"}, "nothing to search for"),
        (out / "c.json", {"person": "Ann"}, "holds no results"),
        (out / "bare", {"words": "a"}, "has a transcript"),
        (out, {"voice": out / "quiet.wav"}, "0.0 s of speech"),
    ]:
        with pytest.raises(UserError, match=message):
            search(folder, **query)


def test_at_arrays_a_voice_is_whoever_talks_from_its_position():
    speech = torch.tensor([[1.0, 1], [1, 1], [-1, 1], [-1, -1]])
    given = {"name": "m", "source": None, "duration": 4, "step": 1, "speakers": (), "speech": speech}
    unused = dict.fromkeys(("identity", "voiceprints", "alike"))
    evidence = ArrayEvidence(**given, **unused, tracks=Tracks.from_seats([[0, 0], [1, 1]]))
    turns = columns.Columns([0, 0], [3, 2], ["Bo", "Ann"], ["1", "0"])
    assert [_speaker_of(evidence, voice, turns) for voice in (0, 1)] == ["Ann", "Bo"]
    assert _speaker_of(evidence, 0, columns.Columns([0], [3], ["Bo"], ["1"])) is None


@pytest.mark.pretrained
def test_a_clip_finds_its_voice_named_or_not_without_audio_and_follows_corrections(tmp_path, caplog):
    talk = {name: read_audio(VOICES / name / "talk.opus").split(8 * RATE) for name in ("Cori", "John", "Linda")}
    for number, names in enumerate([("Cori", "John"), ("Linda", "Cori"), ("John", "Linda")]):
        write_audio(tmp_path / f"in/{number}.wav", torch.cat([talk[name][number] for name in names]))
    write_audio(tmp_path / "in/silent.wav", torch.zeros(RATE))
    for name in ("Cori", "John", "Norman"):
        write_audio(tmp_path / f"{name}.wav", read_audio(VOICES / name / "enroll.opus")[: 10 * RATE])
    bank, out = make_bank(tmp_path / "bank", ["John"]), tmp_path / "out"
    identify_archive(bank, tmp_path / "in", out)
    shutil.rmtree(tmp_path / "in")
    assert (out / ".gpuspk/0.turns").exists()

    def found(name):
        return [hit[:4] for hit in search(out, voice=tmp_path / f"{name}.wav")]

    def turns(key, time):
        """All those of whoever talks at `time`."""
        every = Result(bank, out, key).timeline().turns
        speaker = max((turn for turn in every if turn.start < time), key=lambda turn: turn.end).speaker
        return [(key, turn.start, turn.end, speaker) for turn in every if turn.speaker == speaker]

    assert found("Cori") == turns("0", 4) + turns("1", 12) and not found("Norman")
    assert found("John") == turns("0", 12) + turns("2", 4) and found("John")[0][3] == "John"
    (result := Result(bank, out, "1")).rename_voice(turns("1", 12)[0][3], "Cori")
    result.refresh()
    (out / ".gpuspk/0.evidence").unlink()
    assert found("Cori") == turns("1", 12) and turns("1", 12)[0][3] == "Cori"
    assert "1 of 4 results, such as 0," in caplog.text
