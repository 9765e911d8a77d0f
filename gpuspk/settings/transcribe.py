"""Settings of `identify --transcribe`."""

from dataclasses import dataclass

from gpuspk.errors import UserError


@dataclass(frozen=True)
class TranscribeSettings:
    """Speech recognition by Whisper. It changes no turn and no name."""

    model: str | None = None  # on Hugging Face, or a folder; unsaid, large-v3-turbo on a GPU and small on a CPU
    language: str | None = None  # a code such as de, or its English name; unsaid, it is detected
    batch: int = 16  # windows of 30 s that are decoded at once

    def __post_init__(self) -> None:
        if not 1 <= self.batch <= 1024:
            raise UserError("transcribe.batch must lie between 1 and 1024.")
