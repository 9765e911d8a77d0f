"""A report to send on: one file with its sound inside, and no path, command or link."""

from base64 import b64encode
from fractions import Fraction
from io import BytesIO
from pathlib import Path

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.sources import Recording, Source
from gpuspk.io.timeline import Timeline
from gpuspk.io.transcripts.naming import Transcript
from gpuspk.report.listening import BLOCK_SECONDS, playable
from gpuspk.report.page import render_report, room, source_of, who_said_what

BITS_A_SECOND = 16_000
ENDING = ".shared.html"
MARK = b'<meta name="generator" content="gpuspk share">'


def check_shared_path(path: Path) -> None:
    """Refuse to write over anything but a page that was shared before."""
    if path.exists():
        with path.open("rb") as file:
            if MARK not in file.read(1000):
                raise UserError(f"{path} is not a shared report, and would be overwritten. Choose another with -o.")


def shared_report(timeline: Timeline, bank: Bank, report: Path, transcript: Transcript | None = None) -> str:
    """The page, for the meeting whose own report is `report`."""
    source = source_of(timeline.source)
    if not source or not (audio := playable(source, report)).is_file():
        raise UserError(
            f"The recording of {timeline.name} is no longer where it was identified. "
            "Put it back, or run `gpuspk identify` on its new place."
        )
    data = who_said_what(timeline, bank, transcript) | {"room": room(timeline), "recording": {"name": timeline.name}}
    sound = b64encode(compact_audio(Recording(audio))).decode()
    return render_report(timeline, data, "shared.html", sound=sound)


def compact_audio(source: Source) -> bytes:
    """One channel as Opus in WebM, whose index lets a browser seek exactly."""
    import av

    with av.open(content := BytesIO(), "w", "webm") as file:
        stream = file.add_stream("libopus", RATE, {"compression_level": "1"}, layout="mono", bit_rate=BITS_A_SECOND)
        file.start_encoding()
        for number, block in enumerate(source.mono_blocks(BLOCK_SECONDS)):
            frame = av.AudioFrame.from_ndarray(block.clamp(-1, 1).numpy()[None], "flt", "mono")
            frame.rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), number * BLOCK_SECONDS * RATE
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return content.getvalue()
