import shutil
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from gpuspk.io.bank import Bank
from gpuspk.live.app import create_app
from gpuspk.pipelines.enroll.people import enroll_samples
from gpuspk.review.app import add_reports
from gpuspk.settings import Settings
from gpuspk.settings.live import LiveSettings
from tests.browser import chromium
from tests.live.serving import in_a_room, voice


@pytest.fixture(scope="session")
def two_voices(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("bank"), create=True)
    for name in ("Cori", "John"):
        enroll_samples(bank, name, in_a_room(voice(name, "enroll")), "test")
    return bank.path


@pytest.fixture
def bank(two_voices, tmp_path):
    return Bank(shutil.copytree(two_voices, tmp_path / "bank"))


@pytest.fixture
def start(bank, tmp_path):
    """`start(token=None, **live_settings)` gives a client of a fresh server on `bank`."""
    with ExitStack() as stack:

        def start(token=None, **live):
            settings = Settings(live=LiveSettings(recordings=str(tmp_path / "stored"), **live))
            return stack.enter_context(
                TestClient(create_app(bank, settings, token, add_reports), "http://localhost:8000")
            )

        yield start


@pytest.fixture
def client(start):
    return start()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("live")


@pytest.fixture(scope="module")
def browser(folder):
    """Chromium plays the file from its start whenever a page opens the microphone."""
    microphone = f"--use-file-for-fake-audio-capture={folder / 'microphone.wav'}%noloop"
    names = "--host-resolver-rules=MAP gpu.test 127.0.0.1"
    with chromium("--use-fake-device-for-media-stream", microphone, names) as browser:
        yield browser
