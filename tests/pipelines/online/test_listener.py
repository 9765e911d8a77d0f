import pytest
import torch

import gpuspk
from gpuspk.constants import RATE
from gpuspk.models.diarization.online import clustering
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
    rows = [(start + 2 * (index in (2, 4)), end, name) for index, (start, end, name) in enumerate(ROWS)]  # newcomers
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


def test_integer_samples_are_refused(bank):
    with pytest.raises(gpuspk.UserError, match="one channel of floats"):
        gpuspk.Listener(bank).push(torch.zeros(100, dtype=torch.int16))
