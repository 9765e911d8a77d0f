"""What a meeting file may say, and what to tell someone who typed something else. No torch."""

import math
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.meeting.units import HEIGHT_METRES, IN_METRES, ROOM_METRES, SPACING_METRES
from gpuspk.io.names import suggestion
from gpuspk.io.yaml_file import read_yaml


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _coordinates(form: str, *counts: int) -> AfterValidator:
    def check(values: list[float]) -> list[float]:
        if len(values) not in counts:
            raise ValueError(f"it has {len(values)} numbers. Write {form} in metres, with decimal points")
        return values

    return AfterValidator(check)


Point = Annotated[list[float], _coordinates("[x, y, z]", 3)]
Place = Annotated[list[float], _coordinates("[x, y] or [x, y, z]", 2, 3)]
FileName = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]


class _Section(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(f"it should be lines of `key: value`, with keys from: {', '.join(cls.model_fields)}")
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"`{str(key)[:40]}` is not a key here. {suggestion(str(key), cls.model_fields)}")
        return {key: value for key, value in given.items() if value is not None}


class ArrayEntry(_Section):
    name: str | None = None
    audio: Annotated[list[FileName], BeforeValidator(_listed), Field(min_length=1, max_length=limits.CHANNELS)]
    channels: Annotated[list[int], BeforeValidator(_listed)] | None = None
    beamformer: Annotated[Literal["lcmv", "ds"], BeforeValidator(lambda text: str(text).lower())] | None = None
    microphones: Annotated[list[Point], Field(min_length=1, max_length=limits.CHANNELS)]
    offset: Annotated[float, Field(ge=-limits.SECONDS, le=limits.SECONDS)] = 0.0

    @model_validator(mode="after")
    def _plausible(self) -> "ArrayEntry":
        if self.channels and len(set(self.channels)) < len(self.channels):
            raise ValueError("`channels` names a channel twice. Give each microphone its own")
        if len(self.microphones) > 2:
            spacing = min(math.dist(*pair) for pair in combinations(self.microphones, 2))
            if spacing > SPACING_METRES:
                raise ValueError(f"its nearest microphones are {spacing:.3g} m apart. {IN_METRES}")
        return self


class LaserEntry(_Section):
    scans: FileName
    topic: str | None = None
    position: Place
    heading_degrees: float = 0.0
    empty_room: FileName | None = None


class ChannelEntry(_Section):
    audio: FileName
    name: str | None = None
    offset: Annotated[float, Field(ge=-limits.SECONDS, le=limits.SECONDS)] = 0.0

    @model_validator(mode="before")
    @classmethod
    def _bare_file(cls, given: Any) -> Any:
        return {"audio": given} if isinstance(given, str) else given


class MeetingFile(_Section):
    name: Annotated[str, Field(max_length=200)] | None = None
    arrays: list[ArrayEntry] = []
    channels: Annotated[list[ChannelEntry], Field(max_length=limits.CHANNELS)] = []
    attendees: Annotated[list[str], BeforeValidator(_listed), Field(max_length=limits.PEOPLE)] | None = None
    tracks: FileName | None = None
    seats: Annotated[list[Place], Field(min_length=1, max_length=limits.POSITIONS)] | None = None
    lasers: list[LaserEntry] = []
    area: Annotated[list[Place], Field(min_length=3)] | None = None
    epoch: float | None = None

    @model_validator(mode="after")
    def _plausible(self) -> "MeetingFile":
        placed = [key for key in ("arrays", "tracks", "seats", "lasers", "area") if getattr(self, key)]
        if self.channels and placed:
            raise ValueError(f"it gives both `channels` and `{placed[0]}`. A file per person needs no positions")
        if not (self.arrays or self.lasers or self.channels):
            raise ValueError(
                "it has no `arrays`. List each with its `audio` and `microphones`, or a file per person as `channels`"
            )
        if len(given := [key for key in ("tracks", "seats", "lasers") if getattr(self, key)]) > 1:
            raise ValueError(f"it gives both `{given[0]}` and `{given[1]}`. Keep one source of positions")
        names = [array.name for array in self.arrays if array.name]
        if len(set(names)) < len(names):
            raise ValueError("two arrays have the same `name`. Rename one")
        microphones = [point for array in self.arrays for point in array.microphones]
        if len(microphones) > limits.CHANNELS:
            raise ValueError(f"it has {len(microphones)} microphones, and the limit is {limits.CHANNELS}. Keep fewer")
        points: list[list[float]] = []
        places = {"microphones": microphones, "seats": self.seats, "lasers": [laser.position for laser in self.lasers]}
        for key, own in places.items():
            points += own or []
            spans = [max(axis) - min(axis) for axis in zip(*points, strict=False)]
            if max(spans, default=0) > ROOM_METRES:
                raise ValueError(f"with `{key}`, the room is {max(spans):.4g} m across. {IN_METRES}")
            if high := [point[2] for point in points if point[2:] and abs(point[2]) > HEIGHT_METRES]:
                raise ValueError(f"`{key}` has a height of {high[0]:.4g} m. {IN_METRES}")
        return self


def read_meeting_file(path: Path) -> MeetingFile:
    """Read and check a meeting file, without opening the files that it names."""
    try:
        return MeetingFile.model_validate(read_yaml(path))
    except ValidationError as failure:
        error = failure.errors()[0]
        where = "".join(f", entry {part + 1}" if isinstance(part, int) else f", `{part}`" for part in error["loc"])
        if error["type"] == "missing":
            problem = "it is missing. Add it"
        elif error["type"] == "value_error":
            problem = error["msg"].removeprefix("Value error, ")
        else:
            problem = f"it is {str(error['input'])[:40]!r}. {error['msg']}"
        raise UserError(f"{path}{where}: {problem}{'' if problem[-1] in '.?' else '.'}") from None
