import pytest
import torch
from torch.nn.functional import one_hot

from gpuspk.models.diarization.discriminant import voice_scores, whitened_spectra
from gpuspk.models.diarization.resegmentation import speech_terms
from gpuspk.models.segmentation.segmenter import STEP, Segmentation

FRAMES = 1200
TALKER = torch.arange(FRAMES) // 60 % 2
SOLO = Segmentation(torch.full((FRAMES, 1), 6.0), torch.full((FRAMES, 1), -6.0))


def from_seats(seats):
    """Noise that comes from each frame's seat, through that seat's own echoes."""
    generator = torch.Generator().manual_seed(0)
    echoes = torch.fft.rfft(torch.randn(2, 400, generator=generator), FRAMES * STEP)
    heard = torch.fft.irfft(echoes * torch.fft.rfft(torch.randn(FRAMES * STEP, generator=generator)))
    return heard.view(2, FRAMES, STEP)[seats, torch.arange(FRAMES)].flatten()


def scores(wave):
    """With only the first half labelled."""
    return voice_scores(whitened_spectra(wave, SOLO), one_hot(TALKER) * (torch.arange(FRAMES) < 600.0)[:, None].float())


@pytest.mark.parametrize("gain", [1e-4, 1.0])
def test_unlabelled_frames_go_to_their_seat_at_any_level(gain):
    assert (scores(gain * from_seats(TALKER)).argmax(1) == TALKER)[600:].float().mean() > 0.97


def test_it_says_little_of_voices_that_sound_the_same():
    assert scores(from_seats(0 * TALKER)).diff().abs().mean() < 0.2 < 5 < scores(from_seats(TALKER)).diff().abs().mean()


def test_digital_silence_gives_no_opinion():
    assert not scores(torch.zeros(FRAMES * STEP)).any()


def test_a_detector_that_does_not_follow_the_first_is_not_heard():
    first, unrelated = 8.0 * TALKER - 4, 8.0 * (torch.arange(FRAMES) % 2) - 4
    terms = speech_terms(SOLO._replace(speech=torch.stack([first, first, unrelated], 1)))
    torch.testing.assert_close(terms[:, :3], torch.stack([first, first, 0 * first], 1), atol=1e-3, rtol=0)
