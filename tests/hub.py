"""A stand-in on loopback for both model hubs, and small files in place of the models."""

import hashlib
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from gpuspk.models import pretrained

CONTENT = {model.file: model.name.encode() * 20_000 for model in pretrained.STAGES.values()}


def small_models(monkeypatch):
    """Expect CONTENT, in a process that has tried no download and given no warning."""
    for stage, model in pretrained.STAGES.items():
        content = CONTENT[model.file]
        small = replace(model, size=len(content), sha256=hashlib.sha256(content).hexdigest())
        monkeypatch.setitem(pretrained.STAGES, stage, small)
    monkeypatch.setattr(pretrained, "_failed", {})
    pretrained._warn_once.cache_clear()


def fill(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in CONTENT.items():
        (folder / name).write_bytes(content)
    return folder


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """Like the hubs, it sends each request on to where the file is stored."""
        hub = self.server
        hub.headers.append(dict(self.headers))
        if name := next((m.file for m in pretrained.STAGES.values() if self.path == f"/{m.route}"), None):
            hub.asked.append(name)
            hub.on_request()
            return self._answer(hub.status, b"", {"Location": f"/storage/{name}"})
        content = hub.files.get(self.path.removeprefix("/storage/"))
        self._answer(404 if content is None else 200, content or b"", {})

    def _answer(self, status, content, headers):
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content[: self.server.cut])

    def log_message(self, *_):
        pass


@contextmanager
def serving(monkeypatch):
    """Yield the server, with the hubs' variables pointed at it. `asked` lists the files that were asked for."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as hub:
        hub.files, hub.asked, hub.headers = dict(CONTENT), [], []
        hub.status, hub.cut, hub.on_request = 302, None, lambda: None
        for name in ("HF_ENDPOINT", "MODELSCOPE_ENDPOINT"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
