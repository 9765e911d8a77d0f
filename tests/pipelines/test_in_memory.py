"""Samples serve wherever a file does, and a bank's path wherever a bank does."""

from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
import soxr
import torch

import gpuspk
from gpuspk import Settings, Timeline, Turn, UserError
from gpuspk.io.labels.rttm import write_rttm
from gpuspk.report.page import write_report
from gpuspk.settings import SweepSettings
from tests.talk import conversation, saved, voice, who

CPU = Settings(device="cpu")
SAMPLES, ROWS = conversation(("Cori", 5), ("John", 5))
FORMS = {
    "float64": lambda x: (x.double().numpy(), 16_000),
    "tensor": lambda x: (x.clone().requires_grad_(), 16_000),
    "stereo integers": lambda x: (
        (soxr.resample(x.numpy(), 16_000, 44_100)[:, None] * [2**15, 2**15]).astype("i2"),
        44_100,
    ),
}


def enrolment(name):
    return voice(name, "enroll")[:160_000]


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("memory") / "bank")
    gpuspk.enroll(path, {"Cori": FORMS["stereo integers"](enrolment("Cori"))}, noise=(np.ones(9000) / 99, 8000))
    gpuspk.enroll_samples(path, "John", enrolment("John").double().numpy())
    return path


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_samples_give_what_their_file_gives(bank, tmp_path, form):
    samples, rate = given = form(SAMPLES)
    samples = torch.as_tensor(samples).detach().numpy()
    soundfile.write(tmp_path / "a.wav", samples, rate, "PCM_16" if samples.dtype == "i2" else "FLOAT")
    found, expected = gpuspk.identify_many(bank, [given, tmp_path / "a.wav"], CPU)
    assert who(found, ROWS) == ["Cori", "John"] and found.source is None
    assert [(turn.start, turn.end) for turn in found.turns] == [(turn.start, turn.end) for turn in expected.turns]
    rows = gpuspk.embed([given, tmp_path / "a.wav"], CPU)
    assert type(rows) is type(given[0])
    np.testing.assert_allclose(rows[0], rows[1], atol=1e-4)


def test_labelled_samples_are_enrolled_and_swept(bank, tmp_path):
    write_rttm(labels := tmp_path / "monday.rttm", "monday", [Turn(*row) for row in ROWS])
    people = gpuspk.enroll(tmp_path / "new", (SAMPLES, 16_000), labels=labels)
    assert [(person.name, person.speech_seconds > 3) for person in people] == [("Cori", True), ("John", True)]
    settings = Settings(device="cpu", sweep=SweepSettings(trials=4))
    right, wrong = (
        gpuspk.sweep(bank, {"monday": (samples, 16_000)}, labels, tmp_path / "out", settings).summary()["before"]
        for samples in (SAMPLES, SAMPLES.roll(len(SAMPLES) // 2))
    )
    assert right < 30 and wrong > 70  # so the evidence of the first was not taken for the second


def test_every_call_that_takes_a_bank_takes_its_path(bank, tmp_path):
    out, samples = tmp_path / "out", (SAMPLES[:96_000].numpy(), 16_000)
    assert gpuspk.identify_archive(bank, saved(tmp_path / "a.wav", SAMPLES), out, CPU).done
    assert who(gpuspk.Result(bank, out, "a").timeline(), ROWS) == ["Cori", "John"]
    gpuspk.refresh_archive(bank, out)
    assert {hit.speaker for hit in gpuspk.search(out, voice=samples)} == {"Cori"}
    assert "Cori" in {decision.speaker for decision in gpuspk.Listener(bank, CPU).push(SAMPLES)}
    write_report(timeline := gpuspk.identify(bank, samples, CPU), bank, tmp_path)
    assert "Cori" in (tmp_path / f"{timeline.name}.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda bank: gpuspk.identify(bank, SAMPLES.numpy()), r"\(samples, rate\)"),
        (lambda bank: gpuspk.identify(bank, (16_000, SAMPLES)), "in that order"),
        (lambda bank: gpuspk.embed([SAMPLES, SAMPLES]), r"\(samples, rate\)"),
        (lambda bank: gpuspk.embed([(SAMPLES, 16_000), (SAMPLES[:0], 16_000)]), "audio 1 holds no audio"),
        (lambda bank: gpuspk.enroll(bank, (SAMPLES, 16_000)), "Give `name`"),
        (lambda bank: gpuspk.identify_archive(gpuspk.Bank(bank), (SAMPLES, 16_000), bank), "needs files"),
    ],
)
def test_mistakes_are_named(bank, call, message):
    with pytest.raises(UserError, match=message):
        call(bank)


def test_a_row_does_not_depend_on_the_others_and_is_nearest_to_its_speaker():
    clips = [(voice(name, "talk")[:count].numpy(), 16_000) for count in (50_001, 54_000) for name in ("Cori", "John")]
    long = (enrolment("John").repeat(7).numpy(), 16_000)
    rows = gpuspk.embed([*clips, long, (np.zeros(4000), 16_000)], CPU)
    np.testing.assert_allclose(rows[:4], np.concatenate([gpuspk.embed(clip, CPU) for clip in clips]), atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(rows[:5], axis=1), 1, atol=1e-5)
    assert np.isfinite(rows).all() and (rows[:4] @ rows[4]).argsort()[2:].tolist() in ([1, 3], [3, 1])
    assert gpuspk.embed([], CPU).shape == (0, rows.shape[1])


def test_own_stages_are_used_and_a_changed_one_is_not_taken_for_the_old(bank):
    def spectra(waves):
        levels = np.stack([gpuspk.mfcc(wave.numpy())[:, 1:12].mean(0) for wave in waves])
        return sign * levels

    def first_half(waves):
        return [torch.tensor([True, False]) for _ in waves]

    sign = 1
    settings = gpuspk.with_stages(CPU, spectra, first_half)
    timeline = gpuspk.identify(bank, (SAMPLES, 16_000), settings)
    assert who(timeline, ROWS) == ["Cori", None] and timeline.models["embedder"].startswith("spectra-")
    assert gpuspk.embed((SAMPLES, 16_000), settings).shape == (1, 11)
    sign = -1
    assert who(gpuspk.identify(bank, (SAMPLES, 16_000), gpuspk.with_stages(settings, spectra)), ROWS) == ["Cori", None]
    with pytest.raises(UserError, match="must give 2 finite rows"):
        gpuspk.with_stages(CPU, lambda waves: torch.ones(5))


def test_a_timeline_goes_to_pyannote_pandas_and_jupyter():
    turns = Turn(0, 2, "Ann Lee", 0.9), Turn(0, 2, "<b>&"), Turn(3, 4.5, "Ann Lee")
    timeline, empty = Timeline("<monday>", 5, turns), Timeline("none", 0, ())
    annotation = timeline.to_annotation()
    assert (annotation.uri, dict(annotation.chart())) == ("<monday>", timeline.talk_time())
    assert [Turn(**row) for row in timeline.to_dataframe().to_dict("records")] == [*turns]
    assert {"<monday>", "Ann Lee", "<b>&", "0:05"} <= {*ElementTree.fromstring(timeline._repr_html_()).itertext()}
    assert not empty.to_annotation() and [*empty.to_dataframe()][:3] == ["start", "end", "speaker"]
    assert "0:00" in empty._repr_svg_()
