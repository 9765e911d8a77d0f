"""The two WebSockets: one that listens to a meeting and one that records for the bank. See docs/live.md."""

import json
from base64 import b64decode
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.websockets import WebSocket, WebSocketDisconnect

from gpuspk.batch.causes import explain
from gpuspk.device import resolve_device
from gpuspk.errors import UserError
from gpuspk.io.names import suggestion
from gpuspk.io.paths import printable
from gpuspk.live.audio import ENROLMENT_SECONDS, Capture, Decoder
from gpuspk.live.guard import Pace
from gpuspk.live.hub import Hub
from gpuspk.live.meeting import LiveMeeting, Reply

Message = bytes | dict[str, Any]


class Sockets:
    def __init__(self, hub: Hub) -> None:
        self._hub, self._limits = hub, hub.settings.live
        self._open = 0

    async def listen(self, socket: WebSocket) -> None:
        await self._serve(socket, self._listen)

    async def enrol(self, socket: WebSocket) -> None:
        await self._serve(socket, self._enrol)

    async def _serve(self, socket: WebSocket, talk: Callable[[WebSocket], Awaitable[None]]) -> None:
        """Count the socket while it is open, and end it with a message if the client makes a mistake."""
        self._open += 1
        with suppress(WebSocketDisconnect):
            try:
                await socket.accept()
                if self._open > self._limits.streams:
                    raise UserError(f"The server is at live.streams={self._limits.streams}. Close one, or raise it.")
                await talk(socket)
            except (UserError, OSError) as error:
                await socket.send_json(_error(error))
                await socket.close(WS_1008_POLICY_VIOLATION)
            finally:
                self._open -= 1

    async def _listen(self, socket: WebSocket) -> None:
        hub = self._hub
        decoder, key = _decoder(socket, "meeting"), socket.query_params.get("meeting")

        def join() -> tuple[LiveMeeting, list[Reply]]:
            hub.follow_bank()
            meeting = hub.meetings.get(key) if key else hub.meetings.start()
            return meeting, meeting.connect(socket, decoder)

        def obey(message: Message) -> list[Reply]:
            meeting.check(socket)
            hub.follow_bank()
            match message:
                case {"type": "keep_audio", "on": bool(on)}:
                    return meeting.keep_audio(on)
                case {"type": "pause"}:
                    return meeting.pause()
                case {"type": "end"}:
                    return hub.end(meeting)
            raise UserError("Send audio, or a JSON message of the type `pause`, `end` or `keep_audio`.")

        meeting, replies = await hub.run(join)
        try:
            await socket.send_json(replies[0])
            async for message in self._messages(socket):
                answer = hub.hear(meeting, socket, message) if isinstance(message, bytes) else hub.run(obey, message)
                for reply in await answer:
                    await socket.send_json(reply)
                if meeting.facts.ended:
                    return await socket.close()
        finally:
            hub.later(meeting.leave, socket)

    async def _enrol(self, socket: WebSocket) -> None:
        hub = self._hub
        decoder = _decoder(socket)
        capture = await hub.run(Capture, resolve_device(hub.settings.device))

        def answer(message: Message) -> dict[str, Any]:
            match message:
                case bytes():
                    capture.push(decoder.push(message))
                    counts = {"seconds": capture.seconds, "speech_seconds": capture.speech_seconds}
                    return {"type": "progress", **counts, "full": capture.seconds >= ENROLMENT_SECONDS}
                case {"type": "save", "name": str(name)}:
                    photo = _photo(message.get("photo"))
                    return {"type": "saved", **hub.enrol(name, capture.samples, "the live page", photo)}
                case {"type": "noise"}:
                    return {"type": "saved", **hub.add_noise(capture)}
            raise UserError("Send audio, or a JSON message of the type `noise`, or `save` with a `name`.")

        async for message in self._messages(socket):
            try:
                reply = await hub.run(answer, message)
            except UserError as error:  # the recording is kept, so that a refused name does not waste it
                reply = _error(error)
            await socket.send_json(reply)
            if reply["type"] == "saved":
                return await socket.close()

    async def _messages(self, socket: WebSocket) -> AsyncIterator[Message]:
        pace = Pace(self._limits.messages_per_second)
        while (event := await socket.receive())["type"] == "websocket.receive":
            await pace.wait()
            yield event["bytes"] if event.get("text") is None else _parse(event["text"])


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        raise UserError("A text message must be JSON. Send audio as binary messages.") from None


def _photo(text: Any) -> bytes | None:
    try:
        return None if text is None else b64decode(text, validate=True)
    except ValueError, TypeError:
        raise UserError("A `photo` must be an image file in base64.") from None


def _decoder(socket: WebSocket, *further: str) -> Decoder:
    """For the socket's query, which may also have the `further` parameters."""
    query, known = socket.query_params, ("rate", "format", "token", *further)
    for key in query:
        if key not in known:
            raise UserError(f"{socket.url.path} has no query parameter {key[:40]!r}. {suggestion(key[:40], known)}")
    return Decoder(query.get("rate", ""), query.get("format", "f32"))


def _error(error: Exception) -> dict[str, Any]:
    return {"type": "error", "message": printable(explain(error))}
