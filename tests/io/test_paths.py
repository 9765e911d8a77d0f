import pytest

from gpuspk.errors import UserError
from gpuspk.io.enrolment import find_enrolments
from gpuspk.io.paths import atomic, files_under, write_text


def make(folder, *names):
    for name in names:
        write_text(folder / name, "x")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "a.txt") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_links_are_followed_once_and_never_upwards(tmp_path):
    make(tmp_path, "archive/z/a.wav", "other/b.wav", "private.wav")
    for link, target in {"again": "archive/z", "more": "other", "z/loop": "archive", "up": ""}.items():
        (tmp_path / "archive" / link).symlink_to(tmp_path / target)
    assert files_under(tmp_path / "archive") == [tmp_path / "archive/more/b.wav", tmp_path / "archive/z/a.wav"]


def test_an_enrolment_folder_as_people_keep_it(tmp_path):
    make(
        tmp_path,
        ".DS_Store",
        "._Ann.wav",
        "notes.txt",
        "a.listen.flac",
        "Thumbs.db",
        "__MACOSX/Bo/x.wav",
        "photos/team.jpg",
    )
    make(tmp_path, "Ann.WAV", "Ann.m4a", "ann.JPG", "Dr. Bo/1.wav", "Dr. Bo/old/2.mp3", "Dr. Bo/._1.wav")
    make(tmp_path, "Dr. Bo/IMG_7.png", "J. Cy.flac", "Di/a.wav", "Di/1.jpg", "Di/2.jpg")
    make(tmp_path, "bank/bank.json", "bank/people/0a/1b.wav", "bank/noise/2c.wav")
    found = {e.name: ([path.name for path in e.audio], e.photo and e.photo.name) for e in find_enrolments(tmp_path)}
    assert found == {
        "Ann": (["Ann.WAV", "Ann.m4a"], "ann.JPG"),
        "Dr. Bo": (["1.wav", "2.mp3"], "IMG_7.png"),
        "J. Cy": (["J. Cy.flac"], None),
        "Di": (["a.wav"], None),
    }
    with pytest.raises(UserError, match="photos holds no recordings"):
        find_enrolments(tmp_path / "photos")
