"""What a subtitle's text holds besides words: tags, word times, and the name of its speaker."""

import html
import re
from collections.abc import Collection, Sequence

from gpuspk import limits
from gpuspk.io.transcripts.timings import CLOCK

WORD_TIME = re.compile(rf"<({CLOCK})>")
VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
VOICE_TAGS = re.compile(r"</?v(?:[.\s][^<>]*)?>")
STYLE = re.compile(r"<(/?)([biuc]|lang|ruby|rt|font)(?:[.\s][^<>]*)?>", re.IGNORECASE)
TAG = re.compile(rf"<(?:/?(?i:[biucv]|lang|ruby|rt|font)(?:[.\s][^<>]*)?|{CLOCK})>|\{{\\[^{{}}]*\}}")
LEAD = r"(?:[ \t-]|<[^<>]*>|\{\\[^{}]*\})*"  # what may come before a label
PREFIX = re.compile(rf"({LEAD})([^:\n<>]{{1,{limits.NAME_LENGTH}}}):[ \t]+(?=\S)")
ANONYMOUS = r"(?:speaker|spk|unknown)(?:[ _-]?(?:\d+|\?)|[ _-][a-z])?"
MACHINE_LABEL = re.compile(
    rf"^({LEAD})(?:[\[(]{ANONYMOUS}[\])]:?|{ANONYMOUS}:|\[[^\[\]\n<>]{{1,{limits.NAME_LENGTH}}}\]:)[ \t]*(?=\S)",
    re.IGNORECASE | re.MULTILINE,
)
TAG_LIKE = re.compile(r"<[^\s<>][^<>]*>|\{\\[^{}]*\}")
LOOK_ALIKES = str.maketrans("<>{}", "‹›｛｝")


def plain(payload: str) -> str:
    """What a player shows of a payload."""
    return html.unescape(TAG.sub("", payload))


def with_voice(payload: str, name: str | None) -> str:
    """WebVTT's way to say who speaks."""
    return f"<v {html.escape(name, quote=False)}>{payload}</v>" if name else payload


def with_prefix(payload: str, name: str | None) -> str:
    """SRT's custom. It has no escapes, so brackets that would make a name into markup become look-alikes."""
    return f"{name.translate(LOOK_ALIKES)}: {payload}" if name else payload


def without_markup(text: str) -> str:
    """Plain text as an SRT payload: what a player would take for a tag, such as `<laugh>`, gets look-alikes."""
    return TAG_LIKE.sub(lambda tag: tag[0].translate(LOOK_ALIKES), text)


def prefixes(payloads: Sequence[str]) -> list[str | None]:
    """The `Name` of each `Name: text`, if most cues begin so. A colon here and there is punctuation."""
    found = [match[2].strip("[] ") if (match := PREFIX.match(payload)) else None for payload in payloads]
    return found if sum(map(bool, found)) > len(found) / 2 else [None] * len(found)


def without_labels(payloads: Sequence[str], names: Collection[str]) -> list[str]:
    """Without voice tags and labels: a diarizer's, one of `names`, or prefixes that recur throughout, as Zoom's do."""
    given = [] if any(map(VOICE.search, payloads)) else [*filter(None, prefixes(payloads))]
    recurring = {*given} if 3 * len({*given}) <= 2 * len(given) else set()
    ours = tuple(with_prefix("", name) for name in names)

    def without(payload: str) -> str:
        payload = VOICE_TAGS.sub("", payload)
        if payload.startswith(ours):
            return payload.removeprefix(next(own for own in ours if payload.startswith(own)))
        if (match := PREFIX.match(payload)) and match[2].strip("[] ") in recurring:
            payload = match[1] + payload[match.end() :]
        return MACHINE_LABEL.sub(r"\1", payload)

    return [*map(without, payloads)]


def balanced(parts: Sequence[str]) -> list[str]:
    """The parts of one payload as payloads of their own: a style that spans a cut is closed and opened again."""
    opened: list[re.Match[str]] = []
    done = []
    for part in parts:
        before = "".join(tag[0] for tag in opened)
        part = part[time.end() :] if (time := WORD_TIME.match(part)) else part  # the cue's start says as much
        for tag in STYLE.finditer(part):
            opened = opened[:-1] if tag[1] else [*opened, tag]
        done.append(before + part.strip() + "".join(f"</{tag[2]}>" for tag in reversed(opened)))
    return done
