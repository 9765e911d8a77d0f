"""Arrays with no positions, and descriptions that do not fit the sound."""

import csv
import json
from dataclasses import replace

import pytest
import torch
import yaml

from gpuspk.cli.app import main
from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.meeting.load import load_meeting
from gpuspk.io.results import read_timeline
from gpuspk.pipelines.array import scan
from gpuspk.pipelines.array_beams import write_beams
from gpuspk.pipelines.identify import identify
from gpuspk.settings import Settings
from gpuspk.settings.channels import ChannelSettings
from tests.archives import VOICES
from tests.paper_room import heard
from tests.pipelines.array.test_gather import error

CPU = Settings(device="cpu")
CENTRE = torch.tensor([2.8, 2.2, 0.8])
SQUARE = 0.05 * torch.tensor([[1.0, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])  # circle:4:0.05
TALKS = [("Cori", 20, 0.0, 4.0), ("John", 95, 3.0, 7.5), ("Linda", 230, 8.3, 12.3)]  # name, degrees, start, end


def mouths(talks):
    angles = torch.tensor([degrees for _, degrees, *_ in talks]).deg2rad()
    return CENTRE + torch.stack([1.2 * angles.cos(), 1.2 * angles.sin(), 0.4 + 0 * angles], 1)


def dry(talks):
    signals = torch.zeros(len(talks), round(talks[-1][3] * RATE))
    for signal, (name, _, start, end) in zip(signals, talks, strict=True):
        span = slice(round(start * RATE), round(end * RATE))
        signal[span] = read_audio(VOICES / name / "talk.opus")[RATE:].repeat(2)[span]
    return signals


def recorded(talks):
    return heard(dry(talks), mouths(talks), CENTRE + SQUARE)


def meeting(folder, sound, microphones=SQUARE, offset=0, **positions):
    write_audio(folder / "T.wav", sound)
    array = {"audio": "T.wav", "microphones": (CENTRE + microphones).tolist(), "offset": offset}
    (folder / "m.yaml").write_text(yaml.safe_dump({"arrays": [array], **positions}))
    return folder / "m.yaml"


def mistaken(timeline, talks=TALKS):
    """`error` with an empty bank, where voices are numbered by their first word."""
    names = [*dict.fromkeys(name for name, *_ in talks)]
    return error(timeline, [(f"unknown-{names.index(name) + 1}", *rest) for name, *rest in talks])


def off(first, second):
    return abs((first - second + 180) % 360 - 180)


def bearings(timeline, times):
    """Of whoever's turn began last, at each of `times`."""
    turns = [[turn for turn in timeline.turns if turn.start < time][-1] for time in times]
    return timeline.tracks.bearings([turn.person for turn in turns], times)


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return Bank(tmp_path_factory.mktemp("bank"), create=True)


@pytest.fixture(scope="module")
def sound():
    return recorded(TALKS)


def test_a_device_needs_no_meeting_file_and_a_rerun_keeps_its_directions(sound, tmp_path, monkeypatch):
    bank = Bank(tmp_path / "bank", create=True)
    write_audio(tmp_path / "a.wav", sound)
    command = ["identify", bank.path, tmp_path / "a.wav", "-o", tmp_path / "out", "--array", "circle:4:5cm"]
    assert main([*command, "--beams"]) == 0
    first = json.loads((tmp_path / "out/a.json").read_text())
    assert mistaken(read_timeline(tmp_path / "out/a.json")) < 0.12 and first["notes"] == []
    truth = {f"unknown-{number}": degrees for number, (_, degrees, *_) in enumerate(TALKS, 1)}
    assert max(off(turn["direction"], truth[turn["speaker"]]) for turn in first["turns"]) < 6
    assert {file.stem for file in (tmp_path / "out/a.beams").iterdir()} == {*truth} and first["origin"] == [0, 0]

    monkeypatch.setattr("gpuspk.pipelines.array.gather.Scan", None)
    bank.add("Cori", [(sound[0, : 3 * RATE].repeat(5), "a.wav")])
    assert main(command) == 0
    again = json.loads((tmp_path / "out/a.json").read_text())
    assert "Cori" in again["talk_time"] and again["positions"] == first["positions"]
    assert [turn["direction"] for turn in again["turns"]] == [turn["direction"] for turn in first["turns"]]


@pytest.mark.pretrained
@pytest.mark.parametrize("piece", [300, 16])
def test_one_who_moves_stays_one_and_two_at_one_seat_stay_two(pretrained, tmp_path, monkeypatch, piece):
    monkeypatch.setattr(scan, "PIECE_SECONDS", piece)
    talks = [("Cori", 20, 0, 7), ("John", 130, 7.5, 14), ("Cori", 250, 14.5, 21), ("Linda", 130, 21.5, 28)]
    settings = replace(CPU, channels=ChannelSettings(array="circle:4:0.05"))
    timeline = identify(Bank(tmp_path, create=True), (recorded(talks), RATE), settings)
    assert mistaken(timeline, talks) < 0.1
    assert max(map(off, bearings(timeline, [3, 10, 18, 25]), [20, 130, 250, 130], strict=True)) < 6


def test_real_recordings_of_a_respeaker(shared, tmp_path):
    folder, settings = shared / "data/respeaker", replace(CPU, channels=ChannelSettings(array="respeaker-4"))
    right = 0
    for row in csv.DictReader((folder / "sources.csv").read_text().splitlines()):
        timeline, truth = identify(Bank(tmp_path, create=True), folder / row["file"], settings), row["azimuths"].split()
        found = timeline.tracks.bearings(timeline.tracks.people, [3] * len(timeline.tracks.people))
        assert timeline.notes == () and all(min(off(own, int(true)) for true in truth) <= 15 for own in found)
        right += len(timeline.talk_time()) == len(truth)
    assert right >= 8


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ([3, 0, 1, 2], "channels 0, 1, 2, 3 (from 0) sound like microphones 3, 0, 1, 2"),
        ([1, 0, 2, 3], "channels 0, 1 (from 0) sound like microphones 1, 0"),
        ([1, 1, 2, 3], "copies of one microphone, so 0 was left out"),
    ],
)
def test_a_clear_fault_of_the_channels_is_repaired(bank, sound, tmp_path, order, words):
    path = meeting(tmp_path, sound[order], seats=mouths(TALKS)[:, :2].tolist())
    timeline = identify(bank, path, CPU)
    assert mistaken(timeline) < 0.15 and words in timeline.notes[0]
    assert {(turn.speaker, turn.person) for turn in timeline.turns} == {(f"unknown-{k + 1}", str(k)) for k in range(3)}
    write_beams(load_meeting(path), timeline, tmp_path, CPU)
    beams = torch.stack([read_audio(tmp_path / f"unknown-{k}.flac")[9 * RATE :] for k in (1, 2, 3)])
    assert beams[:, 1:].sub(beams[:, :-1]).norm(dim=1).argmax() == 2


@pytest.mark.parametrize(("scale", "words"), [(0.5, "twice as wide"), (2, "half as wide")])
def test_a_radius_that_was_confused_with_the_diameter(bank, sound, tmp_path, scale, words):
    timeline = identify(bank, meeting(tmp_path, sound, scale * SQUARE), CPU)
    assert mistaken(timeline) < 0.12 and words in timeline.notes[0]


def test_seats_that_two_orders_fit_are_set_aside(bank, tmp_path):
    talks = [(name, 90 * index, start, end) for index, (name, _, start, end) in enumerate(TALKS)]
    timeline = identify(bank, meeting(tmp_path, recorded(talks).roll(1, 0), seats=mouths(talks)[:, :2].tolist()), CPU)
    assert mistaken(timeline, talks) < 0.12 and "several orders" in timeline.notes[0] and timeline.tracks.origin


@pytest.mark.parametrize("positions", [{}, {"seats": mouths(TALKS)[:, :2].tolist()}])
def test_close_microphones_are_heard_as_channels(bank, sound, tmp_path, positions):
    close = 0.3 * dry(TALKS) + 0.1 * sound[:3]
    timeline = identify(bank, meeting(tmp_path, close, SQUARE[:3], offset=2, **positions), CPU)
    assert "close microphones" in timeline.notes[0] and timeline.duration == pytest.approx(14.3)
    turns = tuple(replace(turn, speaker=TALKS[turn.channel][0]) for turn in timeline.turns)
    assert error(replace(timeline, turns=turns), [(name, 0, a + 2, b + 2) for name, _, a, b in TALKS]) < 0.15


def test_channels_that_are_no_array_are_heard_as_a_recording(bank, sound, tmp_path):
    late = torch.stack([channel.roll(300 * index) for index, channel in enumerate(sound)])
    for channels, words in (sound[[0] * 4], "all copies of one"), (late, "without their geometry"):
        timeline = identify(bank, meeting(tmp_path, channels), CPU)
        assert words in " ".join(timeline.notes) and sum(timeline.talk_time().values()) > 9


def test_an_array_with_one_working_microphone_is_heard_and_says_so(bank, sound, tmp_path):
    path = meeting(tmp_path, sound * torch.tensor([[0], [1], [0], [0]]))
    assert "only one of its channels" in identify(bank, path, CPU).notes[0]
    assert next(load_meeting(path).mono_blocks(5)).any()  # which the report plays, and Whisper hears


@pytest.mark.parametrize("samples", [100, 20_000])
def test_silence_gives_no_turn(bank, tmp_path, samples):
    timeline = identify(bank, meeting(tmp_path, torch.zeros(4, samples)), CPU)
    assert timeline.turns == () and timeline.notes[-1] == "No speech was found."
