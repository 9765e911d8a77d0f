import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gpuspk
from gpuspk.cli.app import main
from gpuspk.constants import RATE
from gpuspk.io.labels.rttm import read_rttm, write_rttm
from gpuspk.io.timeline import Turn
from gpuspk.pipelines.enroll.clips import MARGIN, solo_spans
from tests.talk import PEOPLE, bank_of, conversation, hiss, saved, voice, who

SAMPLES, ROWS = conversation(("Cori", 12), ("John", 12), ("Cori", 8), ("John", 8))


def warnings(bank, name, samples):
    return " ".join(gpuspk.enroll_samples(bank, name, samples, "test").warnings)


@pytest.mark.pretrained
def test_two_seconds_are_enough_and_more_adds_up(tmp_path):
    bank = bank_of(tmp_path / "bank", "John")
    assert "has only 2 s" in warnings(bank, "Cori", voice("Cori", "enroll")[: 2 * RATE])
    assert who(gpuspk.identify(bank, saved(tmp_path / "x.wav", SAMPLES)), ROWS) == ["Cori", "John"] * 2
    assert not warnings(bank, "Cori", voice("Cori", "enroll")[2 * RATE :])
    assert len(bank.get("Cori").clips) == 2


def test_clipping_and_a_known_voice_are_reported(tmp_path):
    bank = bank_of(tmp_path, "John")
    assert "clipped" in warnings(bank, "Linda", (30 * voice("Linda", "enroll")).clamp(-1, 1))
    assert "sounds like John" in warnings(bank, "Jack", voice("John", "talk"))


@pytest.mark.parametrize("bad", [hiss(5 * RATE), torch.zeros(5 * RATE), torch.zeros(0)], ids=["hiss", "zeros", "empty"])
def test_one_silent_file_leaves_the_bank_as_it_was(tmp_path, bad):
    bank, folder = bank_of(tmp_path / "bank"), tmp_path / "people"
    saved(folder / "Ann.wav", voice("Cori", "enroll"))
    saved(folder / "Bo.wav", bad)
    with pytest.raises(gpuspk.UserError, match=r"Bo\.wav"):
        gpuspk.enroll(bank, [folder])
    assert not gpuspk.Bank(bank.path).speakers


def test_an_unknown_voice_is_named_from_a_result(tmp_path):
    bank, meeting = str(bank_of(tmp_path / "bank", "Cori").path), str(saved(tmp_path / "m (1).wav", SAMPLES))
    rttm = tmp_path / "out" / "m (1).rttm"
    assert main(["identify", bank, meeting, "-o", str(rttm.parent)]) == 0
    assert main(["enroll", bank, meeting, "--rttm", str(rttm), "--voice", "unknown-1", "--name", "José Q"]) == 0
    assert main(["identify", bank, meeting, "-o", str(rttm.parent)]) == 0
    assert {turn.speaker for turn in read_rttm(rttm)["m_(1)"]} == {"Cori", "José_Q"}


def test_labels_enrol_the_named_and_pass_over_the_rest(tmp_path):
    bank, meeting = bank_of(tmp_path / "bank"), saved(tmp_path / "m.wav", SAMPLES)
    turns = [Turn(start, end, name if name == "Cori" else "unknown-1") for start, end, name in ROWS]
    write_rttm(tmp_path / "m.rttm", "m", [*turns, Turn(0.0, 0.3, "Brief")])
    brief, cori = gpuspk.enroll(bank, [meeting], labels=tmp_path / "m.rttm")
    assert (brief.added, cori.warnings, [speaker.name for speaker in bank.speakers]) == (False, (), ["Cori"])
    assert bank.get("Cori").seconds == pytest.approx(20, abs=0.01)


@pytest.mark.parametrize("suffix", ["rttm", "transcript.vtt"])
def test_recordings_of_one_name_each_get_their_own_labels(tmp_path, suffix):
    bank, calls = bank_of(tmp_path / "bank"), tmp_path / "calls"
    files = [saved(calls / name / "the call.wav", voice(name, "talk")[: 4 * RATE]) for name in PEOPLE[:3]]
    for name in PEOPLE[:2]:
        rttm, vtt = f"SPEAKER the_call 1 0 4 <NA> <NA> {name}", f"WEBVTT\n\n00:00.000 --> 00:04.000\n<v {name}>Hi"
        (calls / name / f"the call.{suffix}").write_text(rttm if suffix == "rttm" else vtt)
    for paths, labels, message in [
        (files, calls / "Cori", "cannot be told apart"),
        ([calls], calls / "Cori", "has no labels for"),
        (files[:1], calls, "both label"),
    ]:
        with pytest.raises(gpuspk.UserError, match=message):
            gpuspk.enroll(bank, paths, labels=labels)
    gpuspk.enroll(bank, str(calls), labels=calls)
    origins = [[clip.origin for clip in speaker.clips] for speaker in bank.speakers]
    assert origins == [[f"{files[0]} (Cori)"], [f"{files[1]} (John)"]]


def test_a_room_on_one_connection_is_reported(tmp_path):
    (tmp_path / "call.vtt").write_text("WEBVTT\n\n00:00:00.000 --> 00:00:44.000\n<v Room 4>Hello</v>\n")
    (room,) = gpuspk.enroll(
        bank_of(tmp_path / "bank"), [saved(tmp_path / "m.wav", SAMPLES)], labels=tmp_path / "call.vtt"
    )
    assert room.name == "Room 4"
    assert "several voices" in room.warnings[0]


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 6), st.sampled_from("ab")), max_size=8))
def test_solo_speech_is_all_that_nobody_else_comes_near(rows):
    turns = [Turn(start, start + length, speaker) for start, length, speaker in rows]
    spans = solo_spans(turns, "a")
    for time in (tick / 20 + 0.01 for tick in range(540)):
        own = any(turn.start < time < turn.end for turn in turns if turn.speaker == "a")
        other = any(turn.start - MARGIN < time < turn.end + MARGIN for turn in turns if turn.speaker == "b")
        assert any(start < time < end for start, end in spans) == (own and not other)
