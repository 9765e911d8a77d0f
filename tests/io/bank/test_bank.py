import io
import json
import os
import resource
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
import torch
from hypothesis import given
from PIL import Image

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from tests.io.edits import edited


def clip(seed):
    return torch.randn(800, generator=torch.Generator().manual_seed(seed)) * 1e-6, f"take {seed}"


def image(size=(40, 30), kind="PNG", mode="RGB", **options):
    Image.new(mode, size).save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def files(bank):
    return {path.relative_to(bank.path) for path in bank.path.rglob("*") if path.is_file() and path.name != ".lock"}


def contents(bank):
    return {s.name: [bank.audio(own).tolist() for own in s.clips] for s in bank.speakers}


@pytest.fixture
def bank(tmp_path):
    bank = Bank(tmp_path / "bank", create=True)
    bank.add("Mary Ann", [clip(1), clip(2)], image())
    bank.add("Bo", [clip(3)])
    return bank


def test_quiet_clips_come_back_exactly_and_a_second_enrolment_adds(bank):
    bank.add("Bo", [clip(3), clip(4)])
    bank.add_noise(*clip(5))
    again = Bank(bank.path)
    assert contents(again)["Bo"] == [clip(3)[0].tolist(), clip(4)[0].tolist()]
    assert [(own.origin, own.seconds) for own in again.get("Bo").clips] == [("take 3", 0.05), ("take 4", 0.05)]
    assert torch.equal(again.audio(again.noise[0]), clip(5)[0])


def test_the_fingerprint_follows_audio_and_not_names(bank):
    before, who = bank.fingerprint, bank.get("Bo").id
    bank.rename("Bo", "BO")
    bank.add("BO", [], image())
    assert (bank.fingerprint, bank.get("BO").id) == (before, who)
    bank.add_noise(*clip(5))
    assert bank.fingerprint != before


@pytest.mark.parametrize(
    "name", ["../x", "<b>", "=1+1", "José", "山田 太郎", "a=b,(c)#${d}", "no", "Mary Jo", "unknowns"]
)
def test_names_are_just_text(bank, name):
    bank.add(name, [clip(9)])
    assert [speaker.name for speaker in Bank(bank.path).select([name, "bo"])] == ["Bo", name]
    assert [*bank.path.parent.iterdir()] == [bank.path]


@pytest.mark.parametrize(
    "name", ["Mary_Ann", "mary ann", "unknown", "Unknown-2", "unknown 3", "<NA>", " ", "a\0", "x" * 101]
)
def test_colliding_and_reserved_names_are_refused(bank, name):
    before = files(bank), contents(bank)
    with pytest.raises(UserError, match="name"):
        bank.add(name, [clip(9)])
    with pytest.raises(UserError):
        bank.rename("Bo", name)
    assert (files(bank), contents(bank)) == before


def test_accents_in_either_encoding_are_one_person_and_commas_survive_splitting(bank):
    assert bank.add("Jose\u0301, Jr.", [clip(8)]).id == bank.add("José, Jr.", [clip(9)]).id
    assert [speaker.name for speaker in bank.select(["José", "Jr.", "Mary_Ann"])] == ["Mary Ann", "José, Jr."]
    assert bank.select("Bo, Mary Ann") == bank.speakers[:2]
    with pytest.raises(UserError, match="Did you mean 'Mary Ann'"):
        bank.select(["Mary Anne"])


def test_a_bad_clip_among_good_ones_changes_nothing(bank):
    before = files(bank), contents(bank)
    with pytest.raises(UserError, match=r"bad\.wav"):
        bank.add("Cy", [clip(8), (torch.tensor([torch.nan]), "bad.wav")])
    assert (files(bank), contents(bank)) == before


class Builds:
    def __init__(self):
        self.count = 0

    def __call__(self):
        self.count += 1
        return {"means": torch.arange(600.0).view(20, 30).T, "count": torch.tensor(3), "none": torch.empty(0)}


def test_models_are_kept_until_their_people_change(bank):
    build = Builds()
    for step, wanted in ((lambda: 0, 2), (lambda: bank.rename("Bo", "B"), 2), (lambda: bank.add("B", [clip(7)]), 3)):
        step()
        for speakers in (bank.speakers[:1], bank.speakers):
            assert torch.equal(Bank(bank.path).derived("k", speakers, build)["means"], Builds()()["means"])
        assert build.count == wanted
    assert len([*bank.path.rglob("*.safetensors")]) == 2


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-9] + b"\xff" * 9])
def test_a_damaged_model_is_rebuilt(bank, damage):
    build = Builds()
    bank.derived("k", bank.speakers, build)
    (model,) = bank.path.rglob("*.safetensors")
    model.write_bytes(damage(model.read_bytes()))
    for _ in range(2):
        assert torch.equal(bank.derived("k", bank.speakers, build)["means"], Builds()()["means"])
    assert build.count == 2


def test_a_bank_that_cannot_be_written_still_serves(bank):
    (bank.path / "models").write_text("in the way")  # permissions would not stop root
    assert Bank(bank.path).derived("k", bank.speakers, Builds())["count"] == 3


def test_removal_leaves_nothing_of_a_person_even_from_a_run_in_progress(bank):
    ann, bo = bank.speakers
    running = Bank(bank.path)
    for group in ([ann], [bo], [ann, bo]):
        bank.derived("k", group, Builds())
    bank.remove("Mary Ann")
    running.derived("late", [ann], Builds())
    assert sorted(path.suffix for path in files(bank)) == [".json", ".json", ".safetensors", ".wav"]
    assert not any(b"Ann" in (bank.path / path).read_bytes() for path in files(bank))
    bank.derived("k", [bo], pytest.fail)
    assert running.reload() and not running.reload()


def test_merging_and_undoing_clip_by_clip(bank):
    ann = contents(bank)["Mary Ann"]
    bank.merge("Mary Ann", "Bo")
    assert contents(bank) == {"Bo": [clip(3)[0].tolist(), *ann]} and bank.speakers[0].photo.exists()
    bank.add("Bo", [clip(1)])
    bank.remove_clip(bank.speakers[0].clips[0].id)
    assert contents(bank) == {"Bo": ann}
    bank.remove_clip(*(own.id for own in bank.speakers[0].clips))
    assert bank.speakers == () and [path.name for path in files(bank)] == ["bank.json"]


def test_enrolments_at_once_all_land(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        [*pool.map(lambda seed: Bank(tmp_path / "b", create=True).add(f"P{seed % 3}", [clip(seed)]), range(12))]
    found = {name: sorted(own) for name, own in contents(Bank(tmp_path / "b")).items()}
    assert found == {f"P{k}": sorted(clip(seed)[0].tolist() for seed in range(k, 12, 3)) for k in range(3)}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "change",
    [
        lambda bank: bank.add("Cy", [clip(7), clip(8)], image()),
        lambda bank: bank.remove("Mary Ann"),
        lambda bank: bank.merge("Mary Ann", "Bo"),
    ],
)
def test_a_kill_before_any_file_operation_leaves_the_old_bank_or_the_new(bank, tmp_path, change):
    change(done := Bank(shutil.copytree(bank.path, tmp_path / "done")))
    for moment in count():
        path = shutil.copytree(bank.path, tmp_path / str(moment))
        if not (child := os.fork()):
            steps = count()

            def kill(event, _, steps=steps, moment=moment):
                if event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir") and next(steps) == moment:
                    os._exit(9)

            sys.addaudithook(kill)
            try:
                change(Bank(path))
            finally:
                os._exit(0)
        killed, left = os.waitpid(child, 0)[1], Bank(path)
        wanted = bank if contents(left) == contents(bank) else done
        assert contents(left) == contents(wanted)
        if wanted is bank:
            change(left)
        if left.unlisted():  # a removal that was cut short is reported, and can be repeated
            left.remove("Mary Ann")
        left.rename("Bo", "Bo")
        assert files(left) == files(done) and contents(left) == contents(done)
        if not killed:
            break
    assert moment > 4 and wanted is done


def test_what_is_not_a_sound_bank_is_refused_and_left_alone(bank, tmp_path):
    with pytest.raises(UserError, match="no bank at"):
        Bank(tmp_path / "absent")
    with pytest.raises(UserError, match="is not a bank"):
        Bank(bank.path / "people", create=True)
    next((bank.path / "people" / bank.get("Bo").id).iterdir()).write_bytes(b"RIFF")
    with pytest.raises(UserError, match=f"take 3.*--remove-clip {bank.get('Bo').clips[0].id}"):
        contents(bank)
    before = files(bank)
    for text, message in ((json.dumps({"version": 2}), "format 2.*newer version"), ('{"version": 1, "spe', "damaged")):
        (bank.path / "bank.json").write_text(text)
        with pytest.raises(UserError, match=message):
            bank.add("Cy", [clip(7)])
    assert files(bank) == before


SPEAKER = {"id": "a" * 12, "name": "A", "clips": [{"id": "b" * 12, "origin": "a.wav", "seconds": 1.0}]}


@given(edited(json.dumps({"version": 1, "speakers": [SPEAKER], "noise": []})))
def test_any_manifest_gives_a_bank_or_a_message(tmp_path_factory, text):
    (folder := tmp_path_factory.getbasetemp() / "edited-bank").mkdir(exist_ok=True)
    (folder / "bank.json").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match="edited-bank"):
        bank = Bank(folder)
        bank.audio(bank.speakers[0].clips[0])


def test_the_limit_on_people(bank, monkeypatch):
    monkeypatch.setattr(limits, "PEOPLE", 2)
    with pytest.raises(UserError, match="limit of 2 people"):
        bank.add("Cy", [clip(7)])


@pytest.mark.parametrize(("size", "kept"), [((1025, 2), (512, 1)), ((1, 60000), (1, 512)), ((1, 1), (1, 1))])
@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_thin_photo_keeps_a_pixel(bank, size, kept, kind):
    with Image.open(bank.add("Bo", [], image(size, kind)).photo) as photo:
        assert photo.size == kept


@pytest.mark.parametrize("room", [0, 1000, 5000])
def test_a_full_disk_gives_a_message_and_leaves_the_bank_as_it_was(bank, room):
    before, allowed = (files(bank), contents(bank)), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(UserError, match="free space"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, allowed[1]))
        try:
            bank.add("Cy", [clip(7), (torch.ones(9000), "long")])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, allowed)
    assert (files(bank), contents(bank)) == before


def test_a_photo_is_kept_small_upright_and_without_metadata(bank, tmp_path):
    (exif := Image.Exif()).update({0x0112: 6, 0x010F: "a phone"})
    (tmp_path / "p.jpg").write_bytes(image((2000, 1000), "JPEG", exif=exif))
    with Image.open(bank.add("Bo", [], tmp_path / "p.jpg").photo) as kept:
        assert (kept.format, kept.size, dict(kept.getexif())) == ("JPEG", (256, 512), {})


def test_bad_photos_are_refused_before_anything_changes(bank):
    huge = image((9000, 9000), mode="1")
    for photo, message in ((huge, "megapixels"), (b"<svg/>", "not an image"), (image()[:50], "not an image")):
        with pytest.raises(UserError, match=message):
            bank.add("Cy", [clip(7)], photo)
    assert not Bank(bank.path).find("Cy")


def test_many_are_added_all_together_or_not_at_all(tmp_path):
    def people(fault):
        yield "Ann", [(torch.ones(9), "second")], picture("red")
        yield "Bo", [(torch.ones(7), "first")], None
        if fault:
            raise UserError("The third cannot be read.")

    def picture(colour):
        Image.new("RGB", (8, 8), colour).save(path := tmp_path / f"{colour}.png")
        return path

    def files():
        return {path: path.read_bytes() for path in bank.path.rglob("*") if path.is_file()}

    bank = Bank(tmp_path / "bank", create=True)
    bank.add("Ann", [(torch.ones(8), "first")], picture("blue"))
    before, photo = files(), bank.get("Ann").photo
    with pytest.raises(UserError, match="third"):
        bank.add_many(people(True))
    assert files() == before and len(bank.speakers) == 1
    bank.add_many(people(False))
    assert [len(speaker.clips) for speaker in bank.speakers] == [2, 1] and photo.read_bytes() != before[photo]


def test_an_id_that_could_name_another_file_is_refused(bank):
    text, speaker = (bank.path / "bank.json").read_text(), bank.get("Bo")
    for own in (speaker.id, speaker.clips[0].id):
        (bank.path / "bank.json").write_text(text.replace(own, f"../{own}"))
        with pytest.raises(UserError, match="damaged"):
            Bank(bank.path)
