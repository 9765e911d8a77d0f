import io
import itertools
import json

import pytest
import soundfile
import soxr
import torch
from PIL import Image

from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio
from gpuspk.io.bank import Bank
from gpuspk.io.results import write_results
from gpuspk.pipelines.identify import identify
from gpuspk.pipelines.online import Listener
from gpuspk.settings import Settings
from tests.live.protocol import ENROL, LISTEN, ask, names, say, turns, until
from tests.live.serving import conversation, in_a_room, share, voice


@pytest.mark.parametrize(
    ("rate", "sizes"), [(RATE, [10**6]), (RATE, [3200]), (RATE, [1, 777, 0, 40_001, 2]), (44_100, [8821, 100_000])]
)
def test_a_file_in_pieces_of_any_size_gives_the_decisions_of_identify(client, bank, tmp_path, rate, sizes):
    talk = conversation(("Cori", 3), ("John", 3), (None, 1), ("Linda", 3), ("Cori", 2.03))
    soundfile.write(path := tmp_path / "talk.wav", soxr.resample(talk.numpy(), RATE, rate), rate, "PCM_16")
    expected = identify(bank, path, Settings(online=True))
    assert {"Cori", "John"} <= set(expected.talk_time())

    data, decisions = io.BytesIO(soundfile.read(path, dtype="int16")[0].tobytes()), []
    with client.websocket_connect(f"ws://localhost:8000/ws/listen?rate={rate}&format=s16") as socket:
        meeting = socket.receive_json()
        for size in itertools.takewhile(lambda _: data.tell() < len(data.getbuffer()), itertools.cycle(sizes)):
            socket.send_bytes(data.read(size))
            decisions += socket.receive_json()["decisions"]
        socket.send_json({"type": "end"})
        decisions += socket.receive_json()["decisions"]

    for decision in decisions:
        middle = (decision["start"] + decision["end"]) / 2
        assert decision["speaker"] in ([t.speaker for t in expected.turns if t.start < middle < t.end] or [None])
    assert decisions[-1]["end"] == pytest.approx(expected.duration, abs=0.1)
    listener = Listener(bank)
    listener.push(read_audio(path))
    listener.flush()
    rttm, result = write_results(listener.timeline("talk", revised=True), tmp_path, Settings())
    download = f"/api/meetings/{meeting['id']}/download"
    assert client.get(f"{download}/rttm").text.replace(meeting["name"], "talk") == rttm.read_text()
    assert client.get(f"{download}/json").json()["talk_time"] == json.loads(result.read_text())["talk_time"]


def test_a_dropped_connection_changes_nothing(client):
    talk = conversation(("Cori", 3), ("John", 3))
    with client.websocket_connect(LISTEN) as socket:
        socket.receive_json()
        say(socket, talk)
        unbroken = ask(socket, "end", "meeting")
    with client.websocket_connect(LISTEN) as socket:
        meeting = socket.receive_json()["id"]
        say(socket, talk[: 4 * RATE])
    with client.websocket_connect(f"{LISTEN}&meeting={meeting}") as socket:
        assert socket.receive_json()["turns"][0]["speaker"] == "Cori"
        say(socket, talk[4 * RATE :])
        assert ask(socket, "end", "meeting")["turns"] == [pytest.approx(turn, abs=0.05) for turn in unbroken["turns"]]
    with client.websocket_connect(f"{LISTEN}&meeting={meeting}") as socket:
        assert "has ended" in socket.receive_json()["message"]


def test_a_pause_decides_the_last_word_and_the_newest_socket_has_the_meeting(client):
    with client.websocket_connect(LISTEN) as first:
        meeting = first.receive_json()["id"]
        say(first, conversation(("John", 3)))
        ask(first, "pause", "paused")
        assert turns(client, meeting)[-1]["end"] == pytest.approx(3, abs=0.5)
        with client.websocket_connect(f"{LISTEN}&meeting={meeting}") as second:
            second.receive_json()
            first.send_bytes(bytes(4))
            assert "taken this meeting over" in first.receive_json()["message"]
            assert say(second, conversation(("Cori", 3)))


@pytest.mark.pretrained
def test_a_new_person_is_recognised_at_once_and_a_refused_name_keeps_the_recording(client):
    with client.websocket_connect(LISTEN) as listening, client.websocket_connect(ENROL) as socket:
        listening.receive_json()
        socket.send_bytes(in_a_room(voice("Linda", "enroll")[: 15 * RATE]).numpy().tobytes())
        assert 10 < socket.receive_json()["speech_seconds"] < 15
        assert "reserved" in ask(socket, "save", "error", name="unknown-2")["message"]
        assert ask(socket, "save", "saved", name="../<b>Linda")["name"] == "../<b>Linda"
        assert share(say(listening, conversation(("Linda", 5))), "../<b>Linda", 0, 4) > 0.8


@pytest.mark.pretrained
def test_an_unknown_voice_is_named_after_the_fact(client, bank):
    with client.websocket_connect(LISTEN) as socket:
        meeting = socket.receive_json()["id"]
        stranger = say(socket, conversation(("John", 3), ("Linda", 13), ("John", 3)))[100]["speaker"]
        assert stranger.startswith("unknown-")
        assert client.post(f"/api/meetings/{meeting}/voices/unknown", json={"name": "Linda"}).status_code == 400
        address = f"/api/meetings/{meeting}/voices/{stranger}"
        assert client.post(address, json={"name": "Linda"}).json()["name"] == "Linda"
        assert share(turns(client, meeting), "Linda", 4, 16) > 0.8
        assert "No audio" in client.post(address, json={"name": "Linda"}).json()["detail"]
    assert 8 < bank.get("Linda").seconds < 14
    with client.websocket_connect(LISTEN) as socket:
        socket.receive_json()
        assert share(say(socket, conversation(("Linda", 5), start=20)), "Linda", 0, 4) > 0.8


def test_past_turns_follow_renames_even_a_swap_by_another_program_and_outlive_removal(client, bank):
    with client.websocket_connect(LISTEN) as socket:
        meeting = socket.receive_json()["id"]
        say(socket, conversation(("Cori", 3), ("John", 3), (None, 1.5)))
        before, other = [turn["speaker"] for turn in turns(client, meeting)], Bank(bank.path)
        for old, new in [("Cori", "x"), ("John", "Cori"), ("x", "John")]:
            other.rename(old, new)
        assert names(client) == ["John", "Cori"]
        say(socket, conversation(("Cori", 3), (None, 1.5), start=5))
        first = bank.speakers[0].id
        assert client.patch(f"/api/speakers/{first}", json={"name": "Cori"}).status_code == 400
        client.patch(f"/api/speakers/{first}", json={"name": "Mary Ann"})
        client.delete(f"/api/speakers/{first}")
    assert names(client) == ["Cori"]
    assert client.delete(f"/api/speakers/{first}").status_code == 404
    after = [turn["speaker"] for turn in turns(client, meeting)]
    assert {"Cori", "John"} <= set(before)
    assert after[: len(before)] == [{"Cori": "Mary Ann", "John": "Cori"}.get(name, name) for name in before]
    assert share(turns(client, meeting), "Mary Ann", 8, 11) > 0.8


def test_audio_is_stored_only_on_request(client, bank, tmp_path):
    talk, before = conversation(("Linda", 3)), bank.fingerprint
    with client.websocket_connect(LISTEN) as socket:
        download = f"/api/meetings/{socket.receive_json()['id']}/download/wav"
        say(socket, talk[:RATE])
        assert client.get(download).status_code == 404
        assert [path.suffix for path in tmp_path.glob("stored/*")] == [".jsonl"]
        assert Bank(bank.path).fingerprint == before
        assert ask(socket, "keep_audio", "meeting", on=True)["has_audio"]
        say(socket, talk[RATE : 2 * RATE])
        ask(socket, "keep_audio", "meeting", on=False)
        say(socket, talk[2 * RATE :])
    (stored,) = tmp_path.glob("stored/*.wav")
    assert client.get(download).content == stored.read_bytes()
    expected = torch.cat([torch.zeros(RATE), talk[RATE : 2 * RATE]])
    torch.testing.assert_close(read_audio(stored), expected, atol=1e-4, rtol=0)
    stored.unlink()
    assert (gone := client.get(download)).status_code == 404 and stored.name in gone.json()["detail"]


def test_the_rooms_noise_is_kept_unless_somebody_talks(client, bank):
    for who, answer in [("John", "error"), (None, "saved")]:
        assert not bank.noise
        with client.websocket_connect(ENROL) as socket:
            socket.send_bytes(conversation((who, 3)).numpy().tobytes())
            ask(socket, "noise", answer)
    assert [clip.seconds for clip in bank.noise] == [3]


def test_a_photo_is_stored_as_a_small_jpeg_and_nothing_else_is(client, bank):
    address = f"/api/speakers/{bank.speakers[0].id}/photo"
    assert "not an image" in client.put(address, content=b"<svg/>").json()["detail"]
    assert client.get(address).status_code == 404
    Image.new("RGB", (2000, 1000)).save(photo := io.BytesIO(), "PNG")
    client.put(address, content=photo.getvalue())
    served = Image.open(io.BytesIO(client.get(client.get("/api/bank").json()["speakers"][0]["photo"]).content))
    assert (served.format, served.size) == ("JPEG", (512, 256))


@pytest.mark.parametrize(
    ("query", "text", "cause"),
    [
        ("", None, "sample rate"),
        ("rate=44.1", None, "sample rate"),
        ("rate=16000&format=mp3", None, "format=s16"),
        ("rate=16000&fromat=s16", None, "no query parameter 'fromat'. Did you mean 'format'?"),
        ("rate=16000&meeting=gone", None, "no such meeting"),
        ("rate=16000", "hello", "must be JSON"),
        ("rate=16000", '{"type": "keep_audio", "on": "no"}', "Send audio"),
    ],
)
def test_a_clients_mistake_is_explained(client, query, text, cause):
    with client.websocket_connect(f"ws://localhost:8000/ws/listen?{query}") as socket:
        if text:
            socket.send_text(text)
        assert cause in until(socket, "error")[-1]["message"]
        assert socket.receive()["code"] == 1008


def test_streams_are_limited_and_of_older_meetings_only_empty_ones_go(start):
    client, meetings = start(streams=1, meetings=2), []
    for seconds in (1, 0, 1, 1):
        with client.websocket_connect(LISTEN) as socket:
            meetings.append(socket.receive_json()["id"])
            say(socket, torch.zeros(seconds * RATE))
            with client.websocket_connect(ENROL) as extra:
                assert "live.streams=1" in extra.receive_json()["message"]
        held = [meetings.index(meeting["id"]) for meeting in client.get("/api/meetings").json()]
        assert held == [[0], [1, 0], [2, 0], [3, 2, 0]][len(meetings) - 1]
