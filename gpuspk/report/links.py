"""How a page refers to files without holding an absolute path, which would go to whoever is sent the page."""

import json
import os
import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import TypedDict
from urllib.parse import quote

from gpuspk.io.paths import atomic, printable


class Link(TypedDict):
    """`player.js` makes addresses and paths of it."""

    name: str
    url: str  # from the page
    folder: str | None  # the script beside the page that knows the file's folder, where `url` may not lead there


def relative_url(path: Path, page: Path) -> str:
    return quote(os.fsencode(os.path.relpath(path, page.parent)))


def link(path: Path, page: Path) -> Link:
    """The way from `page` to `path`.

    A way over the root would spell the absolute path, and one out of a linked folder depends on how the page is opened.
    The file's folder then goes into a hidden script, which stays behind when the page is sent.
    """
    path, home = (Path(os.path.abspath(own)) for own in (path, page.parent))  # noqa: PTH100
    near, folder = path.parts[:2] == home.parts[:2], None
    if not near or (home != home.resolve() and path.parent != home):
        address = path.parent.as_uri().removesuffix("/") + "/"
        folder = f".gpuspk/{sha256(address.encode()).hexdigest()[:16]}.js"
        if not (script := home / folder).exists():
            script.parent.mkdir(0o700, parents=True, exist_ok=True)
            with atomic(script) as temporary:
                temporary.touch(0o600)
                temporary.write_text(f"folders.set({json.dumps(folder)}, {json.dumps(address)});\n")
    return Link(name=printable(path.name), url=relative_url(path if near else home / path.name, page), folder=folder)


def without_folders(message: str, folders: Iterable[Path] = ()) -> str:
    """A message whose absolute paths have lost their start. `folders` are known ones, which may have spaces."""
    for folder in folders:
        message = re.sub(rf"(?<![\w.]){re.escape(str(folder.absolute() / '_')[:-1])}", "", message)
    return re.sub(r"""(?<![^\s'"(`])(?:[A-Z]:)?[/\\](?:[^\s/\\]+[/\\])*(?=\S)""", "", message)
