import errno
import re
from base64 import b64decode
from urllib.parse import quote

import pytest
import uvicorn
from fastapi.testclient import TestClient

from gpuspk.batch.result import Result
from gpuspk.cli.app import main
from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio

RENAME = {"action": "rename", "start": 4, "end": 7, "speaker": "Bo", "name": "Cy"}


def route(kind, result):
    return f"/api/{kind}/{quote(result.place.key)}"


def test_the_command_serves_on_loopback_behind_the_guard(result, monkeypatch, capsys, tmp_path):
    apps = []
    monkeypatch.delenv("GPUSPK_TOKEN", raising=False)
    monkeypatch.setattr(uvicorn.Server, "run", lambda server, _: apps.append(server.config.app))
    assert main(["review", result.bank.path, tmp_path / "in", "--port", "0"]) == 1
    assert "holds no results" in capsys.readouterr().err and not (tmp_path / "in" / ".gpuspk").exists()
    assert main(["review", result.bank.path, result.place.out, "--port", "0"]) == 0
    client = TestClient(apps[0], capsys.readouterr().out.strip())
    assert client.base_url.host == "127.0.0.1"
    assert (
        client.post(route("corrections", result), json=RENAME, headers={"Origin": "http://a.test"}).status_code == 403
    )
    assert client.get(route("audio", result), headers={"Host": "a.test"}).status_code == 403
    assert not result.corrections()
    pages = [client.get(path) for path in ("/", f"/meetings/{quote(result.place.key)}")]
    assert all(page.status_code == 200 and tmp_path.name not in page.text for page in pages)


def test_a_token_guards_the_sound_too(app, result):
    client = TestClient(app("secret"), "http://localhost")
    assert client.get(route("audio", result)).status_code == 401
    part = client.get(route("audio", result), params={"token": "secret"}, headers={"Range": "bytes=0-3"})
    assert (part.status_code, part.content) == (206, b"RIFF")


@pytest.mark.parametrize(
    ("change", "status"), [({"name": " "}, 400), ({"end": 3}, 400), ({"action": "refresh"}, 422), ({"end": "inf"}, 422)]
)
def test_a_bad_correction_is_refused(client, result, change, status):
    assert client.post(route("corrections", result), json=RENAME | change).status_code == status
    assert not result.corrections()


def test_only_results_are_served(client, result):
    assert client.get("/api/audio/%2E%2E/bank/bank").status_code == 404
    result.timeline().source.unlink()
    assert client.get(route("audio", result)).status_code == 404
    assert "no longer where" in client.get(route("share", result)).json()["detail"]
    assert client.get(f"/meetings/{quote(result.place.key)}").status_code == 200


def test_the_outputs_are_written_before_the_server_stops(app, result, monkeypatch):
    monkeypatch.setattr("gpuspk.review.writer.QUIET_SECONDS", 3600)
    with TestClient(app(), "http://localhost") as client:
        client.post(route("corrections", result), json=RENAME)
    assert "Cy: Good" in result.place.output(".named.srt").read_text()


def test_outputs_that_cannot_be_written_are_reported_and_tried_again(client, result, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(Result, "refresh", full)
        client.post(route("corrections", result), json=RENAME)
        client.get("/")
        assert "No space left" in client.get(route("state", result)).json()["problem"]
    client.get("/")
    assert client.get(route("state", result)).json()["problem"] is None
    assert " Cy " in result.place.output(".rttm").read_text()


def test_share_writes_compact_sound_in_time_and_overwrites_only_its_own(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["share", result.bank.path, report := result.place.output(".html")]
    assert main(command) == main(command) == 0
    text = (tmp_path / f"{report.stem}.shared.html").read_text()
    assert "Hello." in text
    size = (tmp_path / "sound.webm").write_bytes(b64decode(re.search(r'id="sound"[^>]*>([^<]*)', text)[1]))
    loud = (read_audio(tmp_path / "sound.webm").abs() > 0.1).nonzero() / RATE
    assert size < 20 * 2500 and [loud.min(), loud.max()] == pytest.approx([8, 12], abs=0.03)
    before = report.read_bytes()
    assert main([*command, "-o", report]) == 1 and report.read_bytes() == before
