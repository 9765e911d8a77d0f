import socket
from threading import Thread

import pytest
import torch
import uvicorn
from fastapi.testclient import TestClient

from gpuspk.batch.publish import Decided, publish
from gpuspk.batch.records import Place, running
from gpuspk.batch.result import Result
from gpuspk.constants import RATE
from gpuspk.io.audio import write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.stamps import file_stamp
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.review.app import create_app
from gpuspk.settings import Settings
from tests.browser import chromium, tab

TURNS = (
    Turn(1, 4, "Ann"),
    Turn(4, 7, "Bo", 0.5),
    Turn(8, 12, "Ann"),
    Turn(13, 15, "unknown-1", 0.6),
    Turn(16, 17, "Ann", 0.4),
    Turn(18, 19, "unknown-2"),
)
TEXT = "1\n00:00:01,000 --> 00:00:04,000\nHello.\n\n2\n00:00:04,000 --> 00:00:07,000\nGood <morning.\n"


@pytest.fixture
def stored(tmp_path):
    """`stored(text=False)` gives a result with `TURNS`, as if models had found them. It sounds from 8 to 12 s."""

    def stored(text=False):
        bank, source = Bank(tmp_path / "bank", create=True), tmp_path / "in" / "Zoë #1 (50%).wav"
        for level, name in enumerate(("Ann", "Bo"), 1):
            bank.add(name, [(torch.ones(100) / level, "test")])
        times = torch.arange(20 * RATE) / RATE
        write_audio(source, 0.3 * torch.sin(2000 * times) * ((times - 10).abs() < 2), "PCM_16")
        (transcript := source.with_suffix(".srt")).write_text(TEXT)
        place = Place(tmp_path / "out", f"2024/{source.stem}")
        found = Decided(Timeline(source.stem, 20, TURNS, source), {}, {"input": [file_stamp(source)], "bank": ""})
        with running(place.out):
            publish(place, bank, found, source=str(source), transcript=file_stamp(transcript) if text else None)
        return Result(bank, place.out, place.key)

    return stored


@pytest.fixture
def app(tmp_path):
    return lambda token=None: create_app(tmp_path / "bank", tmp_path / "out", Settings(device="cpu"), token)


@pytest.fixture
def result(stored):
    return stored(text=True)


@pytest.fixture
def client(app, result):
    with TestClient(app(), "http://localhost") as client:
        yield client


@pytest.fixture
def serve(app):
    """`serve()` starts the server on `bank` and `out`, and gives its address."""
    servers = []
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def serve():
            server = uvicorn.Server(uvicorn.Config(app("secret"), log_config=None, timeout_graceful_shutdown=5))
            servers.append((server, thread := Thread(target=server.run, args=([listener],))))
            address = f"http://127.0.0.1:{listener.getsockname()[1]}/?token=secret"
            thread.start()
            return address

        yield serve
        for server, thread in servers:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, serve):
    with tab(browser) as page:
        yield page
