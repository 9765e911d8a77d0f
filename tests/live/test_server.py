import socket
from urllib.parse import parse_qs, urlsplit

import pytest
import torch
import uvicorn
from fastapi.testclient import TestClient

from gpuspk.cli.app import main
from gpuspk.io.bank import Bank


@pytest.fixture
def apps(monkeypatch):
    """What the command would have served."""
    apps = []
    monkeypatch.delenv("GPUSPK_TOKEN", raising=False)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(uvicorn.Server, "run", lambda server, _: apps.append(server.config.app))
    return apps


def test_with_no_bank_it_starts_empty_on_loopback(apps, tmp_path, capsys):
    assert main(["live", tmp_path / "new", "--port", "0"]) == 0
    address = capsys.readouterr().out.strip()
    assert urlsplit(address).hostname == "127.0.0.1" and address.endswith("/")
    assert TestClient(apps[0], address).get("api/bank").json()["speakers"] == []
    assert Bank(tmp_path / "new").speakers == ()


def test_any_other_address_needs_the_printed_token(apps, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("gpuspk.live.server.is_loopback", lambda _: False)
    assert main(["live", tmp_path / "new", "--port", "0"]) == 0
    (token,) = parse_qs(urlsplit(capsys.readouterr().out.strip()).query)["token"]
    client = TestClient(apps[0], "http://localhost")
    assert client.get("/api/bank").status_code == 401
    assert len(token) >= 32 and client.get("/api/bank", params={"token": token}).status_code == 200


def test_the_printed_address_works_for_another_name_of_loopback(apps, tmp_path, capsys):
    """Debian gives the machine's own name such an address."""
    assert main(["live", tmp_path / "new", "--host", "127.1", "--port", "0"]) == 0
    printed = capsys.readouterr()
    assert TestClient(apps[0]).get(printed.out.strip()).status_code == 200
    assert ":127.1:" in printed.err  # the tunnel must end where the server listens


def test_a_port_in_use_is_explained_and_makes_no_bank(apps, tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["live", tmp_path / "new", "--port", taken.getsockname()[1]]) == 1
    assert "Use another --port" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
