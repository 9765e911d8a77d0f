"""Kaldi's and HTK's files give the model that the same frames give as `.npy`."""

import struct
from pathlib import Path

import kaldi_native_io as kaldi
import numpy as np
import pytest
import soundfile
import torch

import gpuspk
from gpuspk.cli.app import main
from gpuspk.errors import UserError
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.corpora.htk import is_htk, read_htk
from gpuspk.pipelines.train import train_model
from gpuspk.pipelines.train.inputs import corpus_parts
from gpuspk.settings import GmmSettings, Settings
from tests.mixture_oracle import random_frames

SETTINGS = Settings(device="cpu", gmm=GmmSettings(components=2, iterations=3))
FRAMES = random_frames(300, 3).numpy()
MATRICES = {"a": FRAMES[:200], "empty": FRAMES[:0, :0], "b": FRAMES[200:]}
TALK = Path(gpuspk.__file__).parent / "data/voices/Cori/talk.opus"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def means(inputs):
    return train_model(inputs, "model", SETTINGS).means_


def means_of(frames):
    np.save("frames.npy", frames)
    return means("frames.npy")


def write(specifier, matrices=MATRICES, writer=kaldi.FloatMatrixWriter):
    with writer(specifier) as table:
        for key, matrix in matrices.items():
            table[key] = matrix


def htk(path, frames, order=">", kind=6):
    body, count, size = frames.astype(f"{order}f4").tobytes(), len(frames), 4 * frames.shape[1]
    if kind & 0o2000:  # by the HTK Book
        high, low = frames.max(0), frames.min(0)
        a, b = 2 * 32767 / (high - low), (high + low) * 32767 / (high - low)
        body = np.r_[a, b].astype(f"{order}f4").tobytes() + (a * frames - b).round().astype(f"{order}i2").tobytes()
        count, size = count + 4, size // 2
    Path(path).write_bytes(struct.pack(f"{order}IIHH", count, 100_000, size, kind) + body + b"xx" * (kind > 0o7777))


@pytest.mark.parametrize(
    ("specifier", "given"),
    [
        ("ark:data/feats.ark", "data/feats.ark"),
        ("ark:data/feats.ark", "data"),
        ("ark,t:data/feats.txt", "ark,t:data/feats.txt"),
        ("ark,scp:raw.1.ark,data/feats.scp", "scp:data/feats.scp"),
        ("ark,t,scp:raw.1.ark,data/feats.scp", "data"),
    ],
)
def test_kaldis_tables_are_read(specifier, given):
    Path("data").mkdir()
    write(specifier)
    np.testing.assert_allclose(means(given), means_of(FRAMES), rtol=1e-4)


def test_compressed_matrices_and_ranges_are_read():
    with kaldi.CompressedMatrixWriter("ark,scp:a b.ark,feats.scp") as table:
        table.write("a", FRAMES, kaldi.CompressionMethod.kTwoByteAuto)
    Path("feats.scp").write_text(f"\ufeff{Path('feats.scp').read_text().strip()}[10:209,1:2] \r\n\r\n")
    np.testing.assert_allclose(means("feats.scp"), means_of(FRAMES[10:210, 1:]), atol=1e-3)


@pytest.mark.parametrize(("order", "kind"), [(">", 6), ("<", 9), (">", 0o12006), ("<", 0o2007), (">", 0o10106)])
def test_htks_files_are_read(order, kind):
    Path("my data").mkdir()
    htk("my data/a.mfc", FRAMES[:200], order, kind)
    htk("my data/b.htk", FRAMES[200:], order, kind)
    Path("train.scp").write_text("my data/a.mfc\nmy data/b.htk\n")
    for given in ("my data", "train.scp"):
        np.testing.assert_allclose(means(given), means_of(FRAMES), atol=1e-3)


def test_what_hcopy_wrote_is_known_by_its_header(shared):
    path = shared / "data/htk/test.wav.fea_htk.4"
    assert corpus_parts(path) == [path] and not is_htk(path.with_name("test.wav"))
    made = gpuspk.mfcc(soundfile.read(path.with_name("test.wav")), gpuspk.MfccSettings(filters=23))
    np.testing.assert_allclose(read_htk(path), made, atol=1e-3)


def test_damaged_features_are_named():
    write("ark,scp:cut.ark,cut.scp")
    Path("cut.ark").write_bytes(Path("cut.ark").read_bytes()[:-9])
    write("ark:wide.ark", {"a": FRAMES, "b": FRAMES[:, :2].copy()})
    write("ark:nan.ark", {"a": FRAMES * np.float32("nan")})
    write("ark:vad.ark", {"a": FRAMES[0]}, kaldi.FloatVectorWriter)
    htk("cut.mfc", FRAMES)
    Path("cut.mfc").write_bytes(Path("cut.mfc").read_bytes()[:-12])
    Path("gone.scp").write_text("a gone.ark:2")
    for given, message in {
        "cut.ark": "not a whole Kaldi archive of matrices after empty",
        "cut.scp": "no whole Kaldi matrix for b",
        "wide.ark": "b has 2 features per frame, not 3",
        "nan.ark": "nan.ark, a: Frame 0 holds NaN",
        "vad.ark": "not a whole Kaldi archive",
        "cut.mfc": "not a whole HTK file",
        "gone.scp": "line 1: there is no file gone.ark",
    }.items():
        with pytest.raises(UserError, match=message):
            means(given)


@pytest.mark.parametrize("script", ["wav.scp", "feats.scp"])
@pytest.mark.parametrize("line", ["touch ran |", "touch ran|  ", "| touch ran"])
def test_a_command_is_refused_by_name(script, line, capsys):
    Path(script).write_text(f"first {TALK}\nsecond {line}\n")
    assert main(["train", script, "-o", "model"]) == 1
    assert f"{script}, line 2: second is the output of a command" in capsys.readouterr().err
    assert not Path("ran").exists()


def test_a_file_that_is_named_like_a_command_is_only_read():
    write("ark:plain.ark")
    Path("plain.ark").rename(name := "x; touch ran |")
    Path("feats.scp").write_text(f"a {name}:2[0:99]")
    np.testing.assert_allclose(means(name), means_of(FRAMES))
    np.testing.assert_allclose(means("feats.scp"), means_of(FRAMES[:100]))
    assert not Path("ran").exists()


def test_segments_choose_the_frames_and_samples_serve_as_a_file():
    def frames(given):
        return torch.cat([block for part in corpus_parts(given) for block in part.frames(40, SETTINGS)])

    Path("data").mkdir()
    write_audio(Path("data/talk.wav"), samples := read_audio(TALK)[:128_000])
    Path("data/wav.scp").write_text(f"talk talk.wav\nunused {TALK}\n")
    whole, parts = frames("data/talk.wav"), []
    for lines in ("u1 talk 0 2\nu2 talk 1.5 3.25", "u3\ttalk\t3.25\t-1 0"):
        Path("data/segments").write_text(lines)
        parts.append(frames("data"))
    assert 100 < len(parts[0]) <= 325
    torch.testing.assert_close(torch.cat(parts), whole)
    np.testing.assert_array_equal(means((samples.numpy(), 16_000)), means("data/talk.wav"))

    for lines, message in {
        "u talk 2 1": "end after",
        "u talk 1,5 2": "line 1: expected",
        "u other 1 2": "other is not in",
        "u talk 1500 2000": "lasts 8.0 s",
    }.items():
        Path("data/segments").write_text(lines)
        with pytest.raises(UserError, match=message):
            frames("data/wav.scp")


def test_features_far_from_zero_train_alike_and_go_to_kaldi():
    near = means_of(FRAMES.astype(float))
    np.save("far.npy", FRAMES.astype(float) + 1e9)
    far = train_model("far.npy", "final.dubm", SETTINGS)
    np.testing.assert_allclose(far.means_ - 1e9, near, atol=1e-4)
    assert Path("final.dubm").read_text().startswith("<DiagGMM>")
