import numpy as np
import pytest
import soundfile
import torch

from gpuspk.errors import UserError
from gpuspk.ops.mfcc import MfccSettings, cepstra, deltas, mel_energies, mfcc, power_spectra

HCOPY = {
    1: MfccSettings(filters=23, preemphasis=0, energy="c0"),
    2: MfccSettings(filters=23, preemphasis=0),
    3: MfccSettings(filters=23, preemphasis=0, low=20),
    4: MfccSettings(filters=23),
    6: MfccSettings(filters=24, low=125, high=7800, energy="c0"),
}


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)) / 10


@pytest.mark.parametrize("number", HCOPY)
def test_matches_hcopy(shared, number):
    samples, _ = soundfile.read(shared / "data/htk/test.wav", dtype="float32")
    expected = np.fromfile(shared / f"data/htk/test.wav.fea_htk.{number}", ">f4", offset=12).reshape(-1, 39)
    np.testing.assert_allclose(mfcc(torch.from_numpy(samples), HCOPY[number]), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("shape", [(2, 3, 4000), (2, 200_000), (70, 3000)])
def test_pieces_and_batches_equal_the_stages_on_the_whole(shape):
    settings = MfccSettings(window=0.03, cepstra=19, energy="none", deltas=0)
    samples = noise(*shape)
    whole = cepstra(mel_energies(power_spectra(samples.double(), settings), settings), settings)
    assert whole.shape == (*shape[:-1], (shape[-1] - 480) // 160 + 1, 19)
    torch.testing.assert_close(mfcc(samples, settings).double(), whole, atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ["f4", "f8", ">f4", "i2", "i4"])
def test_an_array_gives_an_array(kind):
    samples = (noise(2, 4000) * 32768).round() / 32768
    scale = {"i2": 2**15, "i4": 2**31}.get(kind, 1)
    found = mfcc((samples.numpy() * scale).astype(kind))
    assert isinstance(found, np.ndarray)
    np.testing.assert_allclose(found, mfcc(samples), atol=1e-3)


def test_any_rate_gives_the_frames_of_16_khz():
    def chord(rate):
        return np.sin(2 * np.pi * np.arange(rate)[:, None] / rate * np.arange(110, 6000, 110)).mean(1)

    settings = MfccSettings(high=6000)
    found = mfcc((np.c_[chord(44_100), chord(44_100)], 44_100), settings)
    np.testing.assert_allclose(found[1, 9:-9], mfcc(chord(16_000), settings)[9:-9], atol=0.02)
    with pytest.raises(UserError, match="rate"):
        mfcc((chord(8000), 8))


def test_digital_silence_is_zero():
    assert mfcc(torch.zeros(1000), MfccSettings()).eq(0).all()


@pytest.mark.parametrize(("shape", "expected"), [((0,), (0, 39)), ((2, 399), (2, 0, 39)), ((0, 400), (0, 1, 39))])
def test_too_little_audio_gives_no_frames(shape, expected):
    assert mfcc(torch.zeros(shape), MfccSettings()).shape == expected


def test_the_derivative_of_a_ramp_is_its_slope():
    torch.testing.assert_close(deltas(3.0 * torch.arange(10)[:, None])[2:-2], torch.full((6, 1), 3.0))


@pytest.mark.parametrize("wrong", [{"step": 0}, {"high": 9000}, {"cepstra": 26}, {"energy": "E"}, {"deltas": -1}])
def test_settings_out_of_range_are_refused(wrong):
    with pytest.raises(UserError, match=next(iter(wrong))):
        MfccSettings(**wrong)
