"""Where a stream's speech is cut, so that each second of it is embedded once, and in time for its decisions."""

LENGTH = 10  # ticks
FIRST = 8  # ticks of the first after a pause, which is when the talker is most in doubt
SHORTEST = 4  # ticks that are worth a segment before a pause
PAUSE = 2  # ticks of silence that end a segment
HYSTERESIS = 0.5  # log-odds below the threshold at which speech goes on


class Cutter:
    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._ticks = self._end = 0  # those heard; the end of the last speech
        self._start: int | None = None  # of the speech since the last pause
        self._cut = 0  # the end of the last segment

    def push(self, odds: float) -> tuple[bool, range | None]:
        """From the log-odds of speech in the next tick: whether it is speech, and the segment that it completes."""
        speech = odds > self._threshold - HYSTERESIS * (self._start is not None and self._end == self._ticks)
        self._ticks += 1
        if speech:
            if self._start is None:
                self._start = self._cut = self._ticks - 1
            self._end = self._ticks
        if (start := self._start) is None:
            return False, None
        if self._ticks - self._end >= PAUSE:
            self._start = None
        if self._end - self._cut < (SHORTEST if self._start is None else FIRST if self._cut == start else LENGTH):
            return speech, None
        self._cut = self._end
        return speech, range(max(start, self._end - LENGTH), self._end)
