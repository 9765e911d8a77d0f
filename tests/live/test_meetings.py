"""What becomes of a meeting: on disk, when people change, and when it ends."""

import asyncio
import json
import shutil
import threading
import time

import pytest

from gpuspk.batch.archive import identify_archive
from gpuspk.batch.result import Result
from gpuspk.constants import RATE
from gpuspk.io.audio import write_audio
from gpuspk.io.timeline import Turn
from gpuspk.live import hub as hub_module
from gpuspk.live.audio import Decoder
from gpuspk.live.offline import keep_name
from gpuspk.live.reports import Reports
from gpuspk.settings import Settings
from gpuspk.settings.live import LiveSettings
from tests.live.protocol import ENROL, LISTEN, ask, say, turns
from tests.live.serving import conversation, in_a_room, share, voice


def held(client, talk, keep=False):
    """The id of a meeting that has heard `talk`, and is paused."""
    with client.websocket_connect(LISTEN) as socket:
        meeting = ask(socket, "keep_audio", "meeting", on=keep)["id"]
        for piece in talk.split(RATE):
            say(socket, piece)
        ask(socket, "pause", "paused")
    return meeting


@pytest.mark.pretrained
def test_a_meeting_that_made_way_for_newer_ones_is_listed_downloaded_continued_and_deleted(start, tmp_path):
    client = start(streams=1, meetings=1)
    meeting = held(client, conversation(("Cori", 3), ("Linda", 6)))
    before, newer = turns(client, meeting), held(client, conversation(("John", 1)))
    listed = client.get("/api/meetings").json()
    assert [row["id"] for row in listed] == [newer, meeting] and listed[1]["started"][:10] == listed[1]["name"][:10]
    assert turns(client, meeting) == before and "Cori" in client.get(f"/api/meetings/{meeting}/download/rttm").text
    with client.websocket_connect(f"{LISTEN}&meeting={meeting}") as socket:
        assert socket.receive_json()["duration"] == 10.1
        assert say(socket, conversation(("John", 4), ("Norman", 8)))[0]["start"] == 10.1
        assert "Pause it first" in client.delete(f"/api/meetings/{meeting}").json()["detail"]
        after = ask(socket, "end", "meeting")["turns"]
    assert after[: len(before)] == before and share(after, "John", 11, 14) > 0.8
    assert share(after, "unknown-1", 4, 9) > 0.8 and share(after, "unknown-2", 16, 22) > 0.8
    assert turns(start(), meeting) == after
    assert {path.suffix for path in (tmp_path / "stored").iterdir()} == {".jsonl"}
    assert client.delete(f"/api/meetings/{meeting}").status_code == 200
    assert [row["id"] for row in start().get("/api/meetings").json()] == [newer]


def test_a_journal_cut_short_anywhere_loses_only_its_last_line(start, tmp_path):
    with start().websocket_connect(LISTEN) as socket:
        meeting = socket.receive_json()["id"]
        for piece in conversation(("Cori", 9)).split(RATE // 5):
            say(socket, piece)
        (journal,) = (shutil.copytree(tmp_path / "stored", tmp_path / "killed")).iterdir()
    whole = journal.read_bytes()
    for data, least in [(whole, 5), (whole[:-9], 3), (b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n") + b"\r\n", 5)]:
        (tmp_path / "stored" / journal.name).write_bytes(data)
        assert turns(start(), meeting)[-1]["end"] > least


@pytest.mark.parametrize(
    ("old", "new", "cause"), [('"version":1', '"version":2', "newer version"), ('"turns":[', '"turns":{', "damaged")]
)
def test_a_newer_or_damaged_journal_is_named_and_left_alone(start, tmp_path, caplog, old, new, cause):
    meeting = held(start(), conversation(("Cori", 2)))
    (journal,) = (tmp_path / "stored").iterdir()
    journal.write_text(text := journal.read_text().replace(old, new))
    said = start().get(f"/api/meetings/{meeting}").json()["detail"] + caplog.text
    assert journal.name in said and cause in said and journal.read_text() == text


def test_a_journal_of_format_1_opens(start, tmp_path):
    (tmp_path / "stored").mkdir()
    lines = [
        {"format": "gpuspk-live", "version": 1, "id": "ab", "started": "2027-01-07T09:00:00+01:00"},
        {"samples": 64000, "from": 0.0, "turns": [[0.5, 3.0, "unknown", 0.5]]},
        {"people": {"0123456789ab": "Zoë"}, "from": 1.0, "turns": [[1.0, 4.0, "0123456789ab", 0.9]]},
    ]
    (tmp_path / "stored" / "monday.meeting.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert [[*turn.values()] for turn in turns(start(), "ab")] == [[0.5, 1, "unknown", 0.5], [1, 4, "Zoë", 0.9]]


def test_naming_goes_on_while_nothing_can_be_stored_and_the_timeline_catches_up(start, tmp_path):
    (tmp_path / "stored").write_text("in the way")  # permissions would not stop root
    with start().websocket_connect(LISTEN) as socket:
        meeting = socket.receive_json()["id"]
        assert "Audio is not being stored" in ask(socket, "keep_audio", "meeting", on=True)["problem"]
        socket.send_bytes(conversation(("Cori", 4)).numpy().tobytes())
        answer = socket.receive_json()
        assert answer["now"]["speaker"] == "Cori" and not answer["keep_audio"]
        assert "timeline is not being saved" in answer["problem"]
        (tmp_path / "stored").unlink()
        ask(socket, "pause", "paused")
        assert ask(socket, "keep_audio", "meeting", on=True)["problem"] is None
    assert share(turns(start(), meeting), "Cori", 0, 4) > 0.8


@pytest.mark.pretrained
@pytest.mark.parametrize("other", ["Linda", "Cori"])
def test_a_namesake_does_not_inherit_the_turns_of_someone_removed(client, start, bank, other):
    """Not even with the same voice: the user has said that the first is gone."""
    with client.websocket_connect(LISTEN) as socket:
        meeting = socket.receive_json()["id"]
        say(socket, conversation(("Cori", 4), (None, 2)))
        client.delete(f"/api/speakers/{bank.get('Cori').id}")
        assert share(turns(client, meeting), "Cori", 0, 4) > 0.8
        with client.websocket_connect(ENROL) as enrolment:
            enrolment.send_bytes(in_a_room(voice(other, "enroll")[: 20 * RATE]).numpy().tobytes())
            second = ask(enrolment, "save", "saved", name="Cori")["id"]
        say(socket, conversation((other, 6), (None, 2), start=5))
        found = turns(client, meeting)
        assert share(found, "Cori (removed)", 0, 4) > 0.8 and share(found, "Cori", 6, 12) > 0.8
        client.patch(f"/api/speakers/{second}", json={"name": "Ann"})
        found = ask(socket, "end", "meeting")["turns"]
    assert share(found, "Cori", 0, 4) > 0.8 and share(found, "Ann", 6, 12) > 0.8
    assert turns(start(), meeting) == found


@pytest.mark.pretrained
def test_the_revisions_add_up_to_the_timeline_and_every_audio_message_gets_one_reply(client):
    ticks, first = {}, []
    with client.websocket_connect(LISTEN) as socket:
        meeting = socket.receive_json()["id"]
        for piece in conversation(("Cori", 3), (None, 1), ("Linda", 7), ("John", 3)).split(RATE // 5):
            socket.send_bytes(piece.numpy().tobytes())
            answer = socket.receive_json()
            ticks = {tick for tick in ticks if tick[0] < round(10 * answer["revision"]["from"])}
            ticks |= _ticks(answer["revision"]["turns"])
            first += answer["decisions"]
        assert ticks == _ticks(revised := turns(client, meeting))
    assert share(first, "unknown", 4.5, 6) == share(revised, "unknown-1", 4.5, 6) == 1


def _ticks(rows):
    return {(tick, row["speaker"]) for row in rows for tick in range(round(10 * row["start"]), round(10 * row["end"]))}


def test_streams_that_wait_are_heard_together_and_as_if_alone(bank, tmp_path, monkeypatch):
    hub = hub_module.Hub(bank, Settings(live=LiveSettings(recordings=str(tmp_path / "stored"))))
    sizes, together = [], hub_module.push_together
    monkeypatch.setattr(hub_module, "push_together", lambda *given: sizes.append(len(given[0])) or together(*given))
    talks = [conversation((name, 4)).numpy().tobytes() for name in ("Cori", "John", "Linda")]

    async def heard(talks):
        meetings, busy = [hub.meetings.start() for _ in talks], threading.Event()
        for meeting in meetings:
            meeting.connect(meeting, Decoder(str(RATE), "f32"))
        hub.later(busy.wait)
        answers = asyncio.gather(*map(hub.hear, meetings, meetings, talks, strict=True))
        await asyncio.sleep(0)
        busy.set()
        assert len({id(meeting.stream.gallery) for meeting in meetings}) == 1
        return [[row["speaker"] for row in answer["decisions"]] for (answer,) in await answers]

    assert asyncio.run(heard(talks)) == [asyncio.run(heard([talk]))[0] for talk in talks]
    assert sizes == [3, 1, 1, 1]
    hub.close()


def test_a_name_that_the_user_gave_overrules_the_offline_method(bank, tmp_path):
    write_audio(path := tmp_path / "m.wav", conversation(("Cori", 8), (None, 1), ("Linda", 8), (None, 1), ("John", 8)))
    identify_archive(bank, [path], tmp_path / "out")
    result = Result(bank, tmp_path / "out", "m")
    keep_name(result, "Lin", [Turn(10, 16, "Lin")])  # most of a voice
    keep_name(result, "Bo", [Turn(19, 21, "Bo")])  # a part of one
    found = [vars(turn) for turn in result.timeline().turns]
    spans = [("Cori", 0, 8), ("Lin", 9, 17), ("Bo", 19, 21), ("John", 21, 26)]
    assert min(share(found, *span) for span in spans) > 0.9


def test_deleting_a_report_spares_other_files(bank, tmp_path):
    reports = Reports(bank.path, Settings(live=LiveSettings(recordings=str(tmp_path))))
    for name in ("m", "m.2"):
        write_audio(tmp_path / f"in/{name}.wav", conversation(("Cori", 2)))
    identify_archive(bank, [tmp_path / "in"], reports.out)
    Result(bank, reports.out, "m").rename(0, 1, "Bo")
    (reports.out / "m.minutes.txt").touch()
    others = {*reports.out.rglob("m.2.*"), reports.out / "m.minutes.txt"}
    reports.delete("m").result()
    assert {*reports.out.rglob("m.*")} == others


def test_a_report_that_fails_says_why(client, tmp_path):
    meeting = held(client, conversation(("Cori", 2)), keep=True)
    (tmp_path / "stored" / "reports").write_text("in the way")
    assert client.post(f"/api/meetings/{meeting}/end").json()["report"] == {"state": "working"}
    while (report := client.get(f"/api/meetings/{meeting}").json()["report"])["state"] == "working":
        time.sleep(0.1)
    assert report["state"] == "failed" and "reports" in report["problem"]
