"""A client of the live server."""

from gpuspk.constants import RATE

LISTEN, ENROL = (f"ws://localhost:8000/ws/{path}?rate={RATE}" for path in ("listen", "enrol"))


def until(socket, kind):
    """The messages up to the next one of this type."""
    messages = [socket.receive_json()]
    while messages[-1]["type"] != kind:
        messages.append(socket.receive_json())
    return messages


def say(socket, samples):
    """Send audio; returns the final decisions that it brought."""
    socket.send_bytes(samples.numpy().tobytes())
    return until(socket, "decisions")[-1]["decisions"]


def ask(socket, kind, answer, **fields):
    socket.send_json({"type": kind, **fields})
    return until(socket, answer)[-1]


def turns(client, meeting):
    return client.get(f"/api/meetings/{meeting}").json()["turns"]


def names(client):
    return [speaker["name"] for speaker in client.get("/api/bank").json()["speakers"]]
