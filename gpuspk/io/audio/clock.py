"""Place a stream's frames where a player does: by their time stamps, and not by counting samples."""

from typing import Any

from gpuspk import limits

Shifts = list[tuple[float, float]]  # (seconds of samples so far, seconds that a player's clock gains there)
GAP_SECONDS = 0.06  # time stamps may stray so far from the count of samples
RESTART_SECONDS = 1.0  # a longer step back is where two recordings were joined
SPLICE_SECONDS = 10.0  # so is a longer step ahead in a broadcast format, as FFmpeg takes it
STAMPED = ("asf", "flv", "matroska", "mov", "mpeg", "ogg")  # the other formats' time stamps are FFmpeg's own count
DROP_EVERY = 50  # of so many frames, at most one is dropped


class StreamClock:
    """Follows one stream of an open container, frame by frame."""

    def __init__(self, container: Any) -> None:
        self.now = 0.0  # on the player's clock, after the frames so far
        self.shifts: Shifts = []
        self._origin = (container.start_time or 0) / 1e6
        self._longest = SPLICE_SECONDS if container.format.name in ("mpeg", "mpegts") else limits.SECONDS / 10
        self._stamped = container.format.name.startswith(STAMPED)
        self._counted = self._lead = 0.0
        self._kept = 0  # frames since the last that was dropped

    def place(self, frame: Any) -> float:
        """Seconds of silence before `frame`. Negative if it is to be dropped, as a fast sample clock needs."""
        seconds, time = frame.samples / frame.sample_rate, frame.time
        lead = self._lead if time is None else time - self._origin - self.now
        longest = self._longest if self._counted else limits.SECONDS / 10
        if not -RESTART_SECONDS < lead - self._lead < longest:
            self._origin, lead = self._origin + lead, 0.0
        gap = 0.0
        if lead > GAP_SECONDS:
            gap = lead
        elif self._stamped and lead < -max(GAP_SECONDS, seconds) and self._kept >= DROP_EVERY:
            gap, self._kept = -seconds, 0
        if gap:
            self.shifts.append((round(self._counted, 4), round(gap, 4)))
        self.now += gap + seconds
        self._counted += seconds
        self._lead, self._kept = lead - gap, self._kept + 1
        return gap
