import tracemalloc

import numpy as np
import pytest
import soxr
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.audio import Resampler, open_audio, read_audio, write_audio
from tests.io.media import noise, save, snr, tone


@pytest.mark.parametrize("rate", [8000, 11025, 16001, 22050, 44100, 48000, 96000])
def test_any_rate_gives_the_same_signal_without_seams(tmp_path, rate):
    audio = open_audio(save(tmp_path / "a.wav", tone(5, rate), rate, subtype="FLOAT"))
    blocks = [*audio.mono_blocks(0.7)]
    assert [len(block) for block in blocks] == [11200] * 7 + [1600]
    assert np.abs(torch.cat(blocks).numpy() - tone(5))[:-200].max() < 1e-4
    assert (audio.native_rate, audio.bandwidth) == (rate, min(rate, 16000) / 2)


@given(cuts=st.lists(st.integers(0, 9000), max_size=5), rate=st.sampled_from([8000, 16000, 44100]))
def test_resampling_in_pieces_equals_the_whole(cuts, rate):
    signal, resampler = noise(9000), Resampler(rate)
    pieces = [resampler.push(torch.from_numpy(piece)) for piece in np.split(signal, sorted(cuts))]
    found = torch.cat([*pieces, resampler.push(torch.empty(0), last=True)])
    np.testing.assert_allclose(found, soxr.resample(signal, rate, 16000), atol=1e-6)


@pytest.mark.parametrize("seconds", [0.001, 0.33, 2, 100])
def test_blocks_are_the_file_bit_for_bit(tmp_path, seconds):
    signal = noise(5, 4001 if seconds < 0.1 else 70001)
    blocks = [*open_audio(save(tmp_path / "a.wav", signal)).blocks(seconds)]
    assert all(block.shape == (5, round(seconds * 16000)) for block in blocks[:-1])
    assert all(block.is_contiguous() and block.dtype == torch.float32 for block in blocks)
    assert np.array_equal(torch.cat(blocks, 1), signal)


def test_memory_does_not_grow_with_length(tmp_path):
    peaks = []
    for seconds in (10, 100):
        audio = open_audio(save(tmp_path / "a.wav", np.tile(noise(2, 16001), seconds), 16001))
        tracemalloc.start()
        assert sum(map(len, audio.mono_blocks(1))) == seconds * 16000
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.25 * peaks[0] < 4e6


@pytest.mark.parametrize("gains", [(1, 1), (1, 0), (0, 1), (1, -1), (0, 1, -1, 1)])
def test_silent_and_inverted_channels_give_the_mono_signal(tmp_path, gains):
    hiss = noise(len(gains), 80000) / 3000
    path = save(tmp_path / "a.wav", np.outer(gains, tone(5)) + hiss, subtype="FLOAT")
    assert snr(read_audio(path), tone(5)) > 50


def test_speakers_on_their_own_channels_both_keep_their_level(tmp_path):
    left, right = np.pad(tone(3), (0, 48000)), np.pad(tone(3, hertz=700), (48000, 0))
    assert snr(read_audio(save(tmp_path / "a.wav", np.stack([left, right]))), left + right) > 60


def test_an_offset_is_removed_even_around_a_dropout(tmp_path):
    signal = tone(8) + noise(128000) / 30
    shifted = signal + 0.2
    shifted[16000:32000] = shifted[70000:86000] = 0
    found = read_audio(save(tmp_path / "a.wav", shifted)).numpy()
    assert snr(found[shifted != 0], signal[shifted != 0]) > 45


def test_clipped_audio_is_kept_as_it_is(tmp_path):
    clipped = (20 * tone()).clip(-1, 32767 / 32768)
    assert snr(read_audio(save(tmp_path / "a.wav", clipped)), clipped) > 80


@pytest.mark.parametrize("value", [0, np.nan, np.inf, 1e30])
@pytest.mark.parametrize("rate", [16000, 48000])
def test_a_bad_second_does_not_spoil_what_follows(tmp_path, value, rate):
    signal = np.stack([tone(5, rate)] * 2)
    signal[:, rate : 2 * rate] = value
    audio = open_audio(save(tmp_path / "a.wav", signal, rate, subtype="FLOAT"))
    found = torch.cat([*audio.mono_blocks(1)])
    assert found[16200:31800].abs().max() < 1e-4
    assert snr(found[32200:], tone(5)[32200:-200]) > 60
    assert bool(audio.notes) == (value != 0)


def test_floats_on_the_scale_of_integers_are_scaled(tmp_path):
    assert snr(read_audio(save(tmp_path / "a.wav", tone() * 32768, subtype="FLOAT")), tone()) > 100


@pytest.mark.parametrize("name", ["a.wav", "a.w64", "a.ogg"])
def test_a_recording_of_no_samples_has_no_blocks(tmp_path, name):
    audio = open_audio(save(tmp_path / name, np.zeros((2, 0)), 44100))
    assert [*audio.blocks(1)] == [*audio.mono_blocks(1)] == []
    assert read_audio(tmp_path / name).shape == (0,)


def test_files_of_unequal_rate_and_length_join_as_channels_in_the_order_asked(tmp_path):
    pair = noise(2, 50000)
    paths = [save(tmp_path / "a.flac", pair), save(tmp_path / "b.wav", tone(2, 48000), 48000)]
    found = torch.cat([*open_audio(paths, channels=[2, 1]).blocks(1)], 1).numpy()
    assert np.array_equal(found[1], pair[1])
    assert snr(found[0], np.pad(tone(2), (0, 18000))) > 35
    with pytest.raises(UserError, match="from 0 to 2"):
        open_audio(paths, channels=[1, 2, 3])


def test_limits_and_wrong_paths_are_named(tmp_path):
    with pytest.raises(UserError, match=f"many.wav.*limit is {limits.CHANNELS}"):
        open_audio(save(tmp_path / "many.wav", noise(limits.CHANNELS + 1, 10)))
    with pytest.raises(UserError, match=r"slow\.wav has a rate of 1 Hz"):
        open_audio(save(tmp_path / "slow.wav", noise(10), 1))
    with pytest.raises(UserError, match=r"gone\.wav.*no such file"):
        open_audio(tmp_path / "gone.wav")


def test_written_audio_comes_back_exactly(tmp_path):
    quiet = torch.from_numpy(tone()) * 1e-6
    write_audio(tmp_path / "new" / "a.wav", quiet)
    assert torch.equal(read_audio(tmp_path / "new" / "a.wav"), quiet)
