"""The review server's routes. A key in a path is only ever looked up."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Body, FastAPI, Response
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from gpuspk.errors import UserError
from gpuspk.live.guarded import guarded_app
from gpuspk.report.share import ENDING
from gpuspk.review.actions import Action
from gpuspk.review.desk import Desk
from gpuspk.settings import Settings

Text = Annotated[str, Body()]


def create_app(bank: Path, out: Path, settings: Settings, token: str | None = None) -> FastAPI:
    """The pages of the results in `out`, and their API. Without a `token` it answers at loopback names only."""
    desk = Desk(bank, out, settings)
    if not desk.keys:
        raise UserError(f"{out} holds no results. Give the folder that `gpuspk identify -o` wrote.")
    app = guarded_app(settings.live, token, desk.writer.flush)
    app.add_api_route("/", lambda: HTMLResponse(desk.index_page()))
    _add_routes(app, desk)
    return app


def add_reports(app: FastAPI, bank: Path, out: Path, settings: Settings) -> Callable[[], None]:
    """Serve the reports in `out`, without an index, from another app. Returns what to call when that stops."""
    _add_routes(app, desk := Desk(bank, out, settings))
    return desk.writer.flush


def _add_routes(app: FastAPI, desk: Desk) -> None:
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))

    @app.get("/meetings/{key:path}")
    def meeting(key: str) -> Response:
        return HTMLResponse(desk.meeting_page(key))

    @app.get("/api/audio/{key:path}")
    def audio(key: str) -> Response:
        return FileResponse(desk.audio(key))

    @app.get("/api/share/{key:path}")
    def share(key: str) -> Response:
        name = quote(key.rpartition("/")[2])
        headers = {"Content-Disposition": f"attachment; filename*=utf-8''{name}{ENDING}"}
        return HTMLResponse(desk.shared_page(key), headers=headers)

    @app.get("/api/state/{key:path}")
    def state(key: str) -> Response:
        return JSONResponse(desk.state(key))

    @app.post("/api/corrections/{key:path}")
    def correct(key: str, action: Action) -> Response:
        return JSONResponse(desk.correct(key, action))

    @app.delete("/api/corrections/{key:path}")
    def undo(key: str, id: str) -> Response:
        return JSONResponse(desk.undo(key, id))

    @app.post("/api/names")
    def name_voice(meeting: Text, voice: Text, name: Text) -> dict[str, Any]:
        return desk.name_voice(meeting, voice, name)
