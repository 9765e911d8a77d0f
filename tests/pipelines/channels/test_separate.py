import json

import pytest
import torch

import gpuspk
from gpuspk.batch.result import Result
from gpuspk.cli.app import main
from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.sources import resolve_source
from gpuspk.pipelines.channels.streams import Streams
from gpuspk.pipelines.mono import pieces
from gpuspk.settings import Settings
from gpuspk.settings.channels import ChannelSettings, parse_channels
from gpuspk.settings.voice import VoiceSettings
from tests.io.media import encode
from tests.talk import bank_of, hiss, saved, voice

ROWS = {"Cori": [(1, 7), (12, 17)], "John": [(5.5, 13), (18, 21)], "Linda": [(22, 29)]}


def track(*names, level=1e-4):
    samples = torch.zeros(30 * RATE)
    for name in names:
        for start, end in ROWS[name]:
            span = torch.arange(int(start * RATE), int(end * RATE))
            samples[span] = voice(name, "talk")[span % len(voice(name, "talk"))]
    return samples + hiss(len(samples) + len("".join(names)), level)[: len(samples)]


CALL = torch.stack([track("Cori"), track("John")])


def using(**channels):
    return Settings(channels=ChannelSettings(**channels))


def wrong_seconds(timeline, label, name, channel):
    """That `label` has on `channel` and `name` does not talk, or the other way round."""
    times = torch.arange(0, 30, 0.01)
    own = [(turn.start, turn.end) for turn in timeline.turns if (turn.speaker, turn.channel) == (label, channel)]
    found, true = (
        sum((start <= times) & (times < end) for start, end in [(0, 0), *rows]) for rows in (own, ROWS[name])
    )
    return float((found != true).sum()) / 100


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return bank_of(tmp_path_factory.mktemp("bank"), *ROWS)


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    return bank_of(tmp_path_factory.mktemp("empty"))


def test_both_sides_keep_their_overlap_despite_bleed_and_gains(bank):
    samples = (CALL + 0.15 * CALL.flip(0).roll(200, 1)) * torch.tensor([[1], [0.3]])
    timeline = gpuspk.identify(bank, (samples, RATE))
    assert max(wrong_seconds(timeline, name, name, channel) for channel, name in enumerate(["Cori", "John"])) < 1.5
    assert [*timeline.talk_time()] in (["Cori", "John"], ["John", "Cori"]) and "kept separate" in timeline.notes[0]


@pytest.mark.pretrained
def test_several_people_on_one_channel_are_told_apart(bank):
    timeline = gpuspk.identify(bank, (torch.stack([track("Cori"), track("John", "Linda")]), RATE))
    assert {(turn.speaker, turn.channel) for turn in timeline.turns} == {("Cori", 0), ("John", 1), ("Linda", 1)}


@pytest.mark.parametrize("second", [1.0, -0.5, 0.0], ids=["copy", "inverted", "dead"])
def test_channels_with_the_same_people_are_mixed(bank, second):
    mono = track("Cori", "Linda")
    found, mixed = (
        gpuspk.identify(bank, (torch.stack([mono, second * mono]), RATE), using(mode=m)) for m in ("auto", "mix")
    )
    assert found.talk_time() == pytest.approx(mixed.talk_time(), abs=0.11) and "were mixed" in found.notes[0]
    assert found.turns and all(turn.channel is None for turn in found.turns) and not mixed.notes


def test_a_side_that_joins_late_is_found_and_pieces_change_nothing(empty, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", 4 * RATE)
    samples = torch.stack([track("Cori"), track("Linda")])
    timeline = gpuspk.identify(empty, (samples, RATE), Settings(voice=VoiceSettings(count=2)))
    assert wrong_seconds(timeline, "unknown-1", "Cori", 0) + wrong_seconds(timeline, "unknown-2", "Linda", 1) < 2
    assert timeline.duration == 30


def test_given_names_win_over_the_bank_and_take_its_spelling(bank):
    timeline = gpuspk.identify(bank, (CALL, RATE), using(names=("Agent", "LINDA")))
    assert {(turn.speaker, turn.channel) for turn in timeline.turns} == {("Agent", 0), ("Linda", 1)}
    timeline = gpuspk.identify(bank, (CALL * torch.tensor([[0], [1]]), RATE), using(names=("Agent", "Caller")))
    assert {(turn.speaker, turn.channel) for turn in timeline.turns} == {("Caller", 1)}


def test_the_command_keeps_channels_through_reruns_and_corrections(tmp_path):
    bank = bank_of(tmp_path / "bank")
    path = saved(tmp_path / "call.wav", torch.stack([CALL[0], track("Linda"), CALL[1]]))
    command = [*map(str, ("identify", bank.path, path, "-o", tmp_path / "out"))]
    for more in ([], ["naming.pause=0.4"]):
        assert not main([*command, "--channels", "0,2", "--channel-names", "${Agent}, Mary Ann", *more])
        turns = json.loads((tmp_path / "out/call.json").read_text())["turns"]
        assert {(turn["speaker"], turn["channel"]) for turn in turns} == {("${Agent}", 0), ("Mary Ann", 2)}
    result = Result(bank, tmp_path / "out", "call")
    result.rename_voice("Mary Ann", "Bo")
    assert {(turn.speaker, turn.channel) for turn in result.timeline().turns} == {("${Agent}", 0), ("Bo", 2)}


def test_stereo_tracks_in_one_container(bank, tmp_path):
    path = encode(tmp_path / "call.mkv", "aac", [own.expand(2, -1).numpy() for own in CALL], RATE)
    timeline = gpuspk.identify(bank, path)
    assert {(turn.speaker, turn.channel) for turn in timeline.turns} == {("Cori", 0), ("John", 2)}


def test_a_file_per_person_is_one_meeting_of_its_folder(bank, tmp_path):
    saved(tmp_path / "show/a.wav", CALL[0].expand(2, -1))
    saved(tmp_path / "show/b.flac", CALL[1, 4 * RATE : 22 * RATE])
    (tmp_path / "show/pilot.yaml").write_text("channels:\n  - a.wav\n  - {audio: b.flac, name: Guest, offset: 4}\n")
    assert not main([*map(str, ("identify", bank.path, tmp_path / "show", "-o", tmp_path / "out"))])
    assert [path.name for path in (tmp_path / "out").glob("*.rttm")] == ["pilot.rttm"]
    timeline = gpuspk.read_timeline(tmp_path / "out/pilot.json")
    assert wrong_seconds(timeline, "Cori", "Cori", 0) + wrong_seconds(timeline, "Guest", "John", 1) < 2.5


@pytest.mark.parametrize("samples", [torch.zeros(2, 3 * RATE), CALL[:, :100], CALL[:, :0]])
@pytest.mark.parametrize("mode", ["auto", "separate"])
def test_silence_and_scraps_have_no_turns(empty, samples, mode):
    assert not gpuspk.identify(empty, (samples, RATE), using(mode=mode)).turns


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (parse_channels("left"), "no choice of channels"),
        (parse_channels("1,1"), "Name each once"),
        (parse_channels("0, 2"), "has 2 channels"),
        ({"names": ("Ann",)}, "lists 1"),
        ({"names": ("Ann", "unknown")}, "reserved"),
        ({"names": ("Ann", "Bo"), "mode": "mix"}, "not for a mix"),
    ],
)
def test_mistakes_are_named(empty, given, message):
    with pytest.raises(UserError, match=message):
        gpuspk.identify(empty, (CALL, RATE), using(**given))


@pytest.mark.parametrize("rate", [RATE, 44_100, 8_000])
def test_what_auto_mixes_is_the_mix_to_the_bit(rate):
    first, second = (own[: 7 * rate + 13] for own in CALL)
    recording = resolve_source((torch.stack([first + 0.8 * second, 0.7 * first.roll(9) + second]), rate))
    auto, mix = (torch.cat([*Streams(recording, ChannelSettings(mode)).mixed(3)]) for mode in ("auto", "mix"))
    assert auto.equal(mix)
