"""What the channels of a recording are."""

import re
from dataclasses import dataclass

from gpuspk.errors import UserError

MODES = AUTO, MIX, SEPARATE = "auto", "mix", "separate"


@dataclass(frozen=True)
class ChannelSettings:
    """What the channels of a recording are. `identify` has an option for each: see [channels](channels.md)."""

    mode: str = AUTO  # mix, separate for a channel per person, or auto to find out from the sound
    keep: tuple[int, ...] | None = None  # only these channels, counted from 0
    names: tuple[str, ...] | None = None  # who talks on each of them; an empty name is left to the bank
    array: str | None = None  # the microphone array that made them: a device, or circle:N:RADIUS

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise UserError(f"`{self.mode}` is no choice of channels. Use {', '.join(MODES)}, or a list such as 0,2.")
        if self.keep is not None and not (self.keep and len(set(self.keep)) == len(self.keep) and min(self.keep) >= 0):
            raise UserError(f"The channels {[*self.keep]} cannot be kept. Name each once, and count them from 0.")
        if self.names and (self.mode == MIX or self.array):
            raise UserError("Channel names are for a channel per person, not for a mix or an array. Leave one out.")
        if self.array and self.mode != AUTO:
            raise UserError(f"An array's channels are steered, so `{self.mode}` does not apply. Leave one out.")


def parse_channels(text: str) -> dict[str, str | tuple[int, ...]]:
    """The fields of `ChannelSettings` that `--channels` sets."""
    if re.fullmatch(r"\s*\d{1,9}([\s,]+\d{1,9})*[\s,]*", text):
        return {"mode": AUTO, "keep": tuple(map(int, re.findall(r"\d+", text)))}
    return {"mode": text.strip().lower()}
