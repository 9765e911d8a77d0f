import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.meeting.tracks import Tracks, read_tracks, write_tracks
from tests.io.edits import edited

HEADER, ROWS = "time,person,x,y", ["0,Zoë,1.5,2", "0,B,3,-4.25", "1,Zoë,2.5,2", "1,B,3,-4.25"]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
SAVED = {
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("2.5", '"2,5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "headings": CLEAN.replace(HEADER, " Time (s) , PERSON ID,X [m], y_m"),
    "units": "time (ms),person,x (cm),y\n0,Zoë,150,2\n0,B,300,-4.25\n1000,Zoë,250,2\n1000,B,300,-4.25",
    "clock": CLEAN.replace("\n1,", "\n0:00:01,"),
    "clock under a unit": CLEAN.replace("\n1,", "\n0:01,").replace("time", "time (min)"),
    "decimal millimetres": "time,person,x (mm),y\n0,Zoë,1500.000,2\n0,B,3000,-4.25\n1,Zoë,2500.000,2\n1,B,3000,-4.25",
    "other columns": "note,y,x,,person,time\n"
    + "\n".join(f'"a, b",{y},{x},,{p},{t}' for t, p, x, y in (r.split(",") for r in ROWS)),
    "title and blank rows": "Monday; room 2,,,\n,,,\n\n" + CLEAN.replace("\n", "\n\n,,,\n") + "# checked\n",
    "accents in two encodings": CLEAN.replace("Zoë", "Zoe\u0308", 1),
    "unsorted": "\n".join([HEADER, *ROWS[::-1]]),
    "two files joined": CLEAN + CLEAN,
    "a lost position": CLEAN + "0.5,Zoë,,\n0.6,Zoë,#N/A,#N/A\n",
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tracks") / "tracks.csv"

    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_tracks(path)

    return read


@pytest.mark.parametrize("way", SAVED)
def test_spreadsheets_give_the_clean_result(read, way):
    tracks = read(SAVED[way])
    assert tracks.people == ("B", "Zoë")
    np.testing.assert_allclose(tracks.at([0.25])[0], [[3, -4.25, math.nan], [1.75, 2, math.nan]], rtol=1e-6)


MISTAKES = {
    "no column called y": CLEAN.replace("x,y", "x,why"),
    "two columns called x": CLEAN.replace("x,y", "x,y,X"),
    "line 2: 5 cells under 4": CLEAN.replace(".", ","),
    "line 4: `x` is 'left'": CLEAN.replace("2.5", "left"),
    "line 3: `person` is empty": CLEAN.replace("B", ""),
    "line 6.*'1,250' is ambiguous": CLEAN + '0.5,B,"1,250",2',
    "line 3.*'1.200' is ambiguous": "time;person;x;y\n0,5;A;1;1\n1.200;A;2;2",
    "line 3.*'1,200' is ambiguous": 'time (ms),person,x,y\n500,A,1,1\n"1,200",A,2,2',
    "line 2.*'1.500' is ambiguous": "time;person;x (mm);y (mm)\n0;A;1.500;900",
    "line 6: 'B' is in two places": CLEAN + "1,B,0,0",
    "positions of 0 people": HEADER,
    "positions of 257 people": HEADER + "".join(f"\n0,{i},1,1" for i in range(limits.POSITIONS + 1)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(read, message):
    with pytest.raises(UserError, match=rf"tracks\.csv.*{message}"):
        read(MISTAKES[message])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_named(read, encoding):
    with pytest.raises(UserError, match=r"tracks\.csv is not UTF-8.*Save"):
        read(CLEAN, encoding)


def test_a_label_that_became_a_float_is_the_same_label(read):
    assert read(f"{HEADER}\n0,10,0,0\n1,10.0,0,0\n0,2.0,1,1").people == ("2", "10")


def test_a_dropout_is_bridged_and_an_absence_is_not(read):
    spans = [(0, 5, 1), (6, 9, 2), (15, 20, 2), (25, 30, 6), (60, 61, 6)]
    tracks = read(HEADER + "".join(f"\n{t / 10},A,{x},0" for a, b, x in spans for t in range(10 * a, 10 * b + 1)))
    found = tracks.at([5.5, 12, 22, 45, 61.05, 61.2, -1])[:, 0, 0]
    np.testing.assert_allclose(found, [1.5, 2, math.nan, math.nan, 6, math.nan, math.nan])


def test_rows_typed_now_and_then_are_joined(read):
    assert read(f"{HEADER}\n0,A,0,0\n600,A,6,0").at([100.0])[0, 0, 0] == pytest.approx(1)
    assert read(f"{HEADER},z\n0,A,1,2,1.25\n0,B,3,4,").at([500.0])[0, 0].tolist() == [1, 2, 1.25]


@given(st.integers(0, 2**31))
def test_a_grid_is_interpolated_as_numpy_does(seed):
    random = np.random.default_rng(seed)
    times, grid = np.arange(12.0), random.normal(size=(12, 3, 2))
    grid[random.random((12, 3)) < 0.4] = np.nan
    asked = np.arange(-1, 13) + random.uniform(0.11, 0.89, 14)
    tracks = Tracks.from_grid(torch.tensor(times), "abc", torch.tensor(grid))
    wanted = [np.interp(asked, times, grid[:, person, 0], np.nan, np.nan) for person in range(3)]
    np.testing.assert_allclose(tracks.at(asked)[..., 0].T, wanted, atol=1e-5)
    np.testing.assert_allclose(tracks.at(times)[..., :2], grid, atol=1e-6)


def test_written_tracks_come_back_and_formulas_are_text(tmp_path):
    grid = torch.tensor([[[-1.0, 2], [3, 4]], [[-1.5, 2], [math.nan] * 2]])
    write_tracks(tmp_path / "t.csv", Tracks.from_grid(torch.tensor([0, 0.1]), ["=1+1", "a,b"], grid))
    assert (tmp_path / "t.csv").read_text().splitlines()[:3] == [
        HEADER,
        "0.000,'=1+1,-1.000,2.000",
        '0.000,"a,b",3.000,4.000',
    ]
    assert read_tracks(tmp_path / "t.csv").people == ("=1+1", "a,b")


@given(edited(CLEAN) | st.text())
def test_any_text_gives_tracks_or_a_message(read, text):
    try:
        tracks = read(text)
        assert tracks.at(tracks.times)[range(len(tracks.times)), tracks.person, :2].isfinite().all()
    except UserError as error:
        assert "tracks.csv" in str(error)


def test_a_person_is_one_however_their_name_is_typed(tmp_path):
    (tmp_path / "t.csv").write_text("time,person,x,y\n0,Mary Ann,1,2\n1,MARY ANN,2,2\n2,mary_ann,3,2\n")
    tracks = read_tracks(tmp_path / "t.csv")
    assert tracks.people == ("Mary Ann",) and tracks.at([1.5])[0, 0, 0] == 2.5
