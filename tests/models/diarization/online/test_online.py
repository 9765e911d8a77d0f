import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.models.calibration import EmbedderCalibration, weighted
from gpuspk.models.diarization.clustering import Clustering, merge_terms
from gpuspk.models.diarization.online import clustering, segments
from gpuspk.models.diarization.online.diarizer import OnlineDiarizer
from gpuspk.models.diarization.online.discriminant import WIDTH
from gpuspk.models.segmentation.vad import TICK, TickDetector, speech_odds
from tests.talk import conversation

CALIBRATION = EmbedderCalibration(1.6, (), (27.0, -23.4, 6.1), 2.0)


def talk(diarizer, talkers, seats=0.3):
    """A second of each: its embedding and its spectra are those of the talker, in noise."""
    rng = np.random.default_rng(0)
    voices, spectra = rng.normal(size=(64, 192)), seats * rng.normal(size=(64, WIDTH))
    for talker in talkers:
        for _ in range(10):
            diarizer.hear((spectra[talker] + rng.normal(size=WIDTH)).astype(np.float32))
        embedding = (voices[talker] + rng.normal(size=192)).astype(np.float32)
        span = range(diarizer.ticks - 10, diarizer.ticks)
        diarizer.add(span, embedding / np.linalg.norm(embedding), np.full(10, -4.0))
    return spectra


@pytest.mark.parametrize("seats", [0.0, 0.3])
def test_voices_are_told_apart_with_or_without_seats_and_memory_stays_flat(seats):
    diarizer = OnlineDiarizer(Clustering(CALIBRATION), 192)
    talk(diarizer, np.arange(120) // 5 % 3, seats)
    assert diarizer.clustering.seconds == pytest.approx([40, 40, 40])
    assert len(diarizer.clustering.parts) <= clustering.WINDOW + 3
    assert diarizer.chances([diarizer.ticks - 5])[0][2] > 0.9


@pytest.mark.parametrize("seat", [0, 1])
def test_a_familiar_seat_tells_who_talks_before_their_segment_comes(seat):
    diarizer = OnlineDiarizer(Clustering(CALIBRATION), 192)
    spectra, rng = talk(diarizer, np.arange(30) // 5 % 3), np.random.default_rng(1)
    for spectrum in [None] * 6 + [*(spectra[seat] + rng.normal(size=(4, WIDTH))).astype(np.float32)]:
        diarizer.hear(spectrum)
    (chances,) = diarizer.chances([diarizer.ticks - 1])
    assert chances.index(max(chances)) == seat


def test_a_segment_s_odds_are_those_of_clustering_against_its_voice_without_it(monkeypatch):
    monkeypatch.setattr(clustering, "SEAT", 0.0)
    monkeypatch.setattr(clustering, "DILUTION", 0.0)
    diarizer = OnlineDiarizer(Clustering(CALIBRATION), 192)
    talk(diarizer, [0, 0, 1, 1, 0])
    *others, last = diarizer.clustering.parts
    groups = [[last], *([part for part in others if part.voice == voice] for voice in diarizer.clustering.ids)]
    sums = torch.from_numpy(np.array([sum(part.embedding for part in own) for own in groups])).double()
    terms = merge_terms(sums @ sums.T, torch.tensor([float(len(own)) for own in groups]), CALIBRATION.settled)
    expected = weighted(terms, CALIBRATION.merge)[0, 1:]
    assert diarizer.clustering.odds([last])[0] == pytest.approx(expected.numpy(), abs=1e-3)


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 25)), max_size=8))
def test_segments_are_short_and_on_time_and_leave_little_speech_out(runs):
    speech = [talks for talks, ticks in [*runs, (False, 2)] for _ in range(ticks)]
    cutter, left = segments.Cutter(0.0), []
    for tick, talks in enumerate(speech):
        found, segment = cutter.push(5.0 if talks else -5.0)
        assert found == talks
        left += [tick] * talks
        if segment:
            assert segments.SHORTEST <= len(segment) <= segments.LENGTH and tick - segment.stop < segments.PAUSE
            assert speech[segment[-1]]
            left = [other for other in left if other not in segment]
    assert not any({*range(tick, tick + segments.SHORTEST)} <= {*left} for tick in left)


@given(st.lists(st.integers(0, 40_000), max_size=5))
def test_ticks_of_any_pieces_have_the_odds_of_the_whole(cuts):
    samples, detector = conversation(("John", 1))[0][:41_000], TickDetector(torch.device("cpu"))
    *pieces, last = samples.tensor_split(sorted(cuts))
    odds = [own for piece in pieces for own in detector.push(piece)] + detector.push(last, last=True)
    whole = speech_odds(samples)[: len(samples) // TICK * 10].view(-1, 10).mean(1)
    assert odds == pytest.approx(whole.tolist(), abs=1e-3)
