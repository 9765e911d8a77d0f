import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.models.spectra import Analysis, Synthesis
from tests.whole_stft import istft, stft


def noise(channels, length):
    return torch.randn(channels, length, generator=torch.Generator().manual_seed(length))


def test_frame_k_is_the_windowed_dft_around_sample_k_hops():
    samples = noise(2, 100)
    window = np.sin(np.pi * (np.arange(16) + 0.5) / 16)
    expected = np.fft.rfft(samples.double().numpy()[:, 5 * 8 - 8 : 5 * 8 + 8] * window)
    np.testing.assert_allclose(stft(samples, 16)[..., 5].T, expected, atol=1e-5)


@given(st.integers(1, 300), st.sampled_from([8, 20, 64]))
def test_the_inverse_restores_every_sample(length, size):
    samples = noise(3, length)
    torch.testing.assert_close(istft(stft(samples, size), length), samples)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=5))
def test_blocks_equal_the_whole(groups):
    samples = noise(2, 30 * sum(groups))
    analysis, synthesis = Analysis(20, 2), Synthesis(20)
    blocks = samples.split([30 * count for count in groups], 1)
    spectra = [torch.cat([*analysis.push_groups(block, 30)], -1) for block in blocks]
    torch.testing.assert_close(torch.cat(spectra, -1), stft(samples, 20)[..., :-1])
    by_frame = torch.cat([*map(Analysis(20, 2).push, blocks)], 1)
    torch.testing.assert_close(by_frame.permute(2, 0, 1), torch.cat(spectra, -1))
    torch.testing.assert_close(torch.cat([*map(synthesis.push, spectra)], -1), samples[:, :-10])
