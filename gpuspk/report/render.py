"""Fill a template into one file that needs no network."""

from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from gpuspk.io.bank import Bank
from gpuspk.io.paths import printable

STATIC = Path(__file__).with_name("static")  # the live page serves these too


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(seconds: float) -> str:
    """`42 s`, `4 min 2 s` or `3 h 10 min`."""
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60:,} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


@cache
def _static(*names: str) -> Markup:
    return Markup("".join((STATIC / name).read_text(encoding="utf-8") for name in names))


@cache
def _templates() -> Environment:
    loader = FileSystemLoader(STATIC.with_name("templates"))
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, auto_reload=False)
    templates.filters |= {"counted": counted, "span": span}
    templates.globals |= {"static": _static, "links": (), "voices": (), "index": None, "served": False}
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return templates


def render(template: str, **values: Any) -> str:
    return printable(_templates().get_template(template).render(values))


def speakers(talk: Mapping[str, float], bank: Bank) -> list[dict[str, Any]]:
    """Each speaker's name, talk time and embedded photo."""
    photos = {
        speaker.name: f"data:image/jpeg;base64,{b64encode(speaker.photo.read_bytes()).decode()}"
        for speaker in bank.speakers
        if speaker.name in talk and speaker.photo and speaker.photo.is_file()
    }
    return [{"name": name, "seconds": round(seconds, 2), "photo": photos.get(name)} for name, seconds in talk.items()]
