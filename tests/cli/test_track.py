from PIL import Image

from gpuspk.cli.app import main
from gpuspk.io.meeting.simulated import write_meeting
from gpuspk.io.meeting.tracks import read_tracks
from gpuspk.simulation.scene import Scene
from tests.walkers import CORNERS, grade, walker

SCENE = Scene(4, (walker((0, 2, 1), (4, 4, 3)),), scanners=CORNERS)


def test_track_writes_ten_rows_a_second_and_a_floor_plan(tmp_path, capsys):
    assert main(["track", str(write_meeting(SCENE, tmp_path, "a $^$ b")), "-o", str(tmp_path / "new/t.csv")]) == 0
    tracks = read_tracks(tmp_path / "new/t.csv")
    assert len(tracks.times) == 41 and grade(tracks, SCENE.places, 4).centimetres < 5
    assert "t.plan.png" in capsys.readouterr().out
    with Image.open(tmp_path / "new/t.plan.png") as plan:
        assert len(plan.getcolors(2**20)) > 100


def test_the_output_cannot_replace_the_meeting_file(tmp_path, capsys):
    meeting = write_meeting(SCENE, tmp_path)
    assert main(["track", str(meeting), "-o", str(meeting)]) != 0
    assert ".csv" in capsys.readouterr().err and "lasers" in meeting.read_text()
