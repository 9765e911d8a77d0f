"""Getting the pretrained models' files, from a hub on loopback."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gpuspk.cli.app import main
from gpuspk.errors import UserError
from gpuspk.models import download
from gpuspk.models.pretrained import CAMPPLUS, SEGMENTATION, folder, model_file, model_names, settled, uses_pretrained
from gpuspk.settings import Settings, VoiceSettings
from tests.hub import CONTENT, fill, serving, small_models

AUTO, STRICT = Settings(), Settings(models="pretrained")
FILES = FIRST, SECOND = [SEGMENTATION.file, CAMPPLUS.file]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    small_models(monkeypatch)
    monkeypatch.delenv("GPUSPK_MODELS")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with serving(monkeypatch) as server:
        yield server


@pytest.fixture
def own(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSPK_MODELS", str(tmp_path / "my models"))
    return tmp_path / "my models"


def held(path):
    return {file.name: file.read_bytes() for file in path.iterdir() if file.name != ".lock"}


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


def test_the_files_come_once_into_the_cache(hub, tmp_path, caplog):
    assert model_names(AUTO) == {"segmenter": "segmentation-3.0", "embedder": "campplus"}
    assert uses_pretrained(STRICT) and hub.asked == FILES and not warnings(caplog)
    assert folder().is_relative_to(tmp_path) and held(folder()) == CONTENT
    (tmp_path / "plain").touch()
    assert (folder() / FIRST).stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("settings", [Settings(models="builtin"), Settings(models="pretrained", method="paper")])
def test_what_needs_no_pretrained_model_asks_no_hub(hub, caplog, settings):
    assert not uses_pretrained(settings) and not hub.headers and not warnings(caplog)
    assert [*model_names(settings).values()] == ([] if settings.method == "paper" else ["builtin"] * 2)


def test_a_background_mixture_keeps_the_pretrained_segmenter(hub):
    names = model_names(Settings(voice=VoiceSettings(background="ubm")))
    assert names == {"segmenter": "segmentation-3.0", "embedder": "builtin"} and hub.asked == [FIRST]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"status": 503}, "status 503"),
        ({"files": {}}, "status 404"),
        ({"cut": 1000}, "the connection broke"),
        ({"files": {FIRST: b"<html>Log in to this network</html>"}}, "another file"),
        ({"files": {FIRST: CONTENT[FIRST] * 9}}, "another file"),
    ],
)
def test_auto_falls_back_after_one_attempt_and_pretrained_fails(hub, caplog, fault, cause):
    vars(hub).update(fault)
    assert not any(uses_pretrained(AUTO) for _ in range(3))
    [message] = warnings(caplog)
    assert all(words in message for words in ("built-in models", cause, "`gpuspk models`", "GPUSPK_MODELS"))
    with pytest.raises(UserError, match=cause):
        uses_pretrained(STRICT)
    assert hub.asked == [FIRST] and not held(folder())


def test_a_hub_that_never_answers_is_given_up(hub, monkeypatch, caplog):
    hub.on_request = (over := threading.Event()).wait
    monkeypatch.setattr(download, "ANSWER_SECONDS", 0.01)
    try:
        assert not uses_pretrained(AUTO) and "cannot be reached" in warnings(caplog)[0]
    finally:
        over.set()


def test_a_cache_that_cannot_be_made_is_named(hub, caplog):
    folder().parent.parent.mkdir(parents=True)
    folder().parent.touch()
    assert not uses_pretrained(AUTO) and "cannot be written to" in warnings(caplog)[0]


def test_no_login_of_the_users_is_sent_even_after_a_redirect(hub, tmp_path):
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login ann password secret\n")
    assert uses_pretrained(AUTO) and len(hub.headers) == 4
    allowed = {"Host", "User-Agent", "Accept", "Accept-Encoding", "Connection"}
    assert all(set(headers) <= allowed for headers in hub.headers)


def test_runs_that_start_together_download_each_file_once(hub):
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(uses_pretrained, [STRICT] * 4))
    assert hub.asked == FILES and held(folder()) == CONTENT


def test_a_damaged_file_and_the_remains_of_a_kill_are_replaced_in_the_cache(hub):
    (fill(folder()) / SECOND).write_bytes(CONTENT[SECOND][::-1])
    fill(folder() / f".partial-{SECOND}").joinpath(SECOND).write_bytes(b"half")
    assert uses_pretrained(AUTO) and hub.asked == [SECOND] and held(folder()) == CONTENT


def test_a_named_folder_is_only_read(hub, own, caplog):
    assert not uses_pretrained(AUTO) and not own.exists()
    (fill(own) / SECOND).write_bytes(b"my own weights")
    assert not uses_pretrained(AUTO)
    assert ["is missing" in text for text in warnings(caplog)] == [True, False]
    with pytest.raises(UserError, match="is damaged, or is another file"):
        uses_pretrained(STRICT)
    assert not hub.headers and held(own) == CONTENT | {SECOND: b"my own weights"}


def test_the_answer_follows_the_variable_and_the_files(hub, own, tmp_path, monkeypatch):
    assert not uses_pretrained(AUTO)
    fill(own)
    assert uses_pretrained(AUTO)
    for value, found in [(tmp_path / "other", False), ("~/my models/", True), (own / FIRST, False), (own, True)]:
        monkeypatch.setenv("GPUSPK_MODELS", str(value))
        assert uses_pretrained(AUTO) == found
    (own / FIRST).unlink()
    assert not uses_pretrained(AUTO) and not hub.headers


def test_a_named_folder_needs_none_of_the_downloaders_packages(own, monkeypatch):
    for name in ("pooch", "requests", "platformdirs", "filelock"):
        monkeypatch.setitem(sys.modules, name, None)
    fill(own)
    assert uses_pretrained(STRICT)
    monkeypatch.delenv("GPUSPK_MODELS")
    assert not uses_pretrained(AUTO)


def test_the_demos_choice_downloads_nothing_and_warns_of_nothing(hub, caplog):
    assert settled(AUTO, fetch=False).models == "builtin"
    with pytest.raises(UserError, match="gpuspk models"):
        settled(STRICT, fetch=False)
    fill(folder())
    assert settled(AUTO, fetch=False).models == "pretrained" and not hub.headers and not warnings(caplog)


def test_the_suite_itself_is_quietly_on_the_built_in_models(caplog):
    assert os.environ["GPUSPK_MODELS"] == os.devnull and not uses_pretrained(AUTO) and not warnings(caplog)
    assert all(model.url.startswith("https:///") for model in (SEGMENTATION, CAMPPLUS))


def test_the_addresses_are_those_that_the_hubs_clients_make(monkeypatch):
    monkeypatch.delenv("MODELSCOPE_ENDPOINT")
    monkeypatch.setenv("MODELSCOPE_DOMAIN", "mirror.example")
    monkeypatch.setenv("HF_ENDPOINT", "http://mirror.example/hf/")
    assert CAMPPLUS.url == (
        "https://mirror.example/api/v1/models/iic/speech_campplus_sv_zh_en_16k-common_advanced/repo"
        "?Revision=v1.0.0&FilePath=campplus_cn_en_common.pt"
    )
    assert SEGMENTATION.url.startswith("http://mirror.example/hf/onnx-community/pyannote-segmentation-3.0/resolve/")


def test_a_folder_is_no_choice_of_models():
    with pytest.raises(UserError, match="GPUSPK_MODELS"):
        Settings(models="/srv/models")


def test_the_command_fetches_what_is_not_there_and_keeps_a_file_of_the_users(hub, own, capsys):
    (fill(own) / SECOND).write_bytes(b"my own weights")
    hub.status = 500
    assert main(["models"]) == 1
    out, err = capsys.readouterr()
    assert [line.split()[-1] for line in out.splitlines()[2:]] == ["ready", "wrong"] and "status 500" in err
    assert held(own) == CONTENT | {SECOND: b"my own weights"}
    hub.status = 302
    assert main(["models"]) == 0 and main(["models"]) == 0
    assert f"kept as {SECOND}.old-1" in capsys.readouterr().err and hub.asked == [SECOND] * 2
    assert held(own) == CONTENT | {f"{SECOND}.old-1": b"my own weights"}


def test_the_command_gets_one_file_though_the_other_fails(hub, own):
    del hub.files[FIRST]
    assert main(["models"]) == 1 and [*held(own)] == [SECOND]


def test_two_processes_share_one_download_of_the_real_files(pretrained_folder, hub):
    hub.files = {name: (pretrained_folder / name).read_bytes() for name in FILES}
    runs = [subprocess.Popen([Path(sys.executable).with_name("gpuspk"), "models"]) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert hub.asked == FILES and held(folder()) == hub.files


@pytest.mark.pretrained
def test_the_marker_gives_the_real_files():
    assert model_file(CAMPPLUS).stat().st_size == 28_044_640 and uses_pretrained(STRICT)
