"""The whole method, in a room made by another simulator than the one that its network was trained on."""

from dataclasses import replace

import pytest
import torch
import yaml

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.meeting.load import load_meeting
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.io.tables import write_table
from gpuspk.pipelines.array.spans import Spans
from gpuspk.pipelines.array_beams import write_beams
from gpuspk.pipelines.identify import gather, identify
from gpuspk.settings import Settings, Sizes, SpatialSettings
from tests.archives import VOICES
from tests.paper_room import ARRAYS, heard, room_bank

SECONDS = 12.3
MOUTHS = torch.tensor([[2.1, 1.4, 1.15], [3.8, 2.2, 1.55], [2.4, 3.1, 1.3], [3.3, 1.3, 1.2]])  # the last says nothing
TALKS = [("Cori", 0, 0.0, 4.0), ("John", 1, 3.0, 7.5), ("Linda", 2, 8.3, SECONDS)]
CPU = Settings(device="cpu")


def spoken(name, start, end):
    dry = torch.zeros(round(SECONDS * RATE))
    first, last = round(start * RATE), round(end * RATE)
    dry[first:last] = read_audio(VOICES / name / "talk.opus")[RATE : RATE + last - first]
    return dry


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return room_bank(tmp_path_factory.mktemp("bank"))


@pytest.fixture(scope="module")
def dry():
    return torch.stack([spoken(name, start, end) for name, _, start, end in TALKS])


@pytest.fixture(scope="module")
def sound(dry):
    return heard(dry, MOUTHS[:3], ARRAYS["T"])


def meeting(folder, sound, microphones=ARRAYS["T"], more=(), **positions):
    write_audio(folder / "T.wav", sound)
    arrays = [{"name": "T", "audio": "T.wav", "microphones": microphones.tolist()}, *more]
    (folder / "m.yaml").write_text(
        yaml.safe_dump({"arrays": arrays, **(positions or {"seats": MOUTHS[:, :2].tolist()})})
    )
    return folder / "m.yaml"


def error(timeline, talks=TALKS):
    """Missed and false speech per name, as a share of all speech."""
    times = torch.arange(0, timeline.duration, 0.01)
    found = [(turn.speaker, None, turn.start, turn.end) for turn in timeline.turns]

    def talk(turns, name):
        return sum(((start <= times) & (times < end) for own, _, start, end in turns if own == name), times < 0)

    wrong = sum(int((talk(found, name) != talk(talks, name)).sum()) for name in {turn[0] for turn in found + talks})
    return 0.01 * wrong / sum(end - start for *_, start, end in talks)


def test_talk_from_the_first_sample_and_overlap_are_found_and_named(bank, sound, tmp_path):
    timeline = identify(bank, meeting(tmp_path, sound), CPU)
    assert error(timeline) < 0.1 and timeline.notes == () and timeline.duration == pytest.approx(SECONDS)
    assert {(turn.speaker, turn.person) for turn in timeline.turns} == {(name, str(seat)) for name, seat, *_ in TALKS}


def test_spans_together_equal_spans_alone(bank, sound, tmp_path):
    """With people who come and go, a microphone that fails midway, and a last span that is short."""
    stays = [("a", 0, 0, 5), ("b", 1, 2, 13), ("c", 2, 7, 13), ("d", 3, 10, 13)]
    rows = [(t, name, *MOUTHS[seat, :2].tolist()) for name, seat, first, last in stays for t in range(first, last + 1)]
    write_table(tmp_path / "t.csv", ("time", "person", "x", "y"), rows)
    broken = sound.clone()
    broken[2, 4 * RATE : 6 * RATE] = 0
    path, short = meeting(tmp_path, broken, tracks="t.csv"), replace(CPU, spatial=SpatialSettings(span_seconds=2))
    alone, together = (gather(bank, path, replace(short, sizes=Sizes(1, seconds))) for seconds in (0.7, 9))
    torch.testing.assert_close(together.speech.sigmoid(), alone.speech.sigmoid(), atol=1e-3, rtol=0)
    torch.testing.assert_close(together.identity, alone.identity, atol=1e-2, rtol=0)
    assert together.notes == alone.notes and "left out for 2 s" in alone.notes[0]


def test_the_level_does_not_move_the_evidence(bank, sound, tmp_path):
    usual = gather(bank, meeting(tmp_path, sound), CPU)
    quiet = gather(bank, meeting(tmp_path, sound / 16), CPU)
    torch.testing.assert_close(quiet.speech.sigmoid(), usual.speech.sigmoid(), atol=0.02, rtol=0)


def test_rough_seats_and_an_empty_bank(sound, tmp_path):
    seats = MOUTHS[:, :2] + 0.3 * torch.tensor([[-0.7, 0.7], [0, 1], [1, 0], [0, -1]])
    timeline = identify(Bank(tmp_path / "bank", create=True), meeting(tmp_path, sound, seats=seats.tolist()), CPU)
    assert error(timeline, [(f"unknown-{seat + 1}", seat, start, end) for _, seat, start, end in TALKS]) < 0.12


def test_two_arrays_find_the_mouths_and_their_heights(dry, tmp_path):
    second = ARRAYS["T"] + torch.tensor([0.8, 1.1, 0.2])
    sound = heard(dry, MOUTHS[:3], torch.cat([ARRAYS["T"], second]))
    write_audio(tmp_path / "B.wav", sound[8:])
    more = [{"audio": "B.wav", "microphones": second.tolist()}]
    source = load_meeting(meeting(tmp_path, sound[:8], more=more, seats=(MOUTHS[:, :2] + 0.2).tolist()))
    *_, last = Spans(source, source.given_tracks(), CPU)
    assert (last.features.mouths[-1] - MOUTHS)[1:3].abs().max() < 0.12


def test_faulty_microphones_are_left_out_and_reported(bank, sound, tmp_path):
    torch.manual_seed(0)
    broken = sound.clone()
    broken[0], broken[3], broken[5, 8 * RATE :] = 0, 0.3 * torch.randn(sound.shape[1]), -sound[5, 8 * RATE :]
    write_audio(tmp_path / "B.wav", 0 * sound[:4])
    more = [{"name": "B", "audio": "B.wav", "microphones": ARRAYS["A"].tolist()}]
    timeline = identify(bank, meeting(tmp_path, broken, more=more), CPU)
    assert error(timeline) < 0.15
    for words in (
        "channel 0 (from 0) was silent",
        "3 (from 0) was much noisier",
        "5 (from 0) was out of step",
        "B was left",
    ):
        assert sum(words in note for note in timeline.notes) == 1


def test_a_voice_from_nowhere_and_clatter_at_a_seat_make_no_turn(bank, dry, tmp_path):
    torch.manual_seed(0)
    knocks = 0.3 * torch.randn(dry.shape[1]) * (-(torch.arange(dry.shape[1]) % 5000) / 300).exp()
    sources = torch.stack([dry[0], dry[2], knocks * (torch.arange(len(knocks)) > 4 * RATE)])
    places = torch.stack([MOUTHS[0], torch.tensor([4.2, 4.2, 1.5]), MOUTHS[3] - torch.tensor([0, 0, 0.3])])
    assert error(identify(bank, meeting(tmp_path, heard(sources, places, ARRAYS["T"])), CPU), TALKS[:1]) < 0.1


def test_one_voice_is_not_given_to_two_people_in_line(bank, tmp_path):
    behind = MOUTHS[0].lerp(ARRAYS["T"].mean(0), -0.9)
    seats = [MOUTHS[0, :2].tolist(), behind[:2].tolist()]
    sound = heard(spoken("Cori", 0, SECONDS)[None], MOUTHS[:1], ARRAYS["T"])
    timeline = identify(bank, meeting(tmp_path, sound, seats=seats), CPU)
    assert error(timeline, [("Cori", 0, 0, SECONDS)]) < 0.1 and "in line" in timeline.notes[0]


def test_one_who_talks_standing_and_walking_is_followed(bank, tmp_path):
    times = torch.arange(0, SECONDS, 0.25)  # half a metre a second, round the far side of the table
    path = torch.stack(
        [2.8 + 1.4 * (times / 2.8 - 1.5).cos(), 2.2 + 1.4 * (times / 2.8 - 1.5).sin(), 0 * times + 1.6], 1
    )
    dry = spoken("John", 1, 8)
    steps = torch.arange(len(dry)) // (RATE // 4) == torch.arange(len(times))[:, None]
    rows = [(t + 0.125, "walker", x, y) for t, (x, y, _) in zip(times.tolist(), path.tolist(), strict=True)]
    rows += [(t, "sitter", *MOUTHS[0, :2].tolist()) for t in times.tolist()]
    write_table(tmp_path / "t.csv", ("time", "person", "x", "y"), rows)
    sound = heard((dry * steps)[4:32], path[4:32], ARRAYS["T"])
    assert error(identify(bank, meeting(tmp_path, sound, tracks="t.csv"), CPU), [("John", 0, 1, 8)]) < 0.15


def test_lasers_that_find_nobody_give_no_turn(bank, sound, tmp_path, monkeypatch):
    nobody = Tracks.from_grid(torch.arange(5), [], torch.zeros(5, 0, 2), tracked=True)
    monkeypatch.setattr("gpuspk.pipelines.array.gather.locate", lambda *_: nobody)
    assert identify(bank, meeting(tmp_path, sound[:, :RATE]), CPU).turns == ()


def test_one_who_returns_under_a_new_track_to_another_seat_keeps_their_name(bank, sound, tmp_path):
    again = heard(spoken("Cori", 3, 9)[None], MOUTHS[3:], ARRAYS["T"])
    stays = [("a", 0, 0, 5), ("b", 1, 0, 13), ("c", 2, 7, 13), ("d", 3, 26, 37)]
    rows = [(t, name, *MOUTHS[seat, :2].tolist()) for name, seat, first, last in stays for t in range(first, last + 1)]
    write_table(tmp_path / "t.csv", ("time", "person", "x", "y"), rows)
    timeline = identify(bank, meeting(tmp_path, torch.cat([sound, sound, again], 1), tracks="t.csv"), CPU)
    assert {(t.speaker, t.person) for t in timeline.turns} == {
        ("Cori", "a"),
        ("John", "b"),
        ("Linda", "c"),
        ("Cori", "d"),
    }


def test_a_large_array_with_heights_counted_from_the_table(bank, dry, tmp_path):
    torch.manual_seed(0)
    microphones = ARRAYS["T"].mean(0) + (torch.rand(26, 3) - 0.5) * torch.tensor([0.3, 0.3, 0])
    path = meeting(tmp_path, heard(dry, MOUTHS[:3], microphones), microphones * torch.tensor([1, 1, 0]))
    timeline = identify(bank, path, CPU)
    assert error(timeline) < 0.1 and "table" in timeline.notes[0]


@pytest.mark.parametrize("samples", [100, 20_000])
def test_silence_gives_no_turn(bank, tmp_path, samples):
    assert identify(bank, meeting(tmp_path, torch.zeros(8, samples)), CPU).turns == ()


def test_refusals_name_the_remedy(bank, sound, tmp_path):
    with pytest.raises(UserError, match="Leave out online=true"):
        identify(bank, meeting(tmp_path, sound), replace(CPU, online=True))
    with pytest.raises(UserError, match="65 people"):
        identify(bank, meeting(tmp_path, sound, seats=[[2 + k % 8 / 2, k // 8 / 2] for k in range(65)]), CPU)
    with pytest.raises(UserError, match="recording itself"):
        identify(bank, meeting(tmp_path, sound[:1], ARRAYS["T"][:1]), CPU)


def test_beams_are_in_time_and_cleaner_than_a_microphone(bank, dry, sound, tmp_path):
    path = meeting(tmp_path, sound)
    timeline = identify(bank, path, CPU).renamed({"Cori": "../A B", "John": "??a_b"})
    files = write_beams(load_meeting(path), timeline, tmp_path / "beams", CPU)
    assert len({file.name.casefold() for file in files}) == 3 and sorted(files) == sorted(
        (tmp_path / "beams").iterdir()
    )
    beam = read_audio(tmp_path / "beams" / "Linda.flac")
    direct = dry[2].roll(round(float((MOUTHS[2] - ARRAYS["T"][0]).norm()) / 343 * RATE))
    similarity = [torch.cosine_similarity(audio, direct, dim=0) for audio in (beam, sound[0])]
    assert similarity[0] > max(0.7, similarity[1] + 0.15)
