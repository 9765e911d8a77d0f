import numpy as np
import pytest
import soxr
import torch

import gpuspk
from gpuspk.constants import RATE
from gpuspk.models.diarization.online import clustering
from gpuspk.pipelines.enroll.voices import segment_voices
from gpuspk.pipelines.online import gallery
from gpuspk.settings import Settings
from tests.talk import bank_of, conversation, saved, voice, who

SAMPLES, ROWS = conversation(*[(name, 6) for name in ("Cori", "John", "Linda", "John", "Norman", "Linda", "Cori")])


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return bank_of(tmp_path_factory.mktemp("bank"), "Cori", "John")


@pytest.mark.pretrained
def test_names_and_strangers_as_they_come(bank, tmp_path, monkeypatch):
    monkeypatch.setattr(clustering, "WINDOW", 8)  # so that voices must be remembered
    timeline = gpuspk.identify(bank, saved(tmp_path / "x.wav", SAMPLES), Settings(online=True))
    rows = [(start + 3 * (index in (2, 4)), end, name) for index, (start, end, name) in enumerate(ROWS)]  # newcomers
    assert who(timeline, rows) == ["Cori", "John", "unknown-1", "John", "unknown-2", "unknown-1", "Cori"]


def test_any_pieces_give_the_file_s_decisions_within_a_second(bank, tmp_path):
    samples = SAMPLES[: 20 * RATE + 123]
    listener, decisions, heard = gpuspk.Listener(bank), [], 0
    sizes = torch.randint(0, 3000, (400,), generator=torch.Generator().manual_seed(0))
    for piece in samples.tensor_split(sizes.cumsum(0)):
        decisions += listener.push(piece.numpy())
        heard += len(piece)
        assert listener.now is None or listener.now.end <= heard / RATE
        assert heard / RATE - (decisions[-1].end if decisions else 0) < 1.0 + 1e-9
    decisions += listener.flush()
    assert [decision.start for decision in decisions] == pytest.approx([tick / 10 for tick in range(200)])
    whole = gpuspk.identify(bank, saved(tmp_path / "x.wav", samples), Settings(online=True))
    assert listener.timeline().turns == whole.turns


@pytest.mark.pretrained
def test_someone_enrolled_meanwhile_is_named_at_once(tmp_path):
    bank = bank_of(tmp_path)
    listener, (samples, _) = gpuspk.Listener(bank), conversation(("Linda", 12))
    assert {decision.speaker for decision in listener.push(samples[: 8 * RATE])} == {None, "unknown", "unknown-1"}
    gpuspk.enroll_samples(bank, "Linda", voice("Linda", "enroll"), "test")
    listener.reload()
    assert {decision.speaker for decision in listener.push(samples[8 * RATE :])[10:]} - {None} == {"Linda"}


def test_another_rate_and_a_bank_s_path_give_the_same(bank):
    samples, listener = soxr.resample(SAMPLES[: 6 * RATE].numpy(), RATE, 44_100), gpuspk.Listener(bank.path)
    decisions = listener.push((samples[:50_000], 44_100)) + listener.push((samples[50_000:], 44_100)) + listener.flush()
    assert len(decisions) == 60 and [decision.speaker for decision in decisions].count("Cori") > 40
    with pytest.raises(gpuspk.UserError, match="the same in every push"):
        listener.push(samples)


@pytest.mark.pretrained
def test_a_stranger_is_unknown_from_the_start_and_then_gets_their_opening_words(bank):
    listener = gpuspk.Listener(bank)
    listener.push(SAMPLES)
    revised = listener.timeline(revised=True)
    names = ["Cori", "John", "unknown-1", "John", "unknown-2", "unknown-1", "Cori"]
    assert who(revised, [(start, start + 1, name) for start, _, name in ROWS]) == names
    for start, end, _ in (ROWS[2], ROWS[4]):
        named = (turn for turn in listener.timeline().turns if not turn.speaker.startswith("unknown"))
        assert sum(max(0, min(turn.end, end) - max(turn.start, start)) for turn in named) < 1


@pytest.mark.pretrained
def test_two_who_talk_at_once_both_get_turns(bank):
    samples, _ = conversation(("Cori", 6), ("John", 14))
    samples[14 * RATE : 21 * RATE] += voice("Cori", "talk")[10 * RATE : 17 * RATE]
    listener = gpuspk.Listener(bank)
    listener.push(samples)
    turns = listener.timeline().turns
    talkers = [{turn.speaker for turn in turns if turn.start < tick / 10 + 0.05 < turn.end} for tick in range(210)]
    assert talkers[140:].count({"Cori", "John"}) >= 15 and sum(len(own) > 1 for own in talkers[:135]) <= 5


def test_a_large_bank_s_shortlist_has_the_odds_of_the_whole(bank, monkeypatch):
    whole = gallery.Gallery(bank, Settings())
    heard = segment_voices(whole.embedder, [voice("John", "talk")[: 2 * RATE].to(whole.device)])
    odds, people = whole.identity(heard)
    monkeypatch.setattr(gallery, "SHORTLIST", 1)
    best, (person,) = whole.identity(heard)
    assert whole.names[person] == "John" and float(best) == pytest.approx(
        float(odds[0, people.index(person)]), abs=1e-3
    )


def test_blocks_as_sound_libraries_give_them_and_a_listener_that_goes_on_after_a_flush(bank):
    pcm = (soxr.resample(SAMPLES[: 6 * RATE].numpy(), RATE, 48_000) * 32767).astype("int16")
    listener = gpuspk.Listener(bank)
    listener.push((torch.full((4800,), 1e30), 48_000))
    for block in (np.frombuffer(pcm.tobytes(), "int16"), pcm[:, None]):
        decisions = listener.push((block, 48_000)) + listener.flush()
        assert [decision.speaker for decision in decisions].count("Cori") > 40
    with pytest.raises(gpuspk.UserError, match="int64, whose full scale"):
        listener.push((pcm.tolist(), 48_000))


def test_integer_samples_are_refused(bank):
    with pytest.raises(gpuspk.UserError, match="one channel of floats"):
        gpuspk.Listener(bank).push(torch.zeros(100, dtype=torch.int16))
