import json

import pytest

from gpuspk.cli.app import main
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from tests.io.bank.test_bank import clip, contents, files, image


@pytest.fixture
def bank(tmp_path):
    """Its manifest is from before Bo's second clip, Cy and the noise."""
    bank = Bank(tmp_path / "bank", create=True)
    bank.add("Ann", [clip(1)])
    bank.add("Bo", [clip(2)])
    older = (bank.path / "bank.json").read_bytes()
    bank.add("Bo", [clip(3)], image())
    bank.add("Cy", [clip(4)], image())
    bank.add_noise(*clip(5))
    (bank.path / "bank.json").write_bytes(older)
    return Bank(bank.path)


def seeds(bank):
    known = [clip(seed)[0].tolist() for seed in range(10)]
    return {name: sorted(map(known.index, own)) for name, own in contents(bank).items()}


@pytest.mark.parametrize(
    "words", ["--rename Ann Bo", "--rename Ann A", "--merge Bo Ann", "--remove Ann", "--remove Di", "--remove-clip 0"]
)
def test_no_change_deletes_what_an_older_manifest_lacks(bank, words, capsys):
    unlisted = {own.file: own.file.read_bytes() for own in bank.unlisted()}
    main(["speakers", bank.path, *words.split()])
    err = capsys.readouterr().err
    assert all(part in err for part in ("Bo (1 clip)", "Cy (1 clip)", "noise (1 clip)", "--recover"))
    bank.add("Di", [clip(6)])
    assert {own.file: own.file.read_bytes() for own in bank.unlisted()} == unlisted and len(unlisted) == 3


@pytest.mark.parametrize("lost", [False, True])
def test_people_come_back_with_their_names_photos_and_origins(bank, lost, capsys):
    if lost:
        (bank.path / "bank.json").unlink()
        assert main(["speakers", bank.path, "--create"]) == 1 and "--recover" in capsys.readouterr().err
    assert main(["speakers", bank.path, "--recover"]) == 0 and "Warning" not in capsys.readouterr().err
    bank.reload()
    assert seeds(bank) == {"Ann": [1], "Bo": [2, 3], "Cy": [4]} and not bank.unlisted()
    assert bank.get("Bo").photo and bank.get("Cy").photo
    assert [own.origin for own in bank.get("Cy").clips + bank.noise] == ["take 4", "take 5"]


def test_a_namesake_and_someone_of_no_known_name_come_back_apart(bank):
    (cy,) = (own.file.parent for own in bank.unlisted() if own.name == "Cy")
    bank.rename("Ann", "Cy")
    older = (bank.path / "bank.json").read_bytes()
    assert seeds(Bank(bank.path, recover=True)) == {"Cy": [1], "Bo": [2, 3], f"Cy ({cy.name})": [4]}
    (bank.path / "bank.json").write_bytes(older)
    (cy / "entry.json").unlink()
    assert seeds(Bank(bank.path, recover=True))[f"Person {cy.name}"] == [4]


def test_a_manifest_from_before_a_merge_gets_the_moved_clips_back(bank):
    older = (bank.path / "bank.json").read_bytes()
    bank.merge("Ann", "Bo")
    (bank.path / "bank.json").write_bytes(older)
    again = Bank(bank.path, recover=True)
    assert seeds(again) == {"Ann": [1], "Bo": [2, 3], "Cy": [4]} and not again.unlisted()


def test_a_merge_keeps_the_only_file_of_a_clip_that_both_list(bank):
    bank.add("Bo", [clip(1)])
    (bank.path / "people" / bank.get("Bo").id / f"{bank.get('Bo').clips[1].id}.wav").unlink()
    bank.merge("Ann", "Bo")
    assert seeds(bank) == {"Bo": [1, 2]}


def test_a_damaged_clip_stays_out_and_stays_reported(bank, capsys):
    (cy,) = (own.file for own in bank.unlisted() if own.name == "Cy")
    cy.write_bytes(b"RIFF")
    assert main(["speakers", bank.path, "--recover", "--json"]) == 0
    out, err = capsys.readouterr()
    assert [own["file"] for own in json.loads(out)["unlisted"]] == [str(cy)] and "Cy (1 damaged clip)" in err


def test_unlisted_audio_can_be_removed_by_name_or_by_id(bank, capsys):
    with pytest.raises(UserError, match="'Di' is not enrolled"):
        bank.remove("Cy", "Di")
    assert len(bank.unlisted()) == 3
    bank.remove("cy")
    assert main(["speakers", bank.path, "--clips"]) == 0
    ids = [line.split()[2] for line in capsys.readouterr().out.splitlines() if line.startswith("(unlisted:")]
    bank.remove_clip(*ids)
    assert len(ids) == 2 and not bank.unlisted() and seeds(bank) == {"Ann": [1], "Bo": [2]}
    assert not any(b'"Cy"' in (bank.path / path).read_bytes() for path in files(bank))
