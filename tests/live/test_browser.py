"""The page in Chromium, with a WAV file as its microphone, against a real `gpuspk live`."""

import json
from urllib.parse import urlsplit

import pytest
import soundfile
from PIL import Image
from playwright.sync_api import expect

from gpuspk.io.bank import Bank
from tests.browser import overflows, tab
from tests.live.page import button, play
from tests.live.serving import conversation, in_a_room, served, share, voice

JOHN = "<b>John</b>"


@pytest.fixture(scope="module")
def address(folder):
    settings = ["live.enrol_seconds=7", "live.noise_seconds=2", f"live.recordings={folder / 'stored'}"]
    with served(folder / "bank", *settings, GPUSPK_TOKEN="secret") as (_, address):
        yield address


def test_two_voices_are_enrolled_and_then_named_as_they_talk(browser, address, folder):
    with tab(browser, permissions=["microphone"]) as page:
        page.goto(address)
        expect(page.locator("#now-name")).to_have_text("Nobody is enrolled")
        assert "secret" not in page.url
        Image.new("RGB", (64, 64), "teal").save(folder / "photo.png")
        for opener, name, speaker in [("Enrol the first person", "Cori", "Cori"), ("Enrol a person", JOHN, "John")]:
            play(folder, in_a_room(voice(speaker, "enroll")))
            button(page, opener).click()
            page.fill("#record-name", name)
            page.set_input_files("#record-photo", folder / "photo.png" if name == "Cori" else [])
            button(page, "Start recording").click()
            page.wait_for_function("() => $('level').value > 0.5")
            expect(page.locator("#record")).to_be_hidden()
        expect(page.locator("#people b")).to_have_text(["Cori", JOHN])

        play(folder, conversation(("Cori", 4), (None, 2), ("John", 4), ("Cori", 4), (None, 5)))
        button(page, "Start listening").click()
        expect(page.locator("#now-name")).to_have_text("Cori")
        expect(page.locator("#face img")).to_have_js_property("naturalWidth", 64)
        processing = page.evaluate("microphone.opening.then(({ track }) => track.getSettings())")
        assert not any(processing[key] for key in ("autoGainControl", "noiseSuppression", "echoCancellation"))
        expect(page.locator("#now-name")).to_have_text("Silence")
        page.evaluate("stream.socket.close()")
        expect(page.locator("#link")).to_contain_text("Reconnecting")
        expect(page.locator("#now-name")).to_have_text(JOHN)
        expect(page.locator("#link")).to_be_hidden()
        page.wait_for_function("() => meeting.duration > 14")
        button(page, "Pause").click()
        expect(button(page, "Resume")).to_be_visible()

        page.reload()
        expect(page.locator(".lanes")).to_contain_text(JOHN)
        with page.expect_download() as download:
            page.click("#json")
        for turns in (page.evaluate("timeline.turns"), json.loads(download.value.path().read_text())["turns"]):
            for speaker, start in [("Cori", 0.5), (JOHN, 6.5), ("Cori", 10.8)]:
                assert share(turns, speaker, start, start + 3) > 0.8
        assert not [*folder.glob("stored/*.wav")]

        button(page, f"Edit {JOHN}").click()
        page.fill("#edit-name", "John")
        button(page, "Save").click()
        expect(page.locator(".lanes [title='John']")).to_be_visible()
        page.once("dialog", lambda question: question.accept())
        button(page, "Edit Cori").click()
        button(page, "Remove").click()
        expect(button(page, "Edit Cori")).to_be_hidden()
        assert [speaker.name for speaker in Bank(folder / "bank").speakers] == ["John"]
        page.set_viewport_size({"width": 360, "height": 700})
        page.wait_for_function("() => timeline.canvas.width < 360")
        assert not overflows(page)


def test_a_reload_goes_on_listening_a_stranger_is_named_and_audio_and_noise_are_kept(browser, address, folder):
    play(folder, conversation(("Linda", 20)))
    with tab(browser, permissions=["microphone"]) as page:
        page.goto(address)
        page.check("#keep")
        button(page, "Start listening").click()
        expect(page.locator("#now")).to_have_attribute("data-state", "unknown")
        page.wait_for_function("() => meeting.duration > 5")
        page.reload()
        page.wait_for_function("() => stream && meeting.duration > 7 && meeting.turns[0].start < 2")
        button(page, "Name this voice").click()
        page.fill("#edit-name", "Linda")
        button(page, "Save").click()
        expect(page.locator("#now-name")).to_have_text("Linda")
        expect(page.locator(".lanes [title='Linda']")).to_be_visible()
        with page.expect_download() as download:
            page.click("#wav")
        assert soundfile.info(download.value.path()).duration > 7

        play(folder, conversation((None, 10)))
        page.select_option("#meetings", label="New meeting")
        expect(page.locator(".lanes li")).to_have_count(0)
        expect(page.locator("#keep")).not_to_be_checked()
        button(page, "Record room noise").click()
        button(page, "Start recording").click()
        expect(page.locator("#record")).to_be_hidden()
        assert len(Bank(folder / "bank").noise) == 1


def test_a_denied_or_missing_microphone_is_explained(browser, address):
    with tab(browser, permissions=[]) as page:
        page.goto(address)
        button(page, "Start listening").click()
        expect(page.locator("#notice")).to_contain_text("refused the microphone")
        page.evaluate(
            "navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException('', 'NotFoundError')); 0"
        )
        button(page, "Start listening").click()
        expect(page.locator("#notice")).to_contain_text("No microphone was found")


def test_a_remote_plain_http_page_shows_the_tunnel(browser, address):
    port = urlsplit(address).port
    with tab(browser) as page:
        page.goto(address.replace("127.0.0.1", "gpu.test"))
        expect(page.locator("#tunnel")).to_have_text(f"ssh -N -L {port}:localhost:{port} gpu.test")
        expect(page.locator("#tunnel-link")).to_have_attribute("href", f"http://localhost:{port}/?token=secret")
