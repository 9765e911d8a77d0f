import csv

import pytest
from markdown_it import MarkdownIt

from gpuspk.errors import UserError
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.io.transcripts.naming import Cue, name_transcript
from gpuspk.io.transcripts.readable import check_formats, write_format

NAME, TEXT = "=*Bo*<b>", "[a](b) <i>`R&amp;D`</i> _x_ \\"
TIMELINE = Timeline("# m", 4000, (Turn(1, 4, "Ann"), Turn(3661.5, 3663, NAME)))
CUES = [
    Cue(1, 2, "Good", "Ann"),
    Cue(2, 4, "morning.", "Ann"),
    Cue(9, 10, "[music]", None),
    Cue(3661.5, 3663, TEXT, NAME),
]


def written(tmp_path, kind, cues=CUES):
    write_format(kind, path := tmp_path / f"m.{kind}", TIMELINE, cues)
    return path.read_text()


def test_plain_text_has_a_paragraph_for_each_turn(tmp_path):
    wanted = f"[00:00:01] Ann: Good morning.\n\n[00:00:09] [music]\n\n[01:01:01] {NAME}: {TEXT}\n\n"
    assert written(tmp_path, "txt") == wanted


def test_markdown_shows_text_as_text(tmp_path):
    blocks = [block.children for block in MarkdownIt().parse(written(tmp_path, "md")) if block.children]
    shown = ["".join(token.content for token in block if token.type == "text") for block in blocks]
    assert shown == ["# m", "Ann (00:00:01): Good morning.", "(00:00:09): [music]", f"{NAME} (01:01:01): {TEXT}"]


def test_the_table_and_the_labels(tmp_path):
    rows = [*csv.reader(written(tmp_path, "csv").splitlines())]
    assert rows[1] == ["1.000", "4.000", "Ann", "Good morning."] and rows[3][2:] == [f"'{NAME}", TEXT]
    assert written(tmp_path, "csv", None).startswith("start,end,speaker,text\n1.000,4.000,Ann,\n")
    assert written(tmp_path, "audacity") == f"1.000000\t4.000000\tAnn\n3661.500000\t3663.000000\t{NAME}\n"


@pytest.mark.parametrize(("kind", "count"), [("vtt", 4), ("srt", 3)])
def test_subtitles_read_back(tmp_path, kind, count):
    written(tmp_path, kind)
    assert [*name_transcript(tmp_path / f"m.{kind}", TIMELINE).cues[:count]] == CUES[:count]


def test_srt_shows_text_as_text(tmp_path):
    cues = [Cue(1, 2, "<laugh> 1 < 2 > 0 {\\an8} {a}", None)]
    assert written(tmp_path, "srt", cues).splitlines()[2] == "‹laugh› 1 < 2 > 0 ｛\\an8｝ {a}"


def test_formats_as_people_type_them():
    assert check_formats(" CSV, .txt,") == ["txt", "csv"] and check_formats("none") == []
    with pytest.raises(UserError, match="'docx' is not a format"):
        check_formats(["txt", "docx"])
