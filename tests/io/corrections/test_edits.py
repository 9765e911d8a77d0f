"""Corrections against an oracle that keeps the set of speakers of every tenth of a second."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.errors import UserError
from gpuspk.io.corrections import making
from gpuspk.io.corrections.edits import Replay, apply_corrections
from gpuspk.io.corrections.file import Corrections, read_corrections, write_corrections
from gpuspk.io.timeline import Timeline, Turn


def timeline(*rows):
    return Timeline("m", 30.0, tuple(Turn(*row) for row in rows))


def rows(timeline, *corrections):
    return sorted((t.start, t.end, t.speaker) for t in apply_corrections(timeline, corrections).turns)


def grid(timeline):
    return [{t.speaker for t in timeline.turns if t.start < (tick + 0.5) / 10 < t.end} for tick in range(300)]


@st.composite
def timelines(draw):
    edges = {name: sorted(draw(st.sets(st.integers(0, 300), max_size=10))) for name in "ABC"}
    spans = ((name, span) for name, own in edges.items() for span in zip(own[::2], own[1::2], strict=False))
    return timeline(*((start / 10, end / 10, name, 0.5) for name, (start, end) in spans))


MEETING = timeline((0, 10, "Ann", 0.6), (4, 5, "Bo", 0.9), (10, 14, "Cy", 0.9), (20, 25, "Ann", 0.4))
STRETCHES = st.lists(st.integers(0, 300), min_size=2, max_size=2, unique=True).map(sorted)


@given(timelines(), st.lists(st.tuples(STRETCHES, st.sampled_from([*"ABC", None]), st.sampled_from([*"ABD", None]))))
def test_renaming_and_silencing_do_what_they_say_and_nothing_else(first, steps):
    seen, expected, made, replay = first, grid(first), [], Replay()
    for (start, end), speaker, name in steps:
        heard = set().union(*expected[start:end])
        if speaker and speaker not in heard:
            continue
        span = start / 10, end / 10
        made.append(making.renaming(seen, *span, name, speaker) if name else making.silencing(seen, *span, speaker))
        for tick in range(start, end):
            if (taken := expected[tick] & ({speaker} if speaker else heard)) or not heard:
                expected[tick] = expected[tick] - taken | {name} - {None}
        seen = apply_corrections(first, made)
        assert grid(seen) == expected and replay(first, tuple(made)) == seen
    assert grid(replay(first, tuple(made[1:]))) == grid(apply_corrections(first, made[1:]))


@given(timelines(), timelines())
def test_the_difference_of_two_timelines_makes_one_of_the_other(before, after):
    correction = making.difference(before, after.turns)
    assert grid(once := apply_corrections(before, [correction])) == grid(after)
    assert grid(apply_corrections(once, [correction])) == grid(after)
    assert not making.difference(after, after.turns).edits


def test_a_renamed_turn_stays_whole_and_sure_and_spares_who_talks_over_it():
    turns = apply_corrections(MEETING, [making.renaming(MEETING, 0, 10, "Di", "Ann")]).turns
    assert turns == (Turn(0, 10, "Di", 1.0), *MEETING.turns[1:])


def test_a_renamed_voice_keeps_its_doubts_and_its_tracks():
    tracked = replace(MEETING, turns=tuple(replace(turn, person=turn.speaker[0]) for turn in MEETING.turns))
    assert apply_corrections(tracked, [making.renaming_voice(tracked, "ann", "Di")]) == tracked.renamed({"Ann": "Di"})


def test_a_correction_holds_where_other_models_find_other_names_and_times():
    other = timeline((0, 7, "X"), (4.1, 5, "W"), (7, 10.1, "Y"), (10.1, 14, "Cy"))
    expected = [(0, 10, "Di"), (4.1, 5, "W"), (10.1, 14, "Cy")]
    assert rows(other, making.renaming(MEETING, 0, 10, "Di", "Ann")) == expected


def test_silencing_an_interjection_that_other_models_miss_leaves_no_hole():
    assert rows(timeline((0, 10, "X")), making.silencing(MEETING, 4, 5, "Bo")) == [(0, 10, "X")]


@pytest.mark.parametrize(
    ("speaker", "time", "to", "expected"),
    [
        ("Ann", 10, 11, [(0, 11, "Ann"), (11, 14, "Cy")]),
        ("Ann", 10, 9, [(0, 9, "Ann"), (9, 14, "Cy")]),
        ("Cy", 10, 9.9, [(0, 9.9, "Ann"), (9.9, 14, "Cy")]),
        ("Cy", 14, 16, [(0, 10, "Ann"), (10, 16, "Cy")]),
        ("Ann", 10, 15, [(0, 15, "Ann")]),
    ],
)
def test_a_boundary_moves_with_the_turn_that_meets_it(speaker, time, to, expected):
    assert rows(MEETING, making.moving(MEETING, speaker, time, to)) == sorted(
        [*expected, (4, 5, "Bo"), (20, 25, "Ann")]
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: making.renaming(MEETING, 5, 5, "Di"),
        lambda: making.renaming(MEETING, float("nan"), 5, "Di"),
        lambda: making.renaming(MEETING, 11, 12, "Di", "Ann"),
        lambda: making.renaming_voice(MEETING, "Nobody", "Di"),
        lambda: making.silencing(MEETING, 40, 50),
        lambda: making.moving(MEETING, "Ann", 7, 8),
        lambda: making.moving(MEETING, "Cy", 14, 9),
        lambda: making.moving(MEETING, "Cy", 14, float("nan")),
    ],
)
def test_what_cannot_be_done_is_refused(make):
    with pytest.raises(UserError):
        make()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    kept = Corrections((making.renaming(MEETING, 0, 10, 'Zoë "Z"', "Ann"),), {"Ann": ("0123",)}, 3)
    write_corrections(path := tmp_path_factory.mktemp("corrections") / "m.corrections.json", kept)
    assert read_corrections(path) == kept
    return path


@given(st.data())
def test_a_damaged_file_is_refused_by_name_or_can_be_applied(saved, data):
    text = saved.read_text()
    start, junk = data.draw(st.integers(0, len(text))), data.draw(st.sampled_from(["", "-", "9", "e999", "[", '"']))
    (path := saved.with_name("other.json")).write_text(
        text[:start] + junk + text[start + data.draw(st.integers(0, 4)) :]
    )
    try:
        turns = apply_corrections(MEETING, read_corrections(path).corrections).turns
    except UserError as error:
        assert "other.json" in str(error)
    else:
        assert all(0 <= turn.start < turn.end <= 30 for turn in turns)


def test_a_newer_file_is_refused(saved):
    (path := saved.with_name("newer.json")).write_text(json.dumps(json.loads(saved.read_text()) | {"version": 2}))
    with pytest.raises(UserError, match="newer version"):
        read_corrections(path)
