from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.errors import UserError
from gpuspk.io.inputs import Input, find_inputs, take_shard
from gpuspk.io.sources import Recording

MEETING = "arrays: [{audio: T.wav, microphones: [[0, 0, 1]]}]\nseats: [[1, 1]]\n"


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_a_tree_is_mirrored_without_channels_results_or_the_bank(tmp_path):
    wanted = ["a/audio.wav", "b/audio.wav", "b/v1.2.MP3", "monday/extra.wav"]
    others = ["monday/T.wav", "bank/people/x.wav", "out/m.beams/Ann.wav", "out/m.listen.flac", "._a.wav", "notes.yaml"]
    others += ["bank/bank.json"]
    tree(tmp_path, dict.fromkeys(wanted + others, "title: notes") | {"monday/meeting.yaml": MEETING})
    inputs = find_inputs([tmp_path])
    assert [item.key for item in inputs] == ["a/audio", "b/audio", "b/v1.2", "monday/extra", "monday/monday"]


def test_the_channels_of_a_broken_meeting_are_not_taken_for_recordings(tmp_path):
    tree(tmp_path, {"m.yaml": MEETING + "sets: 3", "T.wav": "", "other.wav": ""})
    meeting, other = find_inputs([tmp_path])
    assert "`sets` is not a key" in meeting.source.problem and other.key == "other"


def test_two_inputs_with_one_output_are_refused_but_one_given_twice_is_not(tmp_path):
    tree(tmp_path, {"a/audio.wav": "", "b/audio.flac": ""})
    assert len(find_inputs([tmp_path / "a", tmp_path / "b/../a/audio.wav"])) == 1
    with pytest.raises(UserError, match=r"audio\.wav and .*audio\.flac would both write audio\.rttm"):
        find_inputs([tmp_path / "a/audio.wav", tmp_path / "b/audio.flac"])


def test_a_folder_without_recordings_is_refused(tmp_path):
    with pytest.raises(UserError, match="holds no recordings"):
        find_inputs([tmp_path])


@given(st.lists(st.text("abc", min_size=1), unique=True), st.integers(1, 9))
def test_shards_part_the_inputs_evenly_in_any_order(names, count):
    inputs = [Input(Recording(Path(name))) for name in names]
    shards = [take_shard(inputs[:: (-1) ** i], f"{i}/{count}") for i in range(1, count + 1)]
    assert sorted(item.name for shard in shards for item in shard) == sorted(names)
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


@pytest.mark.parametrize("shard", ["0/4", "5/4", "/4", "3", "1/0"])
def test_a_shard_that_does_not_exist_is_refused(shard):
    with pytest.raises(UserError, match="from 1 to N"):
        take_shard([], shard)


def test_a_list_of_channels_is_a_meeting_only_if_it_names_audio(tmp_path):
    (tmp_path / "environment.yml").write_text("channels:\n  - conda-forge\ndependencies:\n  - python=3.14\n")
    (tmp_path / "show.yml").write_text("channels:\n  - a.WAV\n")
    passed = []
    assert [item.path.name for item in find_inputs([tmp_path], passed=passed)] == ["show.yml"]
    assert passed == [tmp_path / "environment.yml"]
