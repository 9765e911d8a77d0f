import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.errors import UserError
from gpuspk.io.labels.rttm import read_rttm, read_uem, write_rttm
from gpuspk.io.timeline import Turn
from tests.io.edits import edited

LINES = ["SPEAKER m.v1.2 1 0.5 1.25 <NA> <NA> Mary_Ann <NA> <NA>", "SPEAKER m.v1.2 1 2 1 <NA> <NA> Zoë <NA> <NA>"]
CLEAN, UEM = "\n".join(LINES) + "\n", "m.v1.2 1 0 9.5\n"
SAVED = {
    "tabs": CLEAN.replace(" ", "\t"),
    "tabs around a name with a space": CLEAN.replace(" ", "\t").replace("_", " "),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "comments": ";; made by hand\n\n# checked\n" + CLEAN.replace("\n", "  ;; sure\n"),
    "nine fields": CLEAN.replace(" <NA>\n", "\n"),
    "confidence": CLEAN.replace("<NA> <NA>\n", "0.5 <NA>\n"),
    "other records": "SPKR-INFO m.v1.2 1 <NA> <NA> <NA> child Zoë <NA>\n" + CLEAN,
    "no length": CLEAN + LINES[1].replace("2 1 <", "7 0 <"),
    "unsorted, with decimal commas": LINES[1] + "\n" + LINES[0].replace("0.5 1.25", "0,5 1,25"),
}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "labels.txt"
    return lambda text: path.write_bytes(text.encode()) * 0 or path


@pytest.mark.parametrize("way", SAVED)
def test_ways_to_save_rttm(file, way):
    assert read_rttm(file(SAVED[way])) == {"m.v1.2": [Turn(0.5, 1.75, "Mary_Ann"), Turn(2, 3, "Zoë")]}


def test_uem(file):
    assert read_uem(file(";; c\r\na.b\tNA\t5\t6\r\n\r\na.b 1 0 1.5\n")) == {"a.b": [(0, 1.5), (5, 6)]}
    assert read_uem(file("# two takes\n#1 1 0 5 \n")) == {"#1": [(0, 5)]}


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_rttm, CLEAN.replace("_", " "), "line 1.*spaces in names"),
        (read_rttm, CLEAN.replace("_", " ").replace(" <NA>\n", "\n"), "line 1.*spaces in names"),
        (read_rttm, CLEAN.replace("2 1 <", "2 -1 <"), "line 2: '-1' is not a time"),
        (read_rttm, CLEAN.replace("0.5", "nan"), "line 1: 'nan' is not a time"),
        (read_rttm, "start,end,speaker\n", "no RTTM record"),
        (read_uem, "a 1 5 4", "before it starts"),
        (read_uem, CLEAN, "10 fields, not 4"),
    ],
)
def test_mistakes_are_named(file, reader, text, message):
    with pytest.raises(UserError, match=rf"labels\.txt.*{message}"):
        reader(file(text))


def test_names_with_spaces_stay_apart(tmp_path):
    names = ["Mary Ann", "Mary Jo", "山田\u3000太郎", ";;x", "#1"]
    write_rttm(tmp_path / "a.rttm", "my meeting", [Turn(i, i + 1, name) for i, name in enumerate(names)])
    found = read_rttm(tmp_path / "a.rttm")["my_meeting"]
    assert [turn.speaker for turn in found] == ["Mary_Ann", "Mary_Jo", "山田_太郎", ";;x", "#1"]


@given(edited(CLEAN) | edited(UEM) | st.text())
def test_any_text_gives_labels_or_a_message(file, text):
    for reader, span in ((read_rttm, lambda turn: (turn.start, turn.end)), (read_uem, tuple)):
        try:
            spans = [span(entry) for entries in reader(file(text)).values() for entry in entries]
            assert all(0 <= start <= end < 1e7 for start, end in spans)
        except UserError as error:
            assert "labels.txt" in str(error)
