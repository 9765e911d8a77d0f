from dataclasses import replace

import pytest
import soxr
import torch

import gpuspk
from gpuspk.constants import RATE
from gpuspk.pipelines.mono import pieces
from gpuspk.settings import Settings, Sizes
from gpuspk.settings.voice import VoiceSettings
from tests.talk import PEOPLE, bank_of, conversation, hiss, saved, voice, who

SAMPLES, ROWS = conversation(*[(name, seconds) for seconds in (7, 5, 4) for name in PEOPLE])
NAMES = [name for *_, name in ROWS]
NUMBERS = [f"unknown-{PEOPLE.index(name) + 1}" for name in NAMES]


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return bank_of(tmp_path_factory.mktemp("bank"), *PEOPLE)


@pytest.fixture(scope="module")
def meeting(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("audio") / "meeting.wav", SAMPLES)


def spans(timeline):
    return [(turn.start, turn.end, turn.speaker) for turn in timeline.turns]


def test_everyone_is_named_with_sharp_boundaries(bank, meeting):
    timeline = gpuspk.identify(bank, meeting)
    assert who(timeline, ROWS) == NAMES
    assert not timeline.voiceprints
    for turn in timeline.turns:
        assert any(start - 0.25 < turn.start < turn.end < end + 0.25 for start, end, _ in ROWS)


@pytest.mark.parametrize("enrolled", PEOPLE)
def test_strangers_are_unknown_with_a_bank_of_one(bank, meeting, enrolled):
    found = who(gpuspk.identify(bank, meeting, attendees=[enrolled]), ROWS)
    assert [label.split("-")[0] for label in found] == [name if name == enrolled else "unknown" for name in NAMES]


def test_an_empty_bank_tells_voices_apart_and_finds_them_again(tmp_path, meeting):
    empty = bank_of(tmp_path / "bank")
    timeline = gpuspk.identify(empty, meeting)
    assert who(timeline, ROWS) == NUMBERS
    alone = gpuspk.identify(empty, saved(tmp_path / "alone.wav", conversation(*[("Linda", 9)] * 3)[0]))
    assert list(alone.talk_time()) == ["unknown-1"]
    cosines = torch.tensor([*timeline.voiceprints.values()]) @ torch.tensor(alone.voiceprints["unknown-1"])
    assert PEOPLE[cosines.argmax()] == "Linda"


@pytest.mark.parametrize(
    ("given", "count"),
    [({"count": 2}, 2), ({"count": 5}, 5), ({"max_count": 3}, 3), ({"min_count": 2, "max_count": 9}, 4)],
)
def test_the_number_of_voices_can_be_given(tmp_path, meeting, given, count):
    timeline = gpuspk.identify(bank_of(tmp_path), meeting, Settings(voice=VoiceSettings(**given)))
    assert len(timeline.talk_time()) == count


@pytest.mark.parametrize("models", ["builtin", pytest.param("pretrained", marks=pytest.mark.pretrained)])
def test_two_who_talk_at_once_both_get_their_turns(bank, tmp_path, models):
    start, end, name = ROWS[1]
    samples, first = SAMPLES.clone(), round((start + 2) * RATE)
    samples[first : first + 3 * RATE] += voice("Cori", "talk")[-5 * RATE : -2 * RATE]
    timeline = gpuspk.identify(bank, saved(tmp_path / "x.wav", samples), Settings(models=models))
    for speaker, row in ((name, (start, end, name)), ("Cori", (start + 2, start + 5, "Cori"))):
        own = replace(timeline, turns=tuple(turn for turn in timeline.turns if turn.speaker == speaker))
        assert who(own, [row]) == [speaker]


def test_voices_keep_their_numbers_from_piece_to_piece(tmp_path, meeting, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", 32 * RATE)
    assert who(gpuspk.identify(bank_of(tmp_path), meeting), ROWS) == NUMBERS


@pytest.mark.parametrize("block_seconds", [4, 30])
def test_pieces_made_together_equal_pieces_made_alone(bank, meeting, monkeypatch, block_seconds):
    monkeypatch.setattr(pieces, "PIECE", 12 * RATE)
    alone, together = (gpuspk.identify(bank, meeting, Settings(sizes=Sizes(size))) for size in (1, block_seconds))
    assert spans(together) == spans(alone)


def test_block_size_and_level_change_nothing(bank, meeting, tmp_path):
    expected = spans(gpuspk.identify(bank, meeting))
    assert spans(gpuspk.identify(bank, meeting, Settings(sizes=Sizes(block_seconds=1.37)))) == expected
    assert spans(gpuspk.identify(bank, saved(tmp_path / "quiet.wav", SAMPLES / 30))) == expected


def test_a_batch_gives_each_file_its_own_result(bank, tmp_path):
    cuts = [(0, 31), (5, 5), (10, 14), (20, 75), (0, 0.01), (30, 47)]
    paths = [saved(tmp_path / f"{n}.wav", SAMPLES[a * RATE : int(b * RATE)]) for n, (a, b) in enumerate(cuts)]
    (tmp_path / "bad.wav").write_text("no audio")
    *results, bad = gpuspk.identify_many(bank, [*paths, tmp_path / "bad.wav"])
    assert isinstance(bad, gpuspk.UserError)
    for path, together in zip(paths, results, strict=True):
        alone = gpuspk.identify(bank, path)
        assert spans(together) == spans(alone)
        assert [t.confidence for t in together.turns] == pytest.approx([t.confidence for t in alone.turns], abs=1e-3)


@pytest.mark.pretrained
@pytest.mark.parametrize("online", [False, True])
def test_telephone_audio_saved_at_16_khz_is_named(bank, tmp_path, online):
    narrow = torch.from_numpy(soxr.resample(soxr.resample(SAMPLES.numpy(), RATE, 8000), 8000, RATE))
    timeline = gpuspk.identify(bank, saved(tmp_path / "call.wav", narrow), Settings(online=online))
    first = len(PEOPLE) * online  # live, each voice has to be heard once
    assert who(timeline, ROWS[first:]) == NAMES[first:]


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize("samples", [torch.zeros(0), hiss(100), torch.zeros(RATE), hiss(70 * RATE)], ids=len)
def test_no_speech_gives_no_turns_and_a_note(bank, tmp_path, samples, online):
    timeline = gpuspk.identify(bank, saved(tmp_path / "x.wav", samples), replace(Settings(), online=online))
    assert (timeline.turns, timeline.duration) == ((), len(samples) / RATE)
    assert "No speech was found." in timeline.notes
