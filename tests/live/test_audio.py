import io

import numpy as np
import soundfile
import soxr
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.constants import RATE
from gpuspk.io.timeline import Turn
from gpuspk.live.audio import ENROLMENT_SECONDS, Capture, Decoder, Recording, UnknownSpeech, from_pcm, to_pcm
from tests.live.serving import conversation


@given(st.sampled_from([8000, 16000, 44100, 48000]), st.lists(st.integers(0, 8000), max_size=6))
def test_bytes_cut_anywhere_decode_as_the_whole(rate, cuts):
    pcm = np.random.default_rng(0).integers(-9000, 9000, 4000).astype("<i2")
    data, cuts, decoder = pcm.tobytes(), sorted(cuts), Decoder(str(rate), "s16")
    pieces = [decoder.push(data[first:last]) for first, last in zip([0, *cuts], [*cuts, None], strict=True)]
    whole = soxr.resample(pcm / 32768, rate, RATE)
    np.testing.assert_allclose(torch.cat([*pieces, decoder.flush()]), whole, atol=1e-5)


def test_samples_that_are_no_numbers_are_silence():
    data = np.array([np.nan, np.inf, 0.5], "<f4").tobytes()
    assert Decoder("16000", "f32").push(data).tolist() == [0, 0, 0.5]


def test_a_capture_counts_speech_and_not_seconds():
    capture = Capture(torch.device("cpu"))
    capture.push(conversation((None, 4), ("John", 4), (None, 4)))
    assert capture.seconds == 12
    assert 3 < capture.speech_seconds < 4.5


def test_a_capture_stops_growing(monkeypatch):
    monkeypatch.setattr("gpuspk.live.audio.ENROLMENT_SECONDS", 2)
    capture = Capture(torch.device("cpu"))
    for _ in range(3):
        capture.push(torch.zeros(RATE))
    assert capture.seconds == 2 < ENROLMENT_SECONDS


def test_only_the_latest_speech_of_the_latest_unknown_voices_is_held():
    held = UnknownSpeech(seconds=2, voices=2)
    turns = [Turn(k, k + 1, f"unknown-{n}") for k, n in enumerate([1, 2, 1, 1, 1, 3])]
    turns.insert(4, Turn(3, 4, "Ann"))  # two at once
    for second in range(6):
        held.hear(to_pcm(torch.full((RATE,), second / 8)))
        held.sort(turns, second + 0.5)
    held.sort(turns, 99)
    seconds = {who: (8 * from_pcm(pcm)).view(-1, RATE).mean(1).tolist() for who, pcm in held.voices.items()}
    assert seconds == {"unknown-1": [2, 4], "unknown-3": [5]}


def test_a_recording_is_whole_at_every_moment_and_keeps_meeting_time(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuspk.live.audio.PIECE_BYTES", 48)
    recording = Recording(tmp_path / "new" / "m.wav")
    recording.write(to_pcm(torch.tensor([0.5, 0.25])), 3)
    snapshot = recording.snapshot()
    Recording(recording.path).write(to_pcm(torch.tensor([-0.5])), 6)
    assert soundfile.read(io.BytesIO(b"".join(snapshot)))[0].tolist() == [0, 0, 0, 0.5, 0.25]
    assert soundfile.read(recording.path)[0].tolist() == [0, 0, 0, 0.5, 0.25, 0, -0.5]
