"""The page in Chromium, against a real `gpuspk live` behind a link that can stall."""

import shutil
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
import soundfile
from PIL import Image
from playwright.sync_api import expect

from gpuspk.io.bank import Bank
from tests.browser import tab
from tests.live.page import button, play
from tests.live.serving import Link, conversation, in_a_room, served, share, voice


class Server:
    def __init__(self, bank, stack):
        self.bank, self.stored, self._stack = bank, bank.parent / "gpuspk-recordings", stack
        self.link = Link(None)
        stack.callback(self.link.close)
        self.start()

    def start(self):
        self.process, address = self._stack.enter_context(served(self.bank, "live.enrol_seconds=4"))
        self.link.target = urlsplit(address).port


@pytest.fixture(scope="module")
def server(two_voices, folder):
    with ExitStack() as stack:
        yield Server(shutil.copytree(two_voices, folder / "bank"), stack)


@pytest.fixture
def page(browser, server, folder):
    play(folder, conversation(("Cori", 3), ("John", 4), ("Cori", 20), ("John", 20)))
    with tab(browser, permissions=["microphone"]) as page:
        page.on("dialog", lambda question: question.accept())
        page.goto(server.link.address)
        yield page
    server.link.mend()


def listen(page, seconds):
    button(page, "Start listening").click()
    wait(page, seconds)


def wait(page, seconds):
    page.wait_for_function("(seconds) => heard?.duration > seconds", arg=seconds)


def pause(page):
    """The seconds of audio that the page has taken, and those that the server has."""
    page.evaluate("window.last = stream, 0")
    button(page, "Pause").click()
    page.wait_for_function("() => !stream")
    return page.evaluate("[last.bytes, last.confirmed + last.base].map((bytes) => last.seconds(bytes))")


def stored_audio(page, server):
    return server.stored / f"{page.evaluate('meeting.name')}.wav"


def test_a_killed_server_goes_on_with_the_meeting_and_its_audio(page, server):
    page.check("#keep")
    listen(page, 6)
    server.process.kill()
    expect(page.locator("#link")).to_contain_text("does not answer")
    server.start()
    expect(page.locator("#link")).to_be_hidden()
    wait(page, 11)
    spoken, received = pause(page)
    assert received == spoken == pytest.approx(soundfile.info(stored_audio(page, server)).duration - 1.1, abs=0.2)
    page.reload()
    expect(page.locator(".lanes")).to_contain_text("John")
    turns = page.evaluate("meeting.turns")
    for name, start, end, least in (("Cori", 0, 3, 0.8), ("John", 3.5, 7, 0.7), ("Cori", 8, 10, 0.8)):
        named = share(turns, name, start, end)  # where the segments fall varies, and with it a second of `unknown`
        assert named > 0.4 and named + share(turns, "unknown", start, end) > least
    expect(page.locator("#lost")).to_be_hidden()


def test_a_stall_is_noticed_and_a_pause_during_it_loses_nothing(page, server):
    listen(page, 1)
    server.link.stall()
    expect(page.locator("#link")).to_contain_text("Reconnecting. This page holds")
    expect(page.locator("#now-name")).to_have_text("No connection")
    button(page, "Pause").click()
    page.evaluate("window.last = stream, 0")
    server.link.mend()
    page.wait_for_function("() => !stream")
    assert page.evaluate("meeting.duration - 1.1") == pytest.approx(page.evaluate("last.seconds(last.bytes)"), abs=0.1)
    named, unknown = (share(page.evaluate("meeting.turns"), label, 3.5, 6) for label in ("John", "unknown"))
    assert named > 0.4 and named + unknown > 0.8
    expect(page.locator("#lost")).to_be_hidden()


def test_what_the_page_could_not_hold_is_said_to_be_lost_and_a_choice_made_meanwhile_holds(page, server):
    page.check("#keep")
    listen(page, 1)
    server.link.stall()
    page.evaluate("stream.connect(), stream.closed(), stream.connect = () => {}, 0")  # as if the stall had been noticed
    page.uncheck("#keep")
    page.evaluate("for (let k = 0; k < 32; k++) stream.take(new Float32Array(10 * stream.query.rate))")
    expect(page.locator("#link")).to_contain_text("what is said now is lost")
    expect(page.locator("#lost")).to_contain_text("s of audio did not reach the server")
    before = page.evaluate("meeting.duration")
    server.link.mend()
    page.reload()
    expect(page.locator("#lost")).to_contain_text("5:2")
    wait(page, before + 2)
    expect(page.locator("#keep")).not_to_be_checked()
    assert soundfile.info(stored_audio(page, server)).duration < before + 1


def test_unticking_during_a_pause_holds_through_a_reload(page, server):
    page.check("#keep")
    listen(page, 1)
    pause(page)
    stored = stored_audio(page, server).read_bytes()
    page.uncheck("#keep")
    page.reload()
    button(page, "Resume").click()
    wait(page, len(stored) / 32_000 + 1)
    expect(page.locator("#keep")).not_to_be_checked()
    assert stored_audio(page, server).read_bytes() == stored


def test_when_storing_fails_naming_goes_on_and_the_page_says_so(page, server):
    page.check("#keep")
    listen(page, 0.5)
    aside = stored_audio(page, server).with_suffix(".folder")
    aside.mkdir()
    (link := aside.with_suffix(".link")).symlink_to(aside)
    link.replace(stored_audio(page, server))
    expect(page.locator("#problem")).to_contain_text("Audio is not being stored")
    expect(page.locator("#keep")).not_to_be_checked()
    expect(page.locator("#now-name")).to_have_text("John")


@pytest.mark.parametrize(("name", "outcome"), [("Norman", "Norman is enrolled."), ("cori", "cori was not enrolled.")])
def test_escape_while_an_enrolment_is_saved_gives_all_or_nothing(page, server, folder, name, outcome):
    play(folder, in_a_room(voice("Norman", "enroll")))
    Image.new("RGB", (64, 64), "teal").save(folder / "photo.png")
    before = Bank(server.bank).fingerprint
    button(page, "Enrol a person").click()
    page.fill("#record-name", name)
    page.set_input_files("#record-photo", folder / "photo.png")
    with ExitStack() as held:  # so that the saving cannot be over too soon
        page.route("**/api/photos", lambda route: held.callback(route.continue_))
        button(page, "Start recording").click()
        expect(button(page, "Saving…")).to_be_visible()
        page.keyboard.press("Escape")
        expect(page.locator("#notice")).to_have_text(f"Saving {name}…")
    expect(page.locator("#notice")).to_contain_text(outcome)
    bank = Bank(server.bank)
    assert bank.get(name).photo if name == "Norman" else bank.fingerprint == before and not bank.get(name).photo


def test_an_idle_tab_follows_the_bank_and_saves_only_what_was_changed_in_it(page, server, folder):
    other = page.context.new_page()
    other.goto(server.link.address)
    button(other, "Edit John").click()
    button(page, "Edit John").click()
    page.fill("#edit-name", "Johann")
    button(page, "Save").click()
    expect(other.locator("#people")).to_contain_text("Johann")
    Image.new("RGB", (64, 64), "teal").save(folder / "photo.png")
    other.set_input_files("#edit-photo", folder / "photo.png")
    button(other, "Save").click()
    expect(page.locator("#people li", has_text="Johann").locator("img")).to_be_visible()
    Bank(server.bank).rename("Johann", "John")
    expect(button(other, "Edit John")).to_be_visible()


def test_a_second_person_of_one_name_does_not_inherit_the_first_one_s_turns(page, server):
    listen(page, 7)
    pause(page)
    clips = [(Bank(server.bank).audio(clip), clip.origin) for clip in Bank(server.bank).get("John").clips]
    button(page, "Edit John").click()
    button(page, "Remove").click()
    expect(button(page, "Edit John")).to_be_hidden()
    Bank(server.bank).add("John", [(voice("John", "enroll")[: 20 * 16_000], "another")])
    expect(page.locator(".lanes")).to_contain_text("John (removed)")
    expect(page.locator("#people li", has_text="John")).to_contain_text("0:00")
    Bank(server.bank).add("John", clips)


def test_listening_goes_on_while_an_earlier_meeting_is_looked_at(page):
    listen(page, 1)
    pause(page)
    earlier, length = page.evaluate("[meeting.id, meeting.duration]")
    page.select_option("#meetings", label="New meeting")
    listen(page, 0.5)
    page.select_option("#meetings", earlier)
    expect(page.locator("#elsewhere")).to_contain_text("Still listening")
    expect(page.locator("#now-name")).to_have_text("John")
    assert page.evaluate("[meeting.id, timeline.duration]") == [earlier, length]
    button(page, "Delete").click()
    expect(page.locator(f"#meetings [value='{earlier}']")).to_have_count(0)
    expect(page.locator(".lanes")).to_contain_text("John")
    assert page.evaluate("meeting === heard && !stream.muted")


def test_a_meeting_with_stored_audio_ends_in_a_report_that_keeps_the_given_names(page, server, folder):
    play(folder, conversation(("Cori", 3), (None, 1), ("Linda", 20)))
    page.check("#keep")
    listen(page, 9)
    button(page, "Name this voice").click()
    page.fill("#edit-name", "Lin")
    button(page, "Save").click()
    expect(page.locator("#now-name")).to_have_text("Lin")
    meeting, name = page.evaluate("[meeting.id, meeting.name]")
    button(page, "End meeting").click()
    page.wait_for_url(f"**/meetings/{name}", timeout=120_000)
    assert share(page.evaluate("timeline.turns"), "Lin", 4, 9) > 0.9
    page.evaluate("timeline.select(timeline.turns[0])")
    page.fill("#name", "Visitor")
    page.click("#voice")
    expect(page.locator("#corrections")).to_contain_text("Visitor")

    page.goto(f"{server.link.address}#{meeting}")
    expect(page.get_by_role("link", name="Open the report")).to_be_visible()
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        button(page, "Delete").click()
    assert not [*server.stored.rglob(f"{name}*")]
    assert not any(name.encode() in path.read_bytes() for path in server.stored.rglob("*") if path.is_file())
