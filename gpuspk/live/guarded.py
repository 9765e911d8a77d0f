"""What the live server and the review server have in common."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from gpuspk.batch.causes import explain
from gpuspk.errors import UserError
from gpuspk.io.paths import printable
from gpuspk.live.guard import Guard
from gpuspk.report.render import STATIC
from gpuspk.settings.live import LiveSettings


class NotFound(UserError):
    """No person, meeting or file goes by this id."""


def guarded_app(settings: LiveSettings, token: str | None, close: Callable[[], None]) -> FastAPI:
    """An app behind the guard, with the pages' components at `/shared`. It calls `close` when it stops."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        close()

    app = FastAPI(lifespan=lifespan, openapi_url=None)  # the generated docs load their scripts from a CDN
    app.add_middleware(Guard, settings=settings, token=token)
    app.add_exception_handler(UserError, _refuse)
    app.add_exception_handler(OSError, _refuse)
    app.mount("/shared", StaticFiles(directory=STATIC))
    return app


def _refuse(_: Request, error: Exception) -> Response:
    status = 404 if isinstance(error, NotFound | FileNotFoundError) else 500 if isinstance(error, OSError) else 400
    return JSONResponse({"detail": printable(explain(error))}, status)
