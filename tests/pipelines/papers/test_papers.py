import shutil
from dataclasses import replace

import pytest
import soundfile
import soxr
import torch
import yaml

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.labels.references import load_reference
from gpuspk.pipelines.identify import decide, gather, identify
from gpuspk.pipelines.papers import models
from gpuspk.pipelines.score.errors import score_timeline
from gpuspk.pipelines.sweep.trials import with_values
from gpuspk.settings import GmmSettings, Settings, Sizes
from tests.paper_room import STAYS, room_bank, room_meeting

PAPER = Settings(device="cpu", method="paper", gmm=GmmSettings(components=16))
PAPER = with_values(PAPER, {"vote.penalty": -380.0})  # this room has white noise, and so a penalty of its own
ODD_BLOCKS = replace(PAPER, sizes=Sizes(block_seconds=0.77, array_block_seconds=1.4))


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return room_bank(tmp_path_factory.mktemp("bank"))


@pytest.fixture(scope="module")
def meeting(tmp_path_factory):
    return room_meeting(tmp_path_factory.mktemp("room"))


@pytest.fixture(scope="module")
def evidence(bank, meeting):
    return gather(bank, meeting, PAPER)


@pytest.fixture
def copy(meeting, tmp_path):
    return shutil.copytree(meeting.parent, tmp_path / "room") / meeting.name


@pytest.fixture
def table(meeting):
    return meeting.with_name("monday-table.wav")


def figures(timeline, collar=0.0):
    reference = load_reference(timeline.source.with_name("truth"), timeline.name)
    return score_timeline(reference, timeline, collar, skip_overlap=bool(collar)).figures()


def scale(path, index, gain):
    samples, _ = soundfile.read(path)
    samples[index] *= gain
    soundfile.write(path, samples, RATE, "PCM_16")


def test_the_array_paper_names_people_who_come_and_go_and_talk_from_the_first_sample(evidence):
    timeline = decide(evidence, PAPER)
    assert figures(timeline)["detection"] > 72  # calling everyone silent gives 64
    for turn in timeline.turns:
        start, end = STAYS[int(turn.person)]
        assert start - 0.25 <= turn.start < turn.end <= min(end + 0.25, timeline.duration)


def test_array_blocks_equal_the_whole(bank, meeting, evidence):
    other = gather(bank, meeting, ODD_BLOCKS)
    torch.testing.assert_close(other.voices, evidence.voices, atol=0.01, rtol=0)
    torch.testing.assert_close(other.speech, evidence.speech, atol=0.01, rtol=1e-3)


@pytest.mark.parametrize("start", [0, 9])
def test_a_dead_microphone_is_noted_and_costs_little(bank, copy, evidence, start):
    scale(copy.with_name("monday-T.wav"), (slice(start * RATE, None), 3), 0)
    timeline = identify(bank, copy, PAPER)
    assert any("Array T: microphone 3" in note for note in timeline.notes)
    assert figures(timeline)["detection"] > figures(decide(evidence, PAPER))["detection"] - 4


@pytest.mark.parametrize("silent", [slice(None), slice(0, 6 * RATE)], ids=["always", "at first"])
def test_an_array_has_no_say_while_it_is_digitally_silent(bank, copy, evidence, silent):
    scale(copy.with_name("monday-A.wav"), silent, 0)
    found = gather(bank, copy, PAPER)
    assert not found.weights[1, :11].any()
    alone = decide(evidence, with_values(PAPER, {"vote.weights": (1.0, 0.0)}))
    early = [[(t.start, t.end, t.speaker) for t in own.turns if t.end < 6] for own in (decide(found, PAPER), alone)]
    assert early[0] == early[1] != []


@pytest.mark.parametrize("samples", [0, 100, 3 * RATE])
def test_short_and_silent_recordings_give_no_turns(bank, copy, samples):
    for name, channels in (("T", 8), ("A", 4), ("table", 1)):
        write_audio(copy.with_name(f"monday-{name}.wav"), torch.zeros(channels, samples), "PCM_16")
    assert identify(bank, copy, PAPER).turns == identify(bank, copy.with_name("monday-table.wav"), PAPER).turns == ()


def test_too_many_configurations_are_refused_before_any_training(bank, copy, monkeypatch):
    monkeypatch.setattr(Bank, "derived", None)
    content = yaml.safe_load(copy.read_text())
    copy.write_text(yaml.safe_dump({"arrays": content["arrays"], "seats": [[seat / 10, 1] for seat in range(70)]}))
    with pytest.raises(UserError, match=r"70 people at once and 3 speakers make 343,141 .* --attendees"):
        identify(bank, copy, PAPER)


@pytest.mark.parametrize(
    ("values", "message"),
    [({"vote.weights": (1.0, 2.0, 3.0)}, "has 2 arrays"), ({"gmm.components": 4096}, "Cori has 20.0 s of speech")],
)
def test_settings_that_do_not_fit_the_input_are_refused(bank, meeting, values, message):
    with pytest.raises(UserError, match=message):
        identify(bank, meeting, with_values(PAPER, values))


def test_an_empty_bank_is_refused(tmp_path, table):
    with pytest.raises(UserError, match="Nobody is enrolled"):
        identify(Bank(tmp_path, create=True), table, PAPER)


def test_the_live_paper_names_the_turns_and_calls_a_small_lead_unknown(bank, table):
    found = gather(bank, table, PAPER)
    assert figures(decide(found, PAPER), collar=0.25)["identification_error"] < 25
    assert {turn.speaker for turn in decide(found, with_values(PAPER, {"vote.ratio": 1e3})).turns} == {"unknown"}


def test_the_live_paper_looks_less_than_a_second_ahead_whatever_the_blocks(bank, table, tmp_path):
    write_audio(tmp_path / "opening.wav", read_audio(table)[: 7 * RATE])
    whole, opening = (
        gather(bank, table, PAPER),
        gather(bank, tmp_path / "opening.wav", replace(ODD_BLOCKS, online=True)),
    )
    torch.testing.assert_close(opening.speech[:62], whole.speech[:62])
    torch.testing.assert_close(opening.leads[:62], whole.leads[:62], atol=1e-3, rtol=0)


def test_one_telephone_clip_narrows_the_band_so_that_a_telephone_recording_loses_nothing_more(table, tmp_path):
    bank, call = room_bank(tmp_path / "bank", ["Cori", "John"]), tmp_path / "call.wav"
    soundfile.write(call, soxr.resample(soundfile.read(table)[0], RATE, 8000), 8000)
    bank.add("Linda", [(read_audio(call)[12 * RATE :], call.name)])
    wide, narrow = gather(bank, table, PAPER), gather(bank, call, PAPER)
    assert (wide.speech - narrow.speech).abs().mean() < 4  # of 150 votes
    assert "below 3600 Hz" in wide.notes[0]


def test_one_speaker_is_never_unknown_and_the_result_says_so(bank, table):
    timeline = identify(bank, table, PAPER, attendees=["John"])
    assert {turn.speaker for turn in timeline.turns} == {"John"}
    assert any("one speaker" in note for note in timeline.notes)


def test_models_are_trained_once_and_again_when_noise_is_added(tmp_path, table, monkeypatch):
    bank, calls, train = room_bank(tmp_path, ["John"]), [], models.train
    monkeypatch.setattr(models, "train", lambda *arguments: calls.append(1) or train(*arguments))
    assert identify(bank, table, PAPER) == identify(bank, table, PAPER)
    assert len(calls) == 1
    bank.add_noise(5e-4 * torch.randn(RATE), "noise.wav")
    identify(bank, table, PAPER)
    assert len(calls) == 2
