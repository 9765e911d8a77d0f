import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.io.tables import parse_number, read_table, write_table


@pytest.mark.parametrize(
    "text", ["1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5", "1,2345E3", "20:34.5", "0:20:34,5"]
)
def test_ways_to_write_a_number(text):
    assert parse_number(text) == 1234.5


@pytest.mark.parametrize("text", ["", "-", "1_0", "1,2,3", "1.2.3", "12:61", "01/02/2024", "3 m", "e5"])
def test_what_is_no_number(text):
    assert math.isnan(parse_number(text))


@given(st.lists(st.text('=+-@,;"# aé会1', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4))
def test_text_comes_back_and_never_starts_a_formula(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    write_table(path, ["name", "time"], [(name, 1) for name in names])
    table = read_table(path, ["name", "time"])
    assert table.text("name") == names
    assert all(cell[0] not in "=+-@" or float(cell) < 0 for cell in table.columns["name"])


def test_a_row_of_units_is_applied_and_wide_digits_are_digits(tmp_path):
    (path := tmp_path / "a.csv").write_text("time,person,x\n(ms),,cm\n５００．５,m,120\n")
    table = read_table(path, ["time", "person", "x"])
    assert (table.numbers("time"), table.text("person"), table.numbers("x")) == ([pytest.approx(0.5005)], ["m"], [1.2])
