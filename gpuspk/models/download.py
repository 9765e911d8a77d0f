"""Download one file of known size and hash, anonymously, and safely beside another run that does the same."""

import logging
import shutil
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import count
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

from gpuspk.errors import UserError

log = logging.getLogger(__name__)

CONNECT_SECONDS = 3.0  # for each address of a host
ANSWER_SECONDS = 8.0  # until the headers are in: a firewall that drops packets costs one time-out for each address
PATIENT_SECONDS = 30.0  # in place of both where there is no fallback, and for a stall within a file
CHUNK = 2**16

# `progress(title, total)` yields `advance(bytes)`. The command line puts its bar here.
progress: Callable[..., AbstractContextManager[Callable[..., Any]]] = lambda *_: nullcontext(lambda *_: None)  # noqa: E731


def download(
    url: str, path: Path, size: int, sha256: str, *, is_there: Callable[[], bool], patient: bool, keep: bool
) -> None:
    """Put the file at `path` whole or not at all, unless `is_there()` once it is this run's turn.

    With `keep`, whatever has that name is renamed and not deleted.

    Raises:
        UserError: with the cause alone, for the caller to add the remedy.
    """
    try:
        import pooch
        import requests
        from filelock import FileLock
    except ImportError as error:
        raise UserError(f"the package {error.name} is not installed") from error

    staging, host = path.with_name(f".partial-{path.name}"), _host(url)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(".lock"), mode=0o666):
            if is_there():
                return
            try:
                log.info("Downloading %s (%.0f MB) from %s into %s", path.name, size / 1e6, host, path.parent)
                stream = partial(_stream, path.name, size, patient)
                new = Path(pooch.retrieve(url, f"sha256:{sha256}", path.name, staging, downloader=stream))
                if keep and path.exists():
                    names = (path.with_name(f"{path.name}.old-{number}") for number in count(1))
                    aside = path.rename(next(name for name in names if not name.exists()))
                    log.warning("%s was not the expected file, and is kept as %s.", path, aside.name)
                new.replace(path)
            finally:
                shutil.rmtree(staging, ignore_errors=True)  # with what a killed run left
    except requests.HTTPError as error:
        raise UserError(f"{host} answered with status {getattr(error.response, 'status_code', '')}") from error
    except requests.exceptions.SSLError as error:
        raise UserError(f"no secure connection to {host} (REQUESTS_CA_BUNDLE names your own certificates)") from error
    except (requests.RequestException, TimeoutError) as error:
        raise UserError(f"{host} cannot be reached, or the connection broke") from error
    except ValueError as error:
        raise UserError(f"{host} sent another file than the one expected") from error
    except OSError as error:
        raise UserError(f"{path.parent} cannot be written to ({error.strerror or error})") from error


def _host(url: str) -> str:
    """Without a password that a mirror's address may hold."""
    try:
        return urlsplit(url).netloc.rpartition("@")[2]
    except ValueError as error:
        raise UserError("the mirror's address is not a URL") from error


def _stream(name: str, size: int, patient: bool, url: str, target: str, _: object) -> None:
    """A downloader for pooch, whose own would send the logins in ~/.netrc."""
    import requests

    with requests.Session() as session:
        options = session.merge_environment_settings(url, {}, True, None, None)  # proxies and certificates
        session.trust_env = False
        connect, answer = (PATIENT_SECONDS, None) if patient else (CONNECT_SECONDS, ANSWER_SECONDS)
        response = _within(answer, partial(session.get, url, timeout=(connect, PATIENT_SECONDS), **options))
        Path(target).unlink()  # made for its owner alone, but a folder of models may be shared
        with response, Path(target).open("xb") as file, progress(f"Downloading {name}", size) as advance:
            response.raise_for_status()
            for chunk in response.iter_content(CHUNK):
                advance(file.write(chunk))
                if file.tell() > size:
                    break  # the hash refuses it


def _within[T](seconds: float | None, call: Callable[[], T]) -> T:
    """`call()`, or TimeoutError. Unlike an executor's thread, one that is left behind does not hold up the exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future.result(seconds)
