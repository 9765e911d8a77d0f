"""The live server's routes. An id in a path is only ever looked up, and a name only ever arrives in a body."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from fastapi.staticfiles import StaticFiles

from gpuspk.io.bank import Bank
from gpuspk.live.guarded import NotFound, guarded_app
from gpuspk.live.hub import Hub
from gpuspk.live.sockets import Sockets
from gpuspk.settings import Settings

Name = Annotated[str, Body(embed=True)]
MEDIA_TYPES = {"rttm": "text/plain", "json": "application/json", "wav": "audio/wav"}


def create_app(bank: Bank, settings: Settings, token: str | None = None) -> FastAPI:
    """The page, its API and its sockets. Without a `token` it answers at loopback names only."""
    hub = Hub(bank, settings)
    app = guarded_app(settings.live, token, hub.close)
    app.include_router(_bank_routes(hub), prefix="/api")
    app.include_router(_meeting_routes(hub), prefix="/api/meetings")
    sockets = Sockets(hub)
    app.add_api_websocket_route("/ws/listen", sockets.listen)
    app.add_api_websocket_route("/ws/enrol", sockets.enrol)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _bank_routes(hub: Hub) -> APIRouter:
    routes, bank = APIRouter(), hub.bank

    async def change(key: str, work: Callable[..., object], *arguments: Any) -> dict[str, str]:
        def run() -> None:
            work(hub.speaker(key).name, *arguments)
            hub.follow_bank()

        await hub.run(run)
        return {"id": key}

    @routes.get("/bank")
    async def describe() -> dict[str, Any]:
        return await hub.run(hub.describe_bank)

    @routes.patch("/speakers/{key}")
    async def rename(key: str, name: Name) -> dict[str, str]:
        return await change(key, bank.rename, name)

    @routes.delete("/speakers/{key}")
    async def remove(key: str) -> dict[str, str]:
        return await change(key, bank.remove)

    @routes.put("/speakers/{key}/photo")
    async def set_photo(key: str, request: Request) -> dict[str, str]:
        return await change(key, bank.add, [], await request.body())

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
        return await hub.run(hub.list_meetings)

    @routes.get("/{key}")
    async def state(key: str) -> dict[str, Any]:
        return await hub.run(lambda: hub.meeting(key).state())

    @routes.post("/{key}/voices/{voice}")
    async def name_voice(key: str, voice: str, name: Name) -> dict[str, Any]:
        return await hub.run(hub.name_voice, key, voice, name)

    @routes.get("/{key}/download/{kind}")
    async def download(key: str, kind: Literal["rttm", "json", "wav"]) -> Response:
        meeting = await hub.run(hub.meeting, key)
        headers = {"Content-Disposition": f'attachment; filename="{meeting.name}.{kind}"'}
        if kind != "wav":
            return Response(await hub.run(hub.result, key, kind), 200, headers, MEDIA_TYPES[kind])
        if not meeting.recording:
            raise NotFound("The audio of this meeting was not stored.")
        return StreamingResponse(await hub.run(meeting.recording.snapshot), 200, headers, MEDIA_TYPES[kind])

    return routes
