import struct
import subprocess
import sys
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.errors import UserError
from gpuspk.io.audio import open_audio, read_audio
from gpuspk.io.audio.clock import StreamClock
from gpuspk.io.audio.decoders import clock_shifts
from gpuspk.io.paths import is_audio
from tests.io.media import encode, noise, save, snr, tone


def read(path):
    audio = open_audio(path)
    return torch.cat([*audio.blocks(1)], 1).numpy(), " ".join(audio.notes)


@pytest.mark.parametrize(
    ("name", "kind", "subtype", "decibels"),
    [
        ("a.wav", "WAV", "PCM_U8", 25),
        ("A.WAV", "WAV", "PCM_16", 70),
        ("a.wav", "WAVEX", "PCM_24", 110),
        ("a.wav", "WAV", "PCM_32", 130),
        ("a.wav", "WAV", "FLOAT", 130),
        ("a.wav", "WAV", "DOUBLE", 130),
        ("a.wav", "WAV", "ULAW", 30),
        ("a.wav", "WAV", "IMA_ADPCM", 25),
        ("a.wav", "RF64", "PCM_16", 70),
        ("a.w64", "W64", "PCM_24", 110),
        ("a.aiff", "AIFF", "PCM_16", 70),
        ("a.caf", "CAF", "PCM_16", 70),
        ("a.Flac", "FLAC", "PCM_24", 110),
        ("a.sph", "NIST", "PCM_16", 70),
        ("a.ogg", "OGG", "VORBIS", 25),
        ("a.opus", "OGG", "OPUS", 15),
        ("a.MP3", "MP3", "MPEG_LAYER_III", 20),
        ("really an mp3.wav", "MP3", "MPEG_LAYER_III", 20),
        ("José 会議 a=b,(1)#${x}%d:.flac", "FLAC", "PCM_16", 70),
    ],
)
def test_formats_give_the_signal_on_time(tmp_path, name, kind, subtype, decibels):
    path = save(tmp_path / name, tone(), format=kind, subtype=subtype)
    samples, notes = read(path)
    assert is_audio(path) and not notes
    assert samples.shape[1] == pytest.approx(48000, abs=1024)
    assert snr(samples[0], tone(2.95)) > decibels


@pytest.mark.parametrize(
    ("name", "codec"), [("a.m4a", "aac"), ("a.mp4", "aac"), ("a.mkv", "flac"), ("a.webm", "libopus"), ("a.mov", "alac")]
)
def test_containers_give_the_signal_on_time(tmp_path, name, codec):
    path = encode(tmp_path / name, codec, [np.stack([tone(rate=48000)] * 2)])
    audio = open_audio(path)
    assert is_audio(path) and (audio.channels, audio.native_rate) == (2, 48000)
    assert audio.seconds == pytest.approx(3, abs=0.1)
    assert snr(read_audio(path), tone()) > 20


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "alac"), ("a.flac", "flac"), ("a.mov", "alac")])
def test_tags_in_another_encoding_do_no_harm(tmp_path, name, codec):
    path = encode(tmp_path / name, codec, [tone(rate=48000)], title="Reunion")
    clean, content = read_audio(path), path.read_bytes()
    assert b"Reunion" in content
    path.write_bytes(content.replace(b"Reunion", "Réunion".encode("latin-1")))
    assert read_audio(path).equal(clean)


def test_reading_a_container_prints_no_warning(tmp_path):
    path = encode(tmp_path / "a.m4a", "aac", [tone(rate=48000)])
    script = "import sys; from gpuspk.io.audio import read_audio; read_audio(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
    assert done.stderr == ""


@pytest.mark.parametrize("name", ["call.mkv", "call.mp4"])
def test_no_track_of_a_container_is_lost_and_a_late_one_stays_late(tmp_path, name):
    first, second = tone(3, 48000), tone(2, 48000, 1000)
    path = encode(tmp_path / name, "alac", [first, second], starts=[0, 2])
    wanted = np.pad(tone(3), (0, 16000)) + np.pad(tone(2, hertz=1000), (32000, 0))
    assert open_audio(path).channels == 2
    assert snr(read_audio(path), wanted) > 30


def test_a_browser_recording_that_states_no_length(tmp_path):
    path = encode(tmp_path / "a.webm", "libopus", [tone(rate=48000)], options={"live": "1"})
    assert open_audio(path).seconds == pytest.approx(3, abs=0.05)
    assert snr(read_audio(path), tone()) > 20


def test_a_gap_in_a_call_keeps_what_follows_on_time(tmp_path):
    path = encode(tmp_path / "a.mkv", "pcm_s16le", [tone(4, 48000)], skip=(1, 2))
    samples = read_audio(path)
    assert samples[16100:31900].abs().max() < 1e-5
    assert snr(samples[32100:], tone(4)[32100:]) > 40


def test_an_mp3_without_a_length_is_read_whole_and_blocks_equal_the_whole(tmp_path):
    signal = np.concatenate([noise(44100), tone(6, 44100)])
    path = save(tmp_path / "a.mp3", signal, 44100, bitrate_mode="VARIABLE", compression_level=0.2)
    data = path.read_bytes()
    path.write_bytes(data[data.index(b"\xff\xfb", 4) :])  # drop the frame that states the length
    whole = read_audio(path)
    assert len(whole) / 16000 == pytest.approx(7, abs=0.1)
    assert torch.equal(torch.cat([*open_audio(path).mono_blocks(0.37)]), whole)


@pytest.mark.parametrize(("name", "second_rate"), [("a.mp3", 22050), ("a.ogg", 44100)])
def test_files_joined_end_to_end_are_read_whole(tmp_path, name, second_rate):
    parts = [save(tmp_path / name, tone(3, rate), rate).read_bytes() for rate in (44100, second_rate)]
    (tmp_path / name).write_bytes(b"".join(parts))
    samples = read_audio(tmp_path / name)
    assert len(samples) / 16000 == pytest.approx(6, abs=0.2)
    assert samples[-48000:].std() == pytest.approx(tone().std(), rel=0.1)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("size", [0, 1200, 0xFFFFFFFF])
@pytest.mark.parametrize("riff_too", [False, True])
def test_a_wav_with_a_wrong_size_is_read_whole(tmp_path, subtype, size, riff_too):
    path = save(tmp_path / "a.wav", signal := noise(3, 40000), subtype=subtype)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, at := data.index(b"data") + 4, size)
    if riff_too:
        struct.pack_into("<I", data, 4, min(size and size + at - 4, 0xFFFFFFFF))
    path.write_bytes(data)
    samples, notes = read(path)
    assert np.array_equal(samples, signal)
    assert open_audio(path).seconds == 2.5
    assert ("understates" in notes) == (size < 2**31)


@pytest.mark.parametrize(("kind", "mark", "skip"), [("RF64", b"ds64", 8), ("W64", b"data", 16)])
def test_a_long_format_left_by_a_crash_is_read_whole(tmp_path, kind, mark, skip):
    path = save(tmp_path / "a.wav", signal := noise(2, 40000), format=kind, subtype="PCM_16")
    data = bytearray(path.read_bytes())
    at = data.index(mark) + skip
    data[at : at + (24 if kind == "RF64" else 8)] = bytes(24) if kind == "RF64" else struct.pack("<Q", 24)
    path.write_bytes(data)
    assert np.array_equal(read(path)[0], signal)


def test_a_wav_past_4_gib_has_its_whole_length(tmp_path):
    path = save(tmp_path / "a.wav", noise(16000), subtype="PCM_16")
    with path.open("r+b") as file:
        file.truncate(44 + 32000 + 2**32)  # sparse; the size field has wrapped around
    assert open_audio(path).seconds == 1 + 2**32 / 32000
    path.unlink()


@pytest.mark.parametrize("tail", [b"LIST\x04\0\0\0INFO", b"TAG" + bytes(125), b"id3 \x02\0\0\0ab"])
def test_tags_after_the_samples_are_not_audio(tmp_path, tail):
    path = save(tmp_path / "a.wav", signal := noise(1, 999), subtype="PCM_24")
    path.write_bytes(path.read_bytes() + tail)
    samples, notes = read(path)
    assert np.array_equal(samples, signal) and not notes


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_a_file_cut_short_gives_what_is_there_and_says_so(tmp_path, name):
    path = save(tmp_path / name, signal := noise(96000), subtype="PCM_16")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    samples, notes = read(path)
    assert samples.shape[1] > 40000 and np.array_equal(samples[0], signal[: samples.shape[1]])
    assert f"{name}: it is cut short" in notes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "0 bytes"),
        (b"minutes of the meeting\n" * 99, "not audio"),
        (b"RIFF\x10\0\0\0WAVEfmt ", "not audio"),
        (b"ffconcat version 1.0\nfile other.wav\n", "not audio"),
    ],
)
def test_what_is_not_audio_is_refused_by_name(tmp_path, content, cause):
    save(tmp_path / "other.wav", tone())
    (path := tmp_path / "broken.wav").write_bytes(content)
    with pytest.raises(UserError, match=rf"broken\.wav.*{cause}"):
        open_audio(path)


def test_a_video_without_sound_is_refused(tmp_path):
    with av.open(str(path := tmp_path / "screen.mp4"), "w") as file:
        stream = file.add_stream("mpeg4", 5, width=16, height=16)
        file.mux(stream.encode(av.VideoFrame(16, 16, "yuv420p")) + stream.encode(None))
    with pytest.raises(UserError, match=r"screen\.mp4 has no audio track"):
        open_audio(path)


@pytest.fixture(scope="module")
def samples_of_each_kind(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    paths = [save(folder / f"a.{end}", noise(2, 4000)) for end in ("wav", "rf64", "flac", "ogg", "mp3", "nist")]
    return [*paths, encode(folder / "a.m4a", "aac", [noise(9000)]), encode(folder / "a.webm", "libopus", [noise(9000)])]


@pytest.mark.parametrize("kind", range(8))
@given(edits=st.dictionaries(st.integers(-400, 400), st.integers(0, 255), max_size=8), cut=st.integers(0, 3000))
def test_damaged_files_give_finite_audio_or_a_message(samples_of_each_kind, kind, edits, cut):
    data = bytearray(samples_of_each_kind[kind].read_bytes())
    for place, value in edits.items():
        data[place] = value
    (path := samples_of_each_kind[kind].with_stem("damaged")).write_bytes(data[: len(data) - cut * (cut % 2)])
    try:
        assert read_audio(path).isfinite().all()
    except UserError as error:
        assert path.name in str(error)


CONTAINERS = [
    *[("a.opus", "libopus"), ("a.webm", "libopus"), ("a.oga", "flac"), ("a.mp4", "aac"), ("a.flv", "aac")],
    *[("a.ts", "aac"), ("a.MTS", "ac3"), ("a.m2ts", "ac3"), ("a.mpg", "mp2"), ("a.vob", "ac3")],
]


def onsets(samples):
    loud = np.flatnonzero(np.abs(np.asarray(samples)) > 0.1) / 16000
    return loud[np.diff(loud, prepend=-9) > 0.5]


@pytest.mark.parametrize(("name", "codec"), CONTAINERS)
def test_a_gap_keeps_a_players_times_in_every_container(tmp_path, name, codec):
    burst = np.pad(tone(1, 48000), (48000, 4 * 48000))
    options = {"page_duration": "60000"} if codec in ("libopus", "flac") and name != "a.webm" else None
    path = encode(tmp_path / name, codec, [np.tile(burst, 2)], skip=(3, 5.5), options=options)
    cold = clock_shifts(path)
    assert is_audio(path)
    assert onsets(read_audio(path)) == pytest.approx(onsets(np.tile(burst[::3], 2)), abs=0.07)
    assert clock_shifts(path) == cold and sum(gain for _, gain in cold) == pytest.approx(2.5, abs=0.07)


def test_a_gap_in_the_second_of_two_joined_streams_and_none_at_the_joint(tmp_path):
    burst = np.pad(tone(1, 48000), (48000, 48000))
    parts = [(burst, 100, ()), (np.tile(burst, 2), 0, (2.2, 3.8)), (burst, 900, ())]
    content = [encode(tmp_path / "a.ts", "mp2", [x], starts=[at], skip=skip).read_bytes() for x, at, skip in parts]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(content))
    assert np.diff(onsets(read_audio(path))) == pytest.approx([3, 3, 3], abs=0.1)


def test_a_sample_clock_that_runs_fast_is_held_to_the_time_stamps():
    clock = StreamClock(SimpleNamespace(start_time=0, format=SimpleNamespace(name="matroska,webm")))
    gaps = [clock.place(SimpleNamespace(samples=960, sample_rate=48000, time=i * 0.01998)) for i in range(30000)]
    assert clock.now == pytest.approx(599.4, abs=0.07) and sum(map(bool, gaps)) <= 30


def test_opus_keeps_the_band_of_a_call(tmp_path):
    path = encode(tmp_path / "a.opus", "libopus", [tone(3, 8000)], 8000)
    assert open_audio(path).bandwidth == 4000 and len(read_audio(path)) == pytest.approx(48000, abs=16)


def test_typescript_is_no_recording(tmp_path):
    (path := tmp_path / "player.ts").write_text("export const volume = 1;\n")
    assert not is_audio(path)


def test_on_windows_libsndfile_gets_wide_paths(tmp_path, monkeypatch):
    """Simulated: there, a path in bytes is read in the ANSI code page."""
    real = soundfile.SoundFile._open

    def as_on_windows(self, file, *rest):
        return real(self, file.decode("cp1252", "replace") if isinstance(file, bytes) else file, *rest)

    path = save(tmp_path / "Zoë 会議.wav", noise(2, 999), subtype="PCM_16")
    monkeypatch.setattr(soundfile.SoundFile, "_open", as_on_windows)
    monkeypatch.setattr("gpuspk.io.paths.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(av, "open", None)
    assert np.array_equal(read(path)[0], noise(2, 999))
