"""The live server's routes. An id in a path is only ever looked up, and a name only ever arrives in a body."""

import asyncio
from base64 import b64encode
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Body, FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from fastapi.staticfiles import StaticFiles
from pydantic import Base64Bytes, BaseModel, StrictBool

from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.bank.photos import small_photo
from gpuspk.live.guarded import NotFound, guarded_app
from gpuspk.live.hub import Hub
from gpuspk.live.sockets import Sockets
from gpuspk.settings import Settings

MEDIA_TYPES = {"rttm": "text/plain", "json": "application/json", "wav": "audio/wav"}

# Adds the pages of a bank's results in an output folder to an app, and returns what to call when that stops.
Review = Callable[[FastAPI, Path, Path, Settings], Callable[[], None]]


class Edit(BaseModel):
    """What is left out stays as it is."""

    name: str | None = None
    photo: Base64Bytes | None = None


class Naming(Edit):
    name: str


def create_app(bank: Bank, settings: Settings, token: str | None = None, review: Review | None = None) -> FastAPI:
    """The page, its API and its sockets. Without a `token` it answers at loopback names only."""
    hub, closing = Hub(bank, settings), ExitStack()
    closing.callback(hub.close)
    app = guarded_app(settings.live, token, closing.close)
    app.include_router(_bank_routes(hub), prefix="/api")
    app.include_router(_meeting_routes(hub), prefix="/api/meetings")
    sockets = Sockets(hub)
    app.add_api_websocket_route("/ws/listen", sockets.listen)
    app.add_api_websocket_route("/ws/enrol", sockets.enrol)
    if review:
        closing.callback(review(app, bank.path, hub.reports.out, settings))
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _bank_routes(hub: Hub) -> APIRouter:
    routes = APIRouter()

    @routes.get("/bank")
    async def describe() -> dict[str, Any]:
        return await hub.run(hub.describe_bank)

    @routes.get("/changes")
    async def changes(meeting: str | None = None) -> dict[str, Any]:
        return await hub.run(hub.changes, meeting)

    @routes.patch("/speakers/{key}")
    async def edit(key: str, change: Edit) -> dict[str, str]:
        if change == Edit():
            raise UserError("Give a `name`, a `photo` or both.")
        await hub.run(hub.edit, key, change.name, change.photo)
        return {"id": key}

    @routes.delete("/speakers/{key}")
    async def remove(key: str) -> dict[str, str]:
        await hub.run(hub.remove, key)
        return {"id": key}

    @routes.put("/speakers/{key}/photo")
    async def set_photo(key: str, request: Request) -> dict[str, str]:
        await hub.run(hub.edit, key, None, await request.body())
        return {"id": key}

    @routes.post("/photos")
    async def shrink_photo(request: Request) -> dict[str, str]:
        return {"photo": b64encode(await asyncio.to_thread(small_photo, await request.body())).decode()}

    @routes.get("/speakers/{key}/photo")
    async def photo(key: str) -> Response:
        if not (file := (await hub.run(hub.speaker, key)).photo):
            raise NotFound("This person has no photo.")
        return Response(file.read_bytes(), media_type="image/jpeg")

    return routes


def _meeting_routes(hub: Hub) -> APIRouter:
    routes = APIRouter()

    @routes.get("")
    async def meetings() -> list[dict[str, Any]]:
        return await hub.run(hub.meetings.listed)

    @routes.get("/{key}")
    async def state(key: str) -> dict[str, Any]:
        return await hub.run(lambda: hub.describe(hub.meeting(key)))

    @routes.patch("/{key}")
    async def keep_audio(key: str, keep_audio: Annotated[StrictBool, Body(embed=True)]) -> dict[str, Any]:
        await hub.run(lambda: hub.meeting(key).keep_audio(keep_audio))
        return await state(key)

    @routes.post("/{key}/end")
    async def end(key: str) -> dict[str, Any]:
        await hub.run(lambda: hub.end(hub.meeting(key)))
        return await state(key)

    @routes.delete("/{key}")
    async def delete(key: str) -> dict[str, str]:
        await asyncio.wrap_future(await hub.run(lambda: hub.reports.delete(hub.meetings.delete(key).name)))
        return {"id": key}

    @routes.post("/{key}/voices/{voice}")
    async def name_voice(key: str, voice: str, naming: Naming) -> dict[str, Any]:
        return await hub.run(hub.name_voice, key, voice, naming.name, naming.photo)

    @routes.get("/{key}/download/{kind}")
    async def download(key: str, kind: Literal["rttm", "json", "wav"]) -> Response:
        meeting = await hub.run(hub.meeting, key)
        headers = {"Content-Disposition": f'attachment; filename="{quote(meeting.name)}.{kind}"'}
        if kind != "wav":
            return Response(await hub.run(hub.result, key, kind), 200, headers, MEDIA_TYPES[kind])
        if not meeting.recording.path.exists():
            raise NotFound(f"The audio of this meeting is not stored: there is no {meeting.recording.path}.")
        return StreamingResponse(await hub.run(meeting.recording.snapshot), 200, headers, MEDIA_TYPES[kind])

    return routes
