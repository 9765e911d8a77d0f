from hypothesis import given
from hypothesis import strategies as st

from gpuspk.models.diarization.online.clustering import Move
from gpuspk.pipelines.online.history import SILENCE, History, revise
from gpuspk.pipelines.online.voices import Called

CALLED = {0: Called("a"), 1: Called("b"), 2: Called("a")}
VOICE, SPAN = st.integers(0, 2), st.builds(range, st.integers(0, 20), st.integers(0, 20))
TICK = st.tuples(VOICE | st.just(SILENCE), VOICE | st.just(SILENCE))
MOVES = st.lists(st.builds(Move, st.none() | SPAN, st.none() | VOICE, VOICE), max_size=2)


@given(st.lists(st.tuples(st.lists(TICK, max_size=5), MOVES), max_size=8))
def test_revisions_add_up_to_the_ticks_as_they_are_now(steps):
    history, turns, ticks = History(), [], []
    for new, moves in steps:
        for voices in new:
            history.append(voices, (1.0, 1.0))
        before = [*ticks, *new]
        ticks = [[*own] for own in before]
        history.move(moves)
        for span, old, heir in moves:
            for index, voices in enumerate(before):
                for talker, voice in enumerate(voices):
                    is_meant = voice == old if old is not None else talker == 0 and voice != SILENCE
                    if is_meant and (span is None or index in span):
                        ticks[index][talker] = heir
        revise(turns, history.revision(CALLED))
        found = [(tick, turn.speaker) for turn in turns for tick in range(round(10 * turn.start), round(10 * turn.end))]
        expected = {(index, CALLED[voice].label) for index, own in enumerate(ticks) for voice in own if voice >= 0}
        assert sorted(found) == sorted(expected)
        assert not any(a.speaker == b.speaker and a.end == b.start for a in turns for b in turns)
