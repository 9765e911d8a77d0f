"""The corrections that a page can ask for, and how it lists those that were made."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, FiniteFloat

from gpuspk.batch.result import Result
from gpuspk.io.corrections.edits import Correction
from gpuspk.report.render import span


class Rename(BaseModel):
    action: Literal["rename"]
    start: FiniteFloat
    end: FiniteFloat
    name: str
    speaker: str | None = None


class RenameVoice(BaseModel):
    action: Literal["rename_voice"]
    voice: str
    name: str


class NotSpeech(BaseModel):
    action: Literal["not_speech"]
    start: FiniteFloat
    end: FiniteFloat
    speaker: str | None = None


class MoveBoundary(BaseModel):
    action: Literal["move_boundary"]
    speaker: str
    time: FiniteFloat
    to: FiniteFloat


Action = Annotated[Rename | RenameVoice | NotSpeech | MoveBoundary, Field(discriminator="action")]
LEADS = {"voice": "Whole voice: ", "boundary": "Boundary: ", "rttm": "RTTM file: "}


def perform(action: Action, result: Result) -> Correction:
    """Each action is the method of its name."""
    return getattr(result, action.action)(**action.model_dump(exclude={"action"}))


def describe(correction: Correction) -> dict[str, Any]:
    edits = [edit for edit in correction.edits if {*edit.was} != {*edit.now}] or correction.edits
    was = ", ".join(dict.fromkeys(name for edit in edits for name in edit.was)) or "silence"
    now = ", ".join(dict.fromkeys(name for edit in edits for name in edit.now)) or "not speech"
    seconds = sum(edit.end - edit.start for edit in edits)
    what = f"{was} is right" if was == now else f"{was} → {now}"
    text = f"{LEADS.get(correction.kind, '')}{what}, {f'{seconds:.1f} s' if seconds < 60 else span(seconds)}"
    return {"id": correction.id, "start": edits[0].start if edits else 0, "text": text}
