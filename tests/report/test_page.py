import io
import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

from gpuspk.constants import RATE
from gpuspk.io.audio import write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.io.transcripts.naming import name_transcript
from gpuspk.report.index import MeetingRow, RecurringVoice, write_index
from gpuspk.report.links import link
from gpuspk.report.page import write_report
from tests.browser import chromium, click_lane, overflows, tab

MARKUP = "</script><img src=x onerror=alert(1)>"
TURNS = (Turn(1, 4, "Ann"), Turn(5, 5.6, MARKUP, 0.4), Turn(7, 10, "unknown-1"), Turn(9, 11, "Ann"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with tab(browser) as page:
        page.add_init_script("addEventListener('playing', ({ target }) => (window.began ??= target.currentTime), true)")
        yield page


@pytest.fixture
def bank(tmp_path):
    Image.new("RGB", (40, 30), "red").save(photo := io.BytesIO(), "PNG")
    bank = Bank(tmp_path / "Jo's bank", create=True)
    bank.add("Ann", [(torch.ones(100), "test")], photo.getvalue())
    return bank


@pytest.fixture
def timeline(tmp_path):
    source = tmp_path / "in" / "José #1 (50%) ${x}.v2.wav"
    write_audio(source, torch.zeros(12 * RATE), "PCM_16")
    return Timeline(source.stem, 12, TURNS, source, notes=(f"note {MARKUP}",))


def played(page):
    """The (start, end) of what the page plays, once it has stopped by itself."""
    page.wait_for_function("() => window.began >= 0 && $('audio').paused")
    return page.evaluate("[began, $('audio').currentTime]")


def test_shows_people_as_text_and_loads_nothing_but_the_recording(page, bank, timeline, tmp_path):
    requests = set()
    page.on("request", lambda request: request.url.startswith("data:") or requests.add(request.url))
    page.goto(write_report(timeline, bank, tmp_path / "out").as_uri())
    expect(page.locator("#people b")).to_have_text(["Ann", "unknown-1", MARKUP])
    expect(page.locator("#people li").first).to_contain_text("0:05 · 58%")
    expect(page.locator("#people img")).to_have_js_property("naturalWidth", 40)
    expect(page.locator("main .notice")).to_have_text(f"note {MARKUP}")
    expect(page.locator(".line:has(.tag) b")).to_have_text([MARKUP])
    expect(page.locator("#audio")).to_have_js_property("duration", 12)
    assert [url[:5] + url[-4:] for url in sorted(requests)] == ["file:.wav", "file:html"]
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => timeline.canvas.width < 360")
    assert not overflows(page)


def test_a_click_plays_just_that_turn_also_when_zoomed(page, bank, timeline, tmp_path):
    page.goto(write_report(timeline, bank, tmp_path / "out").as_uri())
    page.get_by_label("Zoom in").click()
    assert page.evaluate("[timeline.left, timeline.view]") == pytest.approx([3, 6], abs=0.02)
    click_lane(page, MARKUP, 5.3)
    start, end = played(page)
    assert start == pytest.approx(5, abs=0.3) and 5.6 <= end < 6.6
    expect(page.get_by_role("status")).to_contain_text("40% sure (doubtful)")
    page.locator(".scroller").press("ArrowLeft")
    expect(page.get_by_role("status")).to_have_text("Ann, 0:01 to 0:04, 100% sure")


def test_the_command_survives_the_shell_and_the_sample_is_free_of_overlap(page, bank, timeline, tmp_path):
    page.goto(write_report(timeline, bank, tmp_path / "out").as_uri())
    name = 'Zoë O\'Neil $(id) `x` "y"'
    page.get_by_label("The name of unknown-1").fill(name)
    rttm = tmp_path / "out" / f"{timeline.name}.rttm"
    assert shlex.split(page.locator(".voice code").text_content()) == [
        *("gpuspk", "enroll", str(bank.path), str(timeline.source)),
        *("--rttm", str(rttm), "--voice", "unknown-1", "--name", name),
    ]
    page.get_by_label("Play a sample of unknown-1").click()
    assert page.evaluate("player.stretch") == {"start": 7, "end": 9}


def test_finds_the_recording_after_a_move_or_asks_for_it(page, bank, timeline, tmp_path):
    report = write_report(timeline, bank, tmp_path / "out" / "deep")
    page.goto(shutil.move(report, timeline.source.with_name("sent.html")).as_uri())
    expect(page.locator("#audio")).to_have_js_property("duration", 12)
    moved = timeline.source.rename(tmp_path / "moved.wav")
    page.reload()
    expect(page.locator("#unplayable")).to_be_visible()
    page.set_input_files("#choose", moved)
    expect(page.locator("#unplayable")).to_be_hidden()


def test_no_page_holds_an_absolute_path(bank, timeline, tmp_path):
    out, bad = tmp_path / "out", tmp_path / "my talks" / "x.wav"
    timeline = replace(timeline, notes=(f"{tmp_path}/T.wav: a microphone is silent",))
    row = MeetingRow(write_report(timeline, bank, out), 12, timeline.talk_time())
    failures = {bad: f"{bad} is empty, and so is '{tmp_path}/other/y.srt'. Use WAV and/or FLAC."}
    index = write_index(out / "index.html", bank, [row], failures, [RecurringVoice([(row, "unknown-1")], timeline)])
    assert "<td>x.wav is empty, and so is &#39;other/y.srt&#39;. Use WAV and/or FLAC.</td>" in index.read_text()
    assert "<li>T.wav: a microphone is silent</li>" in row.report.read_text()
    assert tmp_path.name not in index.read_text() + row.report.read_text()


def test_a_recording_in_another_tree_plays_though_the_page_does_not_say_where(page, bank, timeline, tmp_path):
    far = Path("/usr/share/a secret/m.wav")
    assert "secret" not in str(link(far, tmp_path / "m.html"))
    (tmp_path / "deep" / "real").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "deep" / "real")
    report = write_report(timeline, bank, tmp_path / "link").resolve()
    page.goto(report.as_uri())
    expect(page.locator("#audio")).to_have_js_property("duration", 12)
    page.get_by_label("The name of unknown-1").fill("Bo")
    assert shlex.split(page.locator(".voice code").text_content())[2:4] == [str(bank.path), str(timeline.source)]
    assert tmp_path.name not in report.read_text()


def test_a_result_whose_source_has_gone_still_gets_its_page(bank, timeline, tmp_path):
    for name in ("gone.wav", "gone.yaml"):
        text = write_report(replace(timeline, source=tmp_path / name), bank, tmp_path).read_text()
        assert "unknown-1" in text and 'class="command"' not in text


def test_the_next_doubtful_turn_follows_the_place_also_after_a_reload(page, bank, timeline, tmp_path):
    turns = (Turn(1, 2, "Ann", 0.5), Turn(3, 4, "Ann"), Turn(5.07, 7, "Ann", 0.5), Turn(5.07, 6, "Bo", 0.5))
    page.goto(write_report(replace(timeline, turns=(*turns, Turn(9, 10, "Bo", 0.5))), bank, tmp_path).as_uri())

    def next_is(text):
        page.click("#doubtful")
        expect(page.get_by_role("status")).to_contain_text(text)

    click_lane(page, "Ann", 3.5)
    next_is("Ann, 0:05")
    page.reload()
    next_is("Bo, 0:05")
    next_is("Bo, 0:09")
    next_is("Ann, 0:01")
    page.evaluate("new Promise((done) => { audio.pause(); audio.currentTime = 8; audio.onseeked = done; })")
    next_is("Bo, 0:09")


def test_a_seek_in_the_player_plays_on(page, bank, timeline, tmp_path):
    page.goto(write_report(timeline, bank, tmp_path).as_uri())
    page.evaluate("audio.addEventListener('playing', () => (audio.currentTime = 11.5), { once: true })")
    click_lane(page, "Ann", 2)
    page.wait_for_function("() => audio.ended")


def test_the_floor_plan_follows_people_and_an_array_plays_in_meeting_time(page, bank, tmp_path):
    write_audio(tmp_path / "T.wav", torch.zeros(16, 10 * RATE), "PCM_16")
    microphones = [[2 + index / 20, 2, 1] for index in range(16)]
    meeting = tmp_path / "m.yaml"
    meeting.write_text(f"arrays: [{{name: T, audio: T.wav, offset: 2, microphones: {microphones}}}]\nseats: [[1, 1]]")
    times = torch.arange(0, 12.5, 0.5)
    positions = torch.tensor([[[1 + time / 4, 1], [3, 3 if time < 7 else torch.nan]] for time in times])
    positions[times >= 7, 1] = torch.nan
    turns = (Turn(3, 3.5, "Bo", 1, "b"), Turn(8, 11, "Ann", 1, "a"))
    timeline = Timeline("m", 12, turns, meeting, Tracks.from_grid(times, ["a", "b"], positions))
    page.goto(write_report(timeline, bank, tmp_path).as_uri())

    expect(page.locator("#floor .array circle")).to_have_count(16)
    expect(page.locator("#floor .talking text")).to_have_text("Bo")
    ann, bo = (marker.bounding_box() for marker in page.locator("#floor .marker .ring").all())
    assert ann["x"] < bo["x"] and ann["y"] > bo["y"]
    click_lane(page, "Bo", 3.2)
    assert played(page)[0] == pytest.approx(3, abs=0.3)
    page.locator("#moment").fill("10")
    expect(page.locator("#audio")).to_have_js_property("currentTime", 10)
    expect(page.locator("#floor .marker text")).to_have_text(["Ann"])
    expect(page.locator("#floor .talking text")).to_have_text("Ann")


def test_directions_are_drawn_round_a_dial_and_two_in_one_do_not_hide_each_other(page, bank, tmp_path):
    tracks = replace(Tracks.from_seats([[0, 1], [0, 1], [-0.707, -0.707]]), origin=(0, 0))
    turns = (Turn(0, 2, "Ann", 1, "0"), Turn(2, 3, "Bo", 1, "1"), Turn(4, 5, "Cy", 1, "2"))
    page.goto(write_report(Timeline("m", 6, turns, None, tracks), bank, tmp_path).as_uri())
    assert [title.split()[3] for title in page.locator("#floor title").all_text_contents()] == ["(90°)"] * 2 + [
        "(225°)"
    ]
    ann, bo, cy = (marker.bounding_box() for marker in page.locator("#floor .marker .ring").all())
    assert ann["y"] + 20 < bo["y"] < cy["y"] and cy["x"] < ann["x"]


def test_no_name_covers_a_degree_label(page, bank, tmp_path):
    tracks = replace(Tracks.from_seats([[0.707, -0.707]]), origin=(0, 0))
    page.goto(
        write_report(Timeline("m", 6, (Turn(0, 2, "Ann Berger", 1, "0"),), None, tracks), bank, tmp_path).as_uri()
    )
    expect(page.locator("#floor text", has_text="315°")).to_be_hidden()
    expect(page.locator("#floor text", has_text="270°")).to_be_visible()


def test_three_hours_stay_small_and_every_turn_can_be_reached(page, bank, timeline, tmp_path):
    turns = tuple(Turn(2 * i, 2 * i + 1.5, f"Person {i % 8}") for i in range(5400))
    report = write_report(replace(timeline, duration=10800, turns=turns, source=None), bank, tmp_path)
    assert report.stat().st_size < 400_000
    page.goto(report.as_uri())
    for _ in range(12):
        page.locator(".scroller").press("+")
    page.locator(".scroller").press("End")
    expect(page.get_by_role("status")).to_contain_text("Person 7, 2:59:58 to 2:59:59")
    assert page.evaluate("timeline.left") == pytest.approx(10795, abs=0.1)
    assert page.evaluate("timeline.canvas.width <= innerWidth")


def test_a_transcript_is_shown_with_names_and_a_line_plays(page, bank, timeline, tmp_path):
    segments = [{"start": 1, "end": 4, "text": "Hello."}, {"start": 7.5, "end": 8, "text": MARKUP}]
    (path := tmp_path / "whisper.json").write_text(json.dumps({"segments": segments}))
    page.goto(write_report(timeline, bank, tmp_path, name_transcript(path, timeline)).as_uri())
    expect(page.locator(".line")).to_have_text(["0:01AnnHello.", f"0:07unknown-1{MARKUP}"])
    page.locator(".line").last.click()
    assert played(page)[0] == pytest.approx(7.5, abs=0.3)
    expect(page.locator(".line[aria-current] b")).to_have_text("unknown-1")


def test_an_empty_meeting_says_so(page, bank, tmp_path):
    write_audio(tmp_path / "T.wav", torch.zeros(2, 0))
    (meeting := tmp_path / "m.yaml").write_text("arrays: [{audio: T.wav, microphones: [[0, 0, 1], [0.1, 0, 1]]}]")
    page.goto(write_report(Timeline("m", 0, (), meeting, Tracks.from_seats([[1, 1]])), bank, tmp_path).as_uri())
    expect(page.get_by_role("status")).to_have_text("Nobody talks in this recording.")


def test_the_index_links_meetings_lists_failures_and_ranks_recurring_voices(page, bank, timeline, tmp_path):
    out = tmp_path / "out"
    first = MeetingRow(write_report(timeline, bank, out / "a #1", index=out / "index.html"), 12, timeline.talk_time())
    other = replace(timeline, name="b", turns=(Turn(0, 2, "unknown-1"), Turn(2, 11, "unknown-2"), Turn(11, 12, "Ann")))
    second = MeetingRow(write_report(other, bank, out), 12, other.talk_time())
    voices = [
        RecurringVoice([(second, "unknown-1")], other),
        RecurringVoice([(first, "unknown-1"), (second, "unknown-2")], timeline),
    ]
    page.goto(write_index(out / "index.html", bank, [second, first], {tmp_path / "x.wav": MARKUP}, voices).as_uri())

    expect(page.locator(".failed tbody td")).to_have_text(MARKUP)
    expect(page.locator(".voice p")).to_have_text(["talks for 12 s in 2 meetings", "talks for 2 s in 1 meeting"])
    page.locator(".voice input").first.fill("Bo")
    assert str(first.report.with_suffix(".rttm")) in shlex.split(page.locator(".voice code").first.text_content())
    expect(page.locator("#people li").nth(1)).to_contain_text("Ann0:06")
    page.locator(".listen").first.click()
    assert played(page)[0] == pytest.approx(7, abs=0.3)
    page.get_by_role("searchbox").fill("UNKNOWN-2")
    expect(page.locator("#meetings a")).to_have_text(["b"])
    page.get_by_role("searchbox").fill("JOSE")
    page.locator("#meetings a").click()
    expect(page.locator("h1")).to_have_text(timeline.name)
    page.get_by_role("link", name="All meetings").click()
    expect(page.locator("#meetings a")).to_have_count(2)
    assert page.evaluate("folded('Łukasz Sørensen-Groß, İpek') === folded('lukasz sorensen-gross, ipek')")
