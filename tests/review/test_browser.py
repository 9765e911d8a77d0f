"""Correcting, naming and sharing in Chromium."""

import pytest
from playwright.sync_api import expect

from gpuspk.batch.archive import identify_archive
from gpuspk.io.audio import write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.results import read_timeline
from tests.browser import click_lane, lane_point, overflows
from tests.live.serving import conversation

MARKUP = "<img src=x onerror=alert(1)>"


def open_meeting(page, address):
    page.goto(address)
    page.locator("#meetings a").first.click()
    page.wait_for_function(
        "() => document.readyState === 'complete' && location.pathname !== '/' && timeline.width > 1"
    )


def saved(page, result):
    """The turns on the disk once the page has had its answers. It must show the same."""
    page.evaluate("async () => { for (let last; last !== queue; ) await (last = queue); }")
    turns = [(turn.start, turn.end, turn.speaker) for turn in result.timeline().turns]
    assert [*map(tuple, page.evaluate("timeline.turns.map((t) => [t.start, t.end, t.speaker])"))] == turns
    return [(round(start, 1), round(end, 1), speaker) for start, end, speaker in turns]


def drag(page, speaker, start, end):
    page.locator("canvas").hover(position=lane_point(page, speaker, start))
    page.mouse.down()
    page.locator("canvas").hover(position=lane_point(page, speaker, end), force=True)
    page.mouse.up()


def test_the_mouse_makes_every_kind_of_correction_and_the_files_follow(page, serve, result):
    open_meeting(page, address := serve())
    click_lane(page, "Bo", 5)
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.get_by_role("button", name="Name turn").click()
    expect(page.locator(".line b")).to_have_text(["Ann", MARKUP])
    drag(page, MARKUP, 4, 3)
    assert saved(page, result)[:2] == [(1, 3, "Ann"), (3, 7, MARKUP)]

    drag(page, "Ann", 10, 11)
    page.get_by_role("button", name="Not speech").click()
    assert saved(page, result)[2:4] == [(8, 10, "Ann"), (11, 12, "Ann")]
    click_lane(page, "unknown-2", 18.5)
    page.get_by_label("Name", exact=True).fill("unknown-1")
    page.get_by_role("button", name="Join voices").click()
    expect(page.locator(".voice h3")).to_have_text(["unknown-1"])
    page.get_by_label("Name", exact=True).fill("bo")
    page.get_by_role("button", name="Name voice").click()
    expect(page.locator("#unknown")).to_be_hidden()

    page.get_by_label("Undo: Ann → not speech").click()
    turns = [(1, 3, "Ann"), (3, 7, MARKUP), (8, 12, "Ann"), (13, 15, "Bo"), (16, 17, "Ann"), (18, 19, "Bo")]
    assert saved(page, result) == turns
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("() => timeline.canvas.width < 375")
    assert not overflows(page)
    page.goto(address)
    expect(page.locator("#people b")).to_have_text(["Ann", MARKUP, "Bo"])
    assert read_timeline(result.place.output(".json")).turns == result.timeline().turns


def test_the_keyboard_goes_through_the_doubtful_turns_and_a_reload_keeps_the_place(page, serve, stored):
    result = stored()
    open_meeting(page, serve())
    page.evaluate("window.heard = []; audio.addEventListener('seeking', () => heard.push(audio.currentTime))")
    page.keyboard.press("n")
    page.wait_for_function("() => heard.includes(4) && audio.played.length")
    page.keyboard.type("yn")
    saved(page, result)
    page.reload()
    expect(page.locator("#chosen")).to_have_text("unknown-1 at 0:13")
    page.keyboard.type("eCy\nnx")
    assert saved(page, result)[3:] == [(13, 15, "Cy"), (18, 19, "unknown-2")]
    expect(page.locator("#doubtful")).to_be_hidden()
    page.keyboard.type("z")
    saved(page, result)
    page.keyboard.type("n2")
    assert saved(page, result)[4] == (16, 17, "Bo")

    page.get_by_label("To, in seconds").fill("17.5")
    page.keyboard.type("\nb")
    assert saved(page, result)[4] == (16, 17.5, "Bo")


def test_two_tabs_keep_each_others_corrections(page, serve, stored):
    result, other = stored(), page.context.new_page()
    open_meeting(page, address := serve())
    open_meeting(other, address)
    page.keyboard.type("n1")
    saved(page, result)
    click_lane(other, "unknown-2", 18.5)
    other.keyboard.type("x")
    assert saved(other, result)[1] == (4, 7, "Ann")
    page.keyboard.type("zz")
    turns = saved(page, result)
    assert turns[1] == (4, 7, "Bo") and turns[-1] == (16, 17, "Ann")
    other.evaluate("correct({ action: 'rename', start: 4, end: 7, speaker: 'Ann', name: 'Cy' })")  # out of date
    expect(other.get_by_role("alert").filter(has_text="corrected meanwhile")).to_be_visible()
    expect(other.locator(".line b")).to_have_text([speaker for *_, speaker in turns])
    assert saved(other, result) == turns


@pytest.mark.pretrained
def test_a_voice_is_named_once_for_every_meeting(page, serve, tmp_path):
    for number in range(3):
        write_audio(tmp_path / "in" / f"{number}.wav", conversation(("Linda", 12), start=12 * number), "PCM_16")
    identify_archive(Bank(tmp_path / "bank", create=True), tmp_path / "in", tmp_path / "out")
    page.goto(serve())
    page.locator(".voice .listen").click()
    page.wait_for_function("() => audio.played.length")
    page.locator(".voice input").fill("unknown-7")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("reserved")
    page.locator(".voice input").fill("Linda L")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Linda L is now named in 3 meetings.")
    expect(page.locator("#meetings p")).to_contain_text(["Linda L"] * 3)
    assert all("Linda_L" in (tmp_path / "out" / f"{number}.rttm").read_text() for number in range(3))


def test_the_shared_file_sounds_by_itself_and_fits_a_phone(page, serve, result, tmp_path):
    result.rename_voice("Bo", "Cy")
    open_meeting(page, serve())
    with page.expect_download() as download:
        page.get_by_role("link", name="Download to share").click()
    assert download.value.suggested_filename == "Zoë #1 (50%).shared.html"
    download.value.save_as(sent := tmp_path / "elsewhere" / "sent.html")
    assert not any(text in sent.read_text() for text in (tmp_path.name, "../", "gpuspk enroll", 'rel="index"'))

    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(sent.as_uri())
    expect(page.locator(".line")).to_have_text(["0:01AnnHello.", "0:04CyGood <morning."])
    assert not overflows(page)
    page.locator(".line").last.click()
    page.wait_for_function("() => audio.played.length && audio.src.startsWith('blob:')")
    assert page.evaluate("[audio.played.start(0), audio.duration]") == pytest.approx([4, 20], abs=0.1)
