import pytest

from gpuspk.io.timeline import Timeline, Turn
from gpuspk.io.transcripts.naming import name_transcript


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """`file(text, suffix)` writes a transcript, and gives its path."""
    folder = tmp_path_factory.mktemp("transcripts")

    def write(text, suffix):
        (path := folder / f"m{suffix}").write_bytes(text.encode())
        return path

    return write


@pytest.fixture(scope="module")
def name(file):
    """`name(text, suffix, *turns, **options)`; without turns, Ann talks for 5 s and then Bo."""

    def named(text, suffix, *turns, **options):
        turns = tuple(Turn(*turn) for turn in turns or [(0, 5, "Ann"), (5, 10, "Bo")])
        return name_transcript(file(text, suffix), Timeline("m", 1e5, turns), **options)

    return named
