"""Settings of the live page."""

from dataclasses import dataclass

from gpuspk.errors import UserError


@dataclass(frozen=True)
class LiveSettings:
    """Goals and limits of the live server."""

    enrol_seconds: float = 45.0  # of speech, at which the page's enrolment bar is full
    noise_seconds: float = 15.0  # of the room's noise that the page records
    recordings: str = "gpuspk-recordings"  # the folder for timelines, and for audio if someone asks to store it
    unknown_seconds: float = 60.0  # of each unknown voice's latest speech, held in memory so that it can be named
    unknown_voices: int = 8  # per meeting whose speech is held; the one heard longest ago makes way
    streams: int = 32  # sockets open at once
    meetings: int = 64  # held in memory with their voices; older ones are read from the folder again
    messages_per_second: float = 500.0  # per socket, and for all other requests together; faster ones are made to wait
    upload_megabytes: float = 20.0  # per request, such as a photo

    def __post_init__(self) -> None:
        for key, value in vars(self).items():
            if key != "recordings" and not 0 < value < float("inf"):
                raise UserError(f"live.{key}={value} is out of range. Use a number above 0.")
        if self.meetings < self.streams:
            raise UserError(f"live.meetings={self.meetings} is below live.streams={self.streams}. Raise it.")
