import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from llreval.cllr import cllr
from llreval.pav_rocch import PAV, ROCCH
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr
from scipy.optimize import brentq
from sklearn.metrics import roc_curve

import gpuspk
from gpuspk.cli.app import main
from gpuspk.errors import UserError
from gpuspk.io.corpora.trials import given_trials, read_trials, write_scores
from gpuspk.ops.detection import Det
from gpuspk.ops.pairs import paired_products
from gpuspk.pipelines import utterances
from gpuspk.pipelines.verify import embeddings, gmm_ubm
from gpuspk.settings import GmmSettings, Settings
from tests.talk import PEOPLE, saved, voice

CPU = Settings(device="cpu")
PAIRS = [(int(one == other), one, other) for one in PEOPLE[:3] for other in PEOPLE[:3]]


@given(st.integers(0, 999), st.integers(2, 400), st.floats(-1, 6), st.sampled_from([0, 1, 9]), st.floats(0.001, 0.9))
def test_the_measures_are_those_of_scikit_learn_and_llreval(seed, count, gap, decimals, prior):
    random = np.random.default_rng(seed)
    labels = np.r_[True, False, random.random(count) < 0.3]
    scores = (random.normal(size=len(labels)) + gap * (labels - 0.5)).round(decimals)
    det = Det.of(torch.from_numpy(scores), torch.from_numpy(labels))

    false_alarms, hits, _ = roc_curve(labels, scores)
    along = np.arange(len(hits))
    crossing = brentq(lambda at: np.interp(at, along, 1 - hits - false_alarms), 0, along[-1])
    assert det.eer()[0] == pytest.approx(np.interp(crossing, along, false_alarms), abs=1e-9)
    least = ROCCH(PAV(scores, labels.astype(int))).Bayes_error_rate(np.log(prior / (1 - prior)))
    assert float(det.costs(prior).min()) == pytest.approx(least / min(prior, 1 - prior), abs=1e-6)
    assert det.cllr() == pytest.approx(cllr(scores[labels], scores[~labels]))
    assert det.min_cllr() == pytest.approx(scoreslabels_2_eer_cllr_mincllr(scores, labels.astype(int))[2], abs=1e-6)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 9), st.integers(1, 99))
def test_paired_products_are_entries_of_the_whole_product(seed, height, width, count):
    generator = torch.Generator().manual_seed(seed)
    left, right = (torch.randn(size, 5, generator=generator) for size in (height, width))
    rows, columns = (torch.randint(size, (count,), generator=generator) for size in (height, width))
    with patch("gpuspk.ops.pairs.BLOCK", 10):
        torch.testing.assert_close(paired_products(left, right, rows, columns), (left @ right.T)[rows, columns])


@pytest.mark.parametrize(
    "text",
    [
        "1 a.wav b/é.wav\n0 a.wav NA\n",
        "\ufeff\r\n1  a.wav\tb/é.wav \r\n\r\n# a note\r\n 0 a.wav NA",
        "a.wav b/é.wav target\na.wav NA nontarget\n",
        "a.wav\tb/é.wav\tTGT\t\na.wav\tNA\timp\t\n",
        'label,enrol,test,\n1.0,"a.wav", b/é.wav,\n0.0,a.wav,NA,\n,,,\n',
        "a.wav;b/é.wav;1\na.wav;NA;0\n",
        "\n,Test,Enrolment,Target\n0,b/é.wav,a.wav,1\n1,NA,a.wav,0\n",
        "modelid\tsegmentid\tside\ttargettype\na.wav\tb/é.wav\ta\ttarget\na.wav\tNA\ta\tnontarget\n",
    ],
)
def test_lists_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "trials").write_bytes(text.encode())
    trials = read_trials(tmp_path / "trials")
    names = np.array(trials.names)
    assert (names[trials.enrolments].tolist(), names[trials.tests].tolist()) == (["a.wav"] * 2, ["b/é.wav", "NA"])
    assert trials.labels.tolist() == [True, False]


def test_rows_lines_and_tables_are_the_same_list():
    rows = [(1, "a", "b"), (0, "a", "c")]
    table = pd.DataFrame(rows, columns=["label", "enrol", "test"])
    for same in (rows, ["1 a b\n", "0 a c"], pd.DataFrame(rows), table.iloc[:, ::-1]):
        trials = given_trials(same)
        assert [(trials.names[a], trials.names[b]) for a, b in zip(trials.enrolments, trials.tests, strict=True)] == [
            ("a", "b"),
            ("a", "c"),
        ]
        assert trials.labels.tolist() == [True, False]


def test_keys_that_look_like_labels_and_names_with_spaces(tmp_path):
    (path := tmp_path / "trials").write_text("1 0 target\n0 1 nontarget\n")
    assert read_trials(path).labels.tolist() == [True, False]
    path.write_text('1\tmy "a".wav\t100%s.wav\n')
    write_scores(path, read_trials(path), np.array([0.5]))
    assert path.read_text() == '"my ""a"".wav" 100%s.wav 0.500000\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no trial"),
        ("1 a b\n\n0 a\n", "line 3: it has fewer than three"),
        ("1 a b\n2 a b\n", "line 2: it has no label"),
        ("1 my a.wav b.wav\n", "line 1: it has more than three"),
        ("1 a b\n0 a b c d e\n", "line 2"),
        ("a\n", "one field"),
        ("1,a,b\n#N/A,a,b\n", "line 2: it has no label"),
        ("test,enrol,label\na,b,1\na,b,?\n", "line 3: it has no label"),
    ],
)
def test_a_bad_list_is_explained(tmp_path, text, message):
    (tmp_path / "trials").write_text(text)
    with pytest.raises(UserError, match=message):
        read_trials(tmp_path / "trials")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for name in PEOPLE[:3]:
        for part in ("enroll", "talk"):
            saved(folder / part / f"{name}.wav", voice(name, part)[:96_000])
    (folder / "trials.txt").write_text("".join(f"{same} enroll/{a}.wav talk/{b}.wav\n" for same, a, b in PAIRS))
    return folder


def test_the_command_embeds_each_file_once_and_writes_what_it_measured(corpus, tmp_path, capsys, monkeypatch):
    embedded, real = [], embeddings.utterance_voices
    monkeypatch.setattr(embeddings, "utterance_voices", lambda some, *rest: embedded.extend(some) or real(some, *rest))
    words = ["verify", corpus / "trials.txt", "-o", tmp_path]
    assert main([*words, "--json"]) == 0
    figures, written = json.loads(capsys.readouterr().out), (tmp_path / "scores.txt").read_text()
    assert (figures["eer"], figures["min_dcf"], figures["trials"], len(embedded)) == (0, 0, 9, 6)
    scores, labels = np.array([float(line.split()[2]) for line in written.splitlines()]), np.eye(3).ravel() > 0
    assert figures["cllr"] == pytest.approx(cllr(scores[labels], scores[~labels]))
    assert (tmp_path / "det.png").read_bytes().startswith(b"\x89PNG")

    (corpus / "talk/John.wav").touch()
    assert main(words) == 0 and "eer" in capsys.readouterr().out
    assert [Path(utterance.name).name for utterance in embedded[6:]] == ["John.wav"]
    np.testing.assert_allclose(np.loadtxt(tmp_path / "scores.txt", usecols=2), scores, atol=1e-3)


def test_kaldis_keys_stand_for_segments_and_speakers(corpus, tmp_path):
    (tmp_path / "wav.scp").write_text(f"c {corpus}/enroll/Cori.wav\nj {corpus}/talk/John.wav\n")
    (tmp_path / "segments").write_text("c1 c 0 2\nc2 c 2.5 -1\nj1 j 1 4\n")
    (tmp_path / "utt2spk").write_text("c1 cori\nc2 cori\nj1 john\n")
    (tmp_path / "trials").write_text("cori j1 nontarget\nc1 c2 target\n")
    cori, john = voice("Cori", "enroll"), voice("John", "talk")
    audio = {"c1": (cori[:32_000], 16_000), "c2": (cori[40_000:96_000], 16_000), "j1": (john[16_000:64_000], 16_000)}
    expected = gpuspk.verify([(7, "j1"), ("c1", "c2")], audio=audio | {7: [audio["c1"], audio["c2"]]})
    assert expected.figures["eer"] is None
    np.testing.assert_allclose(gpuspk.verify(tmp_path / "trials").scores, expected.scores, atol=1e-3)

    (tmp_path / "trials").write_text("cori nobody target\n")
    with pytest.raises(UserError, match=r"no audio for nobody in .*--audio"):
        gpuspk.verify(tmp_path / "trials")


def test_the_segments_of_a_long_recording_are_let_go_as_it_is_read():
    class Long:
        def mono_blocks(self, seconds):
            for self.blocks in range(1, 10):
                yield torch.arange(480_000) + 480_000 * (self.blocks - 1)

    source, spans = Long(), [(100, 175), (29, 31), (0, 2), (250, 999), (280, 281)]
    pieces = utterances._pieces({n: utterances.Utterance("", source, *span) for n, span in enumerate(spans)})
    found = [(n, int(wave[0]) / 16_000, len(wave) / 16_000, source.blocks) for n, wave in pieces]
    assert found == [(2, 0, 2, 1), (1, 29, 2, 2), (0, 100, 20, 6), (0, 120, 55, 6), (3, 250, 20, 9)]


def test_the_gmm_ubm_ratio_is_that_of_the_adapted_models(monkeypatch):
    random = np.random.default_rng(0)
    sets = [random.normal(shift, 1, (count, 3)).astype("f4") for shift, count in enumerate((300, 7, 200, 90))]
    ubm = gpuspk.GaussianMixture(gmm_ubm.BEST, random_state=0, device="cpu").fit(np.concatenate(sets))
    enrolments, tests = torch.from_numpy(random.integers(4, size=(2, 30)))
    monkeypatch.setattr(gmm_ubm, "MODEL_VALUES", 3 * ubm.means_.size)
    monkeypatch.setattr(gmm_ubm, "tile_rows", lambda *_: 64)
    found = gmm_ubm.likelihood_ratios(ubm.mixtures, [*map(torch.from_numpy, sets)], enrolments, tests, 9)
    expected = ubm.log_likelihood_ratios(ubm.adapt(sets, 9), sets)
    np.testing.assert_allclose(found, expected[tests, enrolments], atol=1e-4)


def test_a_trained_ubm_tells_speakers_apart(corpus, tmp_path):
    gpuspk.train_model(corpus / "enroll", tmp_path / "ubm", Settings(gmm=GmmSettings(16)))
    figures = gpuspk.verify(corpus / "trials.txt", tmp_path, CPU, ubm=tmp_path / "ubm").figures
    assert (figures["scorer"], figures["eer"]) == ("gmm-ubm", 0)
    gpuspk.GaussianMixture().fit(np.eye(3)).save(tmp_path / "bare")
    with pytest.raises(UserError, match="does not say how its features"):
        gpuspk.verify(corpus / "trials.txt", ubm=tmp_path / "bare")
