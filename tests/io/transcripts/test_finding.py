import pytest

from gpuspk.io.transcripts.finding import Shelf, first_usable

SRT = "1\n00:00:01,000 --> 00:00:02,000\nHello\n"


def found(folder, **files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return (path := first_usable(Shelf(folder).transcripts("a [1]", "a [1].mp4"))) and path.name


@pytest.mark.parametrize("ending", [".SRT", ".mp4.srt", ".de.srt", ".pt-BR.vtt", ".eng.sdh.srt", ".transcript.vtt"])
def test_the_names_that_programs_give(tmp_path, ending):
    assert found(tmp_path, **{f"a [1]{ending}": SRT}) == f"a [1]{ending}"


def test_results_sidecars_and_other_recordings_transcripts_are_none(tmp_path):
    files = dict.fromkeys(["a [1].named.srt", "a [1].part2.srt", "a [1].mp3.srt", "a [1].de.srt", "a [1].de.wav"], SRT)
    files |= {"a [1].json": '{"camera": "x"}', "a [1].mp4.json": '{"format": "gpuspk", "text": 1}'}
    assert found(tmp_path, **files) is None


def test_one_that_can_be_used_comes_before_one_that_cannot(tmp_path):
    assert found(tmp_path, **{"a [1].json": '{"text": "Hel'}) == "a [1].json"
    assert found(tmp_path, **{"a [1].json": '{"text": "Hello"}'}) is None
    assert found(tmp_path, **{"a [1].de.srt": SRT, "a [1].vtt": ""}) == "a [1].de.srt"
    assert found(tmp_path, **{"a [1].json": '[{"start": 1, "end": 2, "text": "Hello"}]'}) == "a [1].json"
