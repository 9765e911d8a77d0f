"""An archive through enrolments, corrections, moves and deletions.

The stages are stand-ins that hear each person as a tone, so that all else is real and quick.
"""

import csv
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import pytest
import soundfile
import torch
from PIL import Image
from torch.nn.functional import one_hot

from gpuspk import Bank, Result, UserError, enroll, identify_archive, load_settings, name_voice, read_timeline
from gpuspk.constants import RATE
from gpuspk.device import resolve_device
from gpuspk.io.audio import read_audio
from gpuspk.io.labels.rttm import read_rttm
from gpuspk.models.calibration import EmbedderCalibration
from gpuspk.models.diarization.diarizer import Diarization
from gpuspk.models.segmentation.segmenter import STEP
from gpuspk.models.speaker.scoring import Scoring, Voices
from gpuspk.pipelines import renaming
from gpuspk.pipelines.enroll import people, voices
from gpuspk.pipelines.mono import gather
from gpuspk.settings import Settings
from tests.archives import snapshot

PEOPLE = ["Ann", "Bo", "Cy", "Di"]
SECONDS = 4  # of a turn
SRT = "1\n00:00:01,000 --> 00:00:02,000\nHello\n\n2\n00:00:05,000 --> 00:00:06,000\nThanks\n"


def talk(*names):
    time = torch.arange(SECONDS * RATE) / RATE
    return torch.cat([torch.sin(2 * torch.pi * 400 * n * time) * n / 8 for n in (PEOPLE.index(x) + 1 for x in names)])


def record(path, *names):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, talk(*names).numpy(), RATE)


def who(frames):
    """The person in each of (frames, STEP)."""
    return (torch.fft.rfft(frames).abs().argmax(1) * RATE / STEP / 400).round().long().clamp(1, len(PEOPLE)) - 1


class Embedder:
    name = key = "builtin"
    scoring = Scoring(EmbedderCalibration(1, (20, 0, 0, -10), (20, 0, -10), 1))

    def __call__(self, waves):
        frames = torch.stack([wave[:STEP] for wave in waves]) if waves else None
        return (
            one_hot(who(frames), len(PEOPLE)).float() if waves else torch.zeros(0, len(PEOPLE), device=resolve_device())
        )


class Diarizer:
    embedder, heard = Embedder(), 0

    class segmenter:
        name = "builtin"

        class calibration:
            turn = (0.0, 1.0, 0.0, 0.0)

    def __call__(self, waves, whole):
        self.heard += len(waves)
        return [self.diarize(who(wave.view(-1, STEP))) for wave in waves]

    def diarize(self, talkers):
        found, talkers, frames = talkers.unique(return_inverse=True, return_counts=True)
        pooled = Voices.of(one_hot(found, len(PEOPLE)).float(), frames * STEP / RATE)
        speech = torch.tensor([9.0, -9.0], device=talkers.device).repeat(len(talkers), 1)
        return Diarization(speech, talkers[:, None].repeat(1, 2).int(), torch.ones_like(speech), pooled)

    def link(self, pieces):
        return pieces[0]


class Archive:
    def __init__(self):
        self.bank, self.diarizer = Bank("bank", create=True), Diarizer()
        record("in/m.wav", "Ann", "Bo", "Cy", "Ann")
        record("in/old/n.wav", "Cy", "Ann", "Bo")

    def enrol(self, name):
        self.bank.add(name, [(talk(name), "test")])

    def run(self, *words, paths="in", out="out", **options):
        self.diarizer.heard = 0
        self.bank.reload()
        return identify_archive(self.bank, paths, out, load_settings(*words) if words else Settings(), **options)

    def stopped_after(self, writes):
        budget, real = iter(range(writes)), os.replace

        def replace_until_stopped(source, target):
            if next(budget, None) is None:
                raise KeyboardInterrupt
            real(source, target)

        with patch.object(os, "replace", replace_until_stopped), pytest.raises(KeyboardInterrupt):
            self.run()

    def result(self, key="m"):
        return Result(self.bank, "out", key)


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Ann is enrolled, and the archive is identified."""
    monkeypatch.chdir(tmp_path)
    archive = Archive()
    monkeypatch.setattr(gather, "load_diarizer", lambda settings: archive.diarizer)
    for module in (renaming, people):
        monkeypatch.setattr(module, "load_embedder", lambda settings: Diarizer.embedder)
    for module in (voices, people):
        monkeypatch.setattr(module, "speech_of", lambda samples, device: samples.to(device))
    archive.enrol("Ann")
    assert not archive.run().failures
    return archive


def names(key="m"):
    """Who has each turn, which the RTTM, the JSON and the table of talk times must agree on."""
    timeline = read_timeline(f"out/{key}.json")
    ((file_id, turns),) = read_rttm(Path(f"out/{key}.rttm")).items()
    assert [(t.start, t.end, t.speaker.replace("_", " ")) for t in turns] == [
        (t.start, t.end, t.speaker) for t in timeline.turns
    ]
    assert file_id == timeline.name == Path(key).name
    assert {row[1]: float(row[2]) for row in table() if row[0] == key} == pytest.approx(timeline.talk_time())
    return [turn.speaker for turn in timeline.turns]


def table():
    return [*csv.reader(Path("out/talk_time.csv").read_text().splitlines())][1:]


def meetings():
    return {row[0] for row in table()}


def holding(text):
    return sorted(path.name for path in Path("out").rglob("*") if path.is_file() and text in path.read_bytes())


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new, 1))


def name_by_command(archive, voice, name):
    enroll(archive.bank, "in/m.wav", name, labels="out/m.rttm", voice=voice)


@pytest.mark.parametrize(
    ("change", "words", "options", "expected"),
    [
        (lambda a: a.enrol("Cy"), [], {}, ["Ann", "unknown-1", "Cy", "Ann"]),
        (lambda a: a.bank.remove("Ann"), [], {}, ["unknown-3", "unknown-1", "unknown-2", "unknown-3"]),
        (lambda a: a.enrol("Cy"), [], {"attendees": ["Cy"]}, ["unknown-3", "unknown-1", "Cy", "unknown-3"]),
        (lambda a: None, ["naming.unknown_threshold=50"], {}, ["unknown-3", "unknown-1", "unknown-2", "unknown-3"]),
    ],
)
def test_naming_again_reads_no_audio_and_gives_what_audio_would(archive, change, words, options, expected):
    change(archive)
    assert len(archive.run(*words, **options).done) == 2 and not archive.diarizer.heard
    assert names() == expected
    named = snapshot(Path("out").absolute())
    archive.run(*words, **options, force=True)
    assert archive.diarizer.heard == 2 and snapshot(Path("out").absolute()) == named


def test_damaged_evidence_or_a_setting_that_made_it_costs_the_audio(archive):
    Path("out/.gpuspk/m.evidence").write_bytes(b"damaged")
    archive.enrol("Cy")
    assert not archive.run().failures and archive.diarizer.heard == 1 and "Cy" in names()
    assert not archive.run("voice.split=1").failures and archive.diarizer.heard == 2


def test_only_the_owner_may_read_voiceprints_also_in_an_older_folder(archive):
    state = Path("out/.gpuspk")
    for path in (state, *state.rglob("*.state")):
        path.chmod(0o755)
    archive.run()
    kept = [state, *filter(Path.is_file, state.rglob("*"))]
    assert state / "m.evidence" in kept and not any(path.stat().st_mode & 0o077 for path in kept)
    archive.run(out="new")
    assert not any(path.stat().st_mode & 0o077 for path in Path("new/.gpuspk").rglob("*") if path.is_file())


def test_an_old_command_names_the_voice_that_was_heard_or_is_refused(archive):
    name_by_command(archive, "unknown-1", "Bo")
    archive.run()
    with pytest.raises(UserError, match="no solo speech of unknown-1"):
        name_by_command(archive, "unknown-1", "Bo")
    name_by_command(archive, "unknown-2", "Cy")
    archive.run(force=True)
    assert names() == ["Ann", "Bo", "Cy", "Ann"]
    archive.bank.remove("Ann", "Bo")
    archive.run()
    assert names() == ["unknown-3", "unknown-1", "Cy", "unknown-3"]
    record("in/m.wav", "Di", "Di", "Bo", "Cy")
    archive.run()
    assert names() == ["unknown-4", "unknown-5", "Cy"]


def test_numbers_outlast_the_loss_of_all_that_is_kept(archive):
    archive.enrol("Bo")
    archive.run()
    shutil.rmtree("out/.gpuspk")
    archive.run()
    assert read_timeline("out/m.json").talk_time().keys() == {"Ann", "Bo", "unknown-2"}


def test_a_stop_at_any_write_loses_no_number_no_correction_and_invents_none(archive):
    Path("in/m.srt").write_text(SRT)
    archive.result().rename(12, 16, "Eve")
    for writes in range(9):
        archive.bank.remove("Bo") if writes % 2 else archive.enrol("Bo")
        archive.stopped_after(writes)
        if writes % 3:
            archive.run()
            assert names() == ["Ann", "unknown-1" if writes % 2 else "Bo", "unknown-2", "Eve"]
    assert len(archive.result().corrections()) == 1 and not [*Path("out").rglob("*.edited*")]


def test_every_output_follows_a_correction_through_reruns_until_it_is_undone(archive):
    Path("in/m.srt").write_text(SRT)
    archive.run()
    before, result = snapshot(Path("out").absolute()), archive.result()
    result.rename(4, 8, "Eve Lee", "unknown-1")
    result.refresh()
    assert (
        names() == ["Ann", "Eve Lee", "unknown-2", "Ann"] and "Eve Lee: Thanks" in Path("out/m.named.srt").read_text()
    )
    assert {"m.html", "index.html"} <= set(holding(b"Eve Lee")) and not archive.run().done
    result.not_speech(0, 4)
    assert [*archive.run().done.values()] == ["its corrections changed"]
    archive.run("voice.split=1", force=True)
    assert names() == ["Eve Lee", "unknown-2", "Ann"]
    result.undo(), result.undo()
    with pytest.raises(UserError, match="no such correction"):
        result.undo()
    archive.run()
    assert snapshot(Path("out").absolute()).items() >= before.items()


def test_writers_at_once_keep_each_others_corrections_and_undo_their_own(archive):
    def correct(second):
        made = (result := archive.result()).rename(second, second + 1, f"P{second}")
        result.refresh()
        return made

    with ThreadPoolExecutor(4) as pool:
        made = [*pool.map(correct, range(8))]
    archive.result().undo(made[2].id)
    archive.result().refresh()
    assert names()[:8] == ["P0", "P1", "Ann", "P3", "P4", "P5", "P6", "P7"]
    with pytest.raises(UserError, match="corrected meanwhile"):
        archive.result().rename(0, 1, "Bo", "Ann")


def test_turns_given_to_an_unknown_voice_get_its_name_and_a_new_one_gets_a_new_number(archive):
    result = archive.result()
    result.join("unknown-2", "unknown-1")
    result.undo(result.rename(0, 4, "unknown").id)
    result.rename(0, 4, "unknown")
    archive.enrol("Bo")
    archive.run()
    assert names() == ["unknown-4", "Bo", "Bo", "Ann"]


def test_corrections_follow_a_rename_and_a_merge(archive):
    archive.enrol("Di")
    archive.result().rename_voice("unknown-1", "di")
    archive.bank.rename("Di", "Dee")
    archive.run()
    assert names()[1] == "Dee"
    archive.bank.merge("Dee", "Ann")
    archive.run()
    assert names()[1] == "Ann"


def test_a_damaged_corrections_file_fails_its_input_and_nothing_is_replaced(archive):
    archive.result().rename(0, 4, "Eve")
    archive.run()
    edit("out/m.corrections.json", "[", "")
    assert "m.corrections.json is damaged" in archive.run(force=True).failures[Path("in/m.wav")]
    assert names()[0] == "Eve"


def test_a_voice_that_is_named_once_is_named_in_every_meeting_even_a_deleted_one(archive):
    Path("in/old/n.wav").unlink()
    archive.diarizer.heard = 0
    assert name_voice(archive.bank, "out", "m", "unknown-2", "Cy").name == "Cy"
    assert names() == ["Ann", "unknown-1", "Cy", "Ann"] and names("old/n") == ["Cy", "Ann", "unknown-2"]
    assert not archive.diarizer.heard and not archive.run().done
    with pytest.raises(UserError, match="has gone"):
        name_voice(archive.bank, "out", "old/n", "unknown-2", "Bo")


def test_an_edited_rttm_is_a_correction_and_the_rest_stays_open(archive):
    edit("out/m.rttm", "12.000 4.000 <NA> <NA> Ann", "12.000 3.000 <NA> <NA> Eve")
    edit("out/m.rttm", "unknown-1", "ann")
    archive.enrol("Cy")
    archive.bank.rename("Ann", "Anna")
    for force in (False, True):
        archive.run(force=force)
        assert names() == ["Anna", "Anna", "Cy", "Eve"] and read_timeline("out/m.json").turns[-1].end == 15
    assert [own.kind for own in archive.result().corrections()] == ["rttm"] and not [*Path("out").rglob("*.edited")]


def test_a_typed_name_is_its_owners_once_they_are_enrolled(archive):
    edit("out/m.rttm", "unknown-1", "di_lee")
    archive.run()
    archive.bank.add("Di Lee", [(talk("Di"), "test")])
    archive.run()
    assert names()[1] == "Di Lee"
    archive.bank.remove("Di Lee")
    archive.run()
    assert names()[1] == "unknown-3"


def test_an_edited_rttm_alone_is_noticed_and_undoes_no_later_correction(archive):
    archive.result().rename(0, 4, "Eve")
    edit("out/m.rttm", "unknown-1", "Fay")
    assert [*archive.run().done.values()] == ["its .rttm file was edited"]
    assert names() == ["Eve", "Fay", "unknown-2", "Ann"] and not archive.run().done


def test_an_rttm_that_was_edited_in_a_folder_of_the_first_release_is_a_correction(archive):
    state = Path("out/.gpuspk/m.state")
    keys = ["source", "outputs", "basis", "people", "transcript", "duration", "talk", "voiceprints", "problem"]
    state.write_text(json.dumps({key: json.loads(state.read_text())[key] for key in keys}))
    Path("out/.gpuspk/m.found").unlink()
    edit("out/m.rttm", "unknown-1", "Fay")
    archive.run(force=True)
    assert names() == ["Ann", "Fay", "unknown-2", "Ann"] and not [*Path("out").rglob("*.edited")]


@pytest.mark.parametrize("name", ["m.rttm", "m.json", "m.html", "m.named.srt", "index.html", "talk_time.csv"])
def test_no_file_that_a_user_changed_is_lost(archive, name):
    Path("in/m.srt").write_text(SRT)
    archive.run()
    for number, note in enumerate(["\n;; my note\n", "\nmy other note\n"]):
        (path := Path("out", name)).write_text(changed := path.read_text() + note)
        archive.enrol(PEOPLE[number + 1])
        assert not archive.run().failures and "note\n" not in path.read_text()
        assert Path("out", f"{name}.edited{'-2' * number}").read_text() == changed
    assert names() == ["Ann", "Bo", "Cy", "Ann"]


@pytest.mark.parametrize(
    ("moves", "key", "others"),
    [
        ([("in/m.wav", "in/old/monday.wav")], "old/monday", {"old/n"}),
        ([("in/m.wav", "x"), ("in/old/n.wav", "in/m.wav"), ("x", "in/old/n.wav")], "old/n", {"m"}),
        ([("in", "elsewhere"), ("elsewhere/m.wav", "elsewhere/old/m.wav")], "old/m", {"old/n"}),
    ],
    ids=["renamed", "swapped", "all moved"],
)
def test_a_moved_recording_counts_once_with_its_corrections(archive, moves, key, others):
    archive.result().rename(0, 4, "Eve")
    for old, new in moves:
        Path(old).rename(new)
    folder = "in" if Path("in").exists() else "elsewhere"
    assert not archive.run(paths=folder).failures and not archive.diarizer.heard
    assert names(key) == ["Eve", "unknown-1", "unknown-2", "Ann"] and meetings() == {key, *others}
    assert len([*Path("out").rglob("*.rttm")]) == 2 and read_timeline(f"out/{key}.json").source.exists()
    assert not archive.run(paths=folder).done


def test_a_move_that_is_stopped_at_any_file_is_finished_by_a_rerun(archive):
    archive.result().rename(0, 4, "Eve")
    key = "m"
    for writes in range(1, 12, 2):
        Path(f"in/{key}.wav").rename(f"in/{(key := f'm{writes}')}.wav")
        archive.stopped_after(writes)
        assert not archive.run().failures and not archive.diarizer.heard
        assert names(key)[0] == "Eve" and meetings() == {key, "old/n"} and len([*Path("out").glob("m*")]) == 4


def test_a_recording_counts_once_however_it_is_reached_or_copied_away(archive):
    archive.result("old/n").rename(0, 4, "Eve")
    archive.run(paths="in/old/n.wav")
    assert meetings() == {"m", "n"}
    shutil.copyfile("in/old/n.wav", "in/copy.wav")
    Path("in/old/n.wav").unlink()
    archive.run()
    assert meetings() == {"m", "copy"} and names("copy")[0] == "Eve"


def test_a_new_recording_may_take_the_name_that_another_has_left(archive):
    archive.result().rename(0, 4, "Eve")
    Path("in/m.wav").rename("in/z.wav")
    record("in/m.wav", "Bo", "Ann")
    assert not archive.run().failures
    assert names() == ["unknown-1", "Ann"] and names("z")[0] == "Eve"


@pytest.mark.parametrize(("other", "deleted"), [("more/m.wav", False), ("more/m.wav", True), ("in/m.flac", False)])
def test_another_file_with_the_same_stem_is_refused(archive, other, deleted):
    record(other, "Bo", "Bo", "Bo", "Di")
    if deleted:
        Path("in/m.wav").unlink()
    before = Path("out/m.json").read_text()
    for force in (False, True):
        assert "would replace the results of" in archive.run(paths=other, force=force).failures[Path(other)]
    assert Path("out/m.json").read_text() == before and meetings() == {"m", "old/n"}
    for path in Path("out").glob("m.*"):
        path.unlink()
    assert not archive.run(paths=other).failures and len(names()) == 2


def test_a_converted_recording_keeps_its_corrections_and_loses_its_copy_to_listen_to(archive):
    archive.result().rename(0, 4, "Eve")
    for old, new, copy in [("in/m.wav", "in/m.aiff", True), ("in/m.aiff", "in/m.wav", False)]:
        soundfile.write(new, read_audio(Path(old)).numpy(), RATE)
        Path(old).unlink()
        assert not archive.run().failures
        assert names()[0] == "Eve" and Path("out/m.listen.flac").exists() == copy


def test_corrections_are_set_aside_when_another_recording_takes_the_files_place(archive):
    archive.result().rename(0, 4, "Eve")
    record("in/m.wav", "Di", "Ann", "Ann", "Bo")
    archive.run()
    assert "Eve" not in names() and holding(b"Eve") == ["m.corrections.json.replaced"]


@pytest.mark.parametrize("evidence", [True, False])
def test_a_removed_person_leaves_a_deleted_recordings_results_which_stay(archive, evidence):
    Image.new("RGB", (8, 8), "red").save("photo.jpg")
    archive.bank.rename("Ann", "Annabel")
    archive.bank.add("Annabel", [], Path("photo.jpg"))
    Path("in/m.srt").write_text(SRT)
    archive.result().rename(4, 8, "Annabel")
    archive.run()
    assert holding(b"data:image/jpeg")
    for path in ["in/m.wav", "in/m.srt", *["out/.gpuspk/m.evidence"] * (not evidence)]:
        Path(path).unlink()
    archive.bank.remove("Annabel")
    assert not archive.run().failures
    assert names() == ["unknown-3", "unknown-3", "unknown-2", "unknown-3"]
    assert "unknown-3: Thanks" in Path("out/m.named.srt").read_text()
    assert not holding(b"Annabel") and not holding(b"data:image/jpeg")


def test_what_is_kept_goes_with_a_recording_and_its_results(archive):
    for path in [Path("in/m.wav"), *Path("out").glob("m.*")]:
        path.unlink()
    archive.run()
    assert meetings() == {"old/n"} and not any(path.stat().st_size for path in Path("out/.gpuspk").glob("m.*"))


def test_another_bank_leaves_this_ones_results_alone(archive):
    record("other.wav", "Di")
    identify_archive(Bank("second", create=True), "other.wav", "out")
    assert names()[0] == "Ann"


def test_a_damaged_transcript_costs_only_the_text_and_a_deleted_one_takes_its_copy_along(archive):
    for text in ("nonsense", None):
        Path("in/m.srt").write_text(SRT)
        assert not archive.run().failures and "m.named.srt" in holding(b"Thanks")
        Path("in/m.srt").write_text(text) if text else Path("in/m.srt").unlink()
        assert bool(archive.run().failures) == bool(text)
        assert names() and not Path("out/m.named.srt").exists() and "index.html" in holding(b'"m.html"')
    assert not holding(b"Thanks")


def test_the_first_report_links_to_the_index_once_there_is_one(archive):
    archive.run(paths="in/m.wav", out="single")
    assert "index.html" not in Path("single/m.html").read_text()
    archive.run(paths="in/old/n.wav", out="single")
    assert 'href="index.html"' in Path("single/m.html").read_text()
