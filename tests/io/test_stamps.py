import shutil

from gpuspk.io import stamps


def test_the_code_stamp_follows_what_makes_results_and_nothing_else(tmp_path, monkeypatch):
    copy, here = shutil.copytree(stamps.PACKAGE, tmp_path / "gpuspk"), stamps.code_stamp.__wrapped__()
    monkeypatch.setattr(stamps, "PACKAGE", copy)

    def stamp_after(pattern):
        with next(copy.glob(pattern)).open("ab") as file:
            file.write(b"\n")
        return stamps.code_stamp.__wrapped__()

    assert stamp_after("cli/app.py") == stamp_after("data/**/README.md") == here
    assert len({here, *map(stamp_after, ["ops/**/*.py", "pipelines/**/*.py", "data/**/*.safetensors"])}) == 4
