"""Score trials by speaker embeddings, which are kept so that no file is embedded twice."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from gpuspk.device import resolve_device
from gpuspk.io.paths import atomic
from gpuspk.io.source_stamp import source_stamp
from gpuspk.io.stamps import code_stamp
from gpuspk.models.speaker.embedder import Embedder
from gpuspk.models.speaker.scoring import Voices
from gpuspk.pipelines.embed import utterance_voices
from gpuspk.pipelines.utterances import Progress, Utterance
from gpuspk.settings import Settings

TOGETHER = 2048  # utterances in one file; a run that is stopped loses no more


def kept_voices(
    utterances: Sequence[Utterance], embedder: Embedder, folder: Path | None, settings: Settings, progress: Progress
) -> Voices:
    """The voice of each utterance, on the CPU: read from `folder`, or else made and written there."""
    if folder is None:
        return Voices(*(part.cpu() for part in utterance_voices(utterances, embedder, settings, progress)))
    prefix, stamps = _digest(embedder.key, code_stamp()), [*map(_stamp, utterances)]
    wanted = dict(zip(stamps, utterances, strict=True))
    parts: list[tuple[Sequence[str], Voices]] = []
    for path in sorted(folder.glob(f"{prefix}-*.safetensors")):
        with suppress(SafetensorError), safe_open(path, "pt") as file:
            if not wanted.keys().isdisjoint(held := json.loads(file.metadata()["stamps"])):
                parts.append((held, Voices(*map(file.get_tensor, Voices._fields))))
    known = {stamp for held, _ in parts for stamp in held}
    missing = [stamp for stamp in wanted if stamp not in known]
    missing.sort(key=lambda stamp: wanted[stamp].source.path)
    progress(len(utterances) - len(missing))
    for some in batched(missing, TOGETHER):
        voices = utterance_voices([wanted[stamp] for stamp in some], embedder, settings, progress)
        parts.append((some, voices := Voices(*(part.cpu() for part in voices))))
        with atomic(folder / f"{prefix}-{_digest(some)}.safetensors") as temporary:
            save_file(voices._asdict(), temporary, {"stamps": json.dumps(some)})
    rows = {stamp: row for row, stamp in enumerate(stamp for held, _ in parts for stamp in held)}
    return Voices.joined([voices for _, voices in parts]).at([rows[stamp] for stamp in stamps])


def embedding_scores(
    voices: Voices, owners: Tensor, enrolments: Tensor, tests: Tensor, embedder: Embedder, settings: Settings
) -> Tensor:
    """The calibrated log-likelihood ratio of each trial. `owners` gives the name that each of `voices` belongs to."""
    device, count = resolve_device(settings.device), int(owners[-1]) + 1
    if count < len(owners):
        voices = Voices(*(part.new_zeros(count, *part.shape[1:]).index_add_(0, owners, part) for part in voices))
    voices = Voices(*(part.to(device) for part in voices))
    return embedder.scoring.match_odds(voices, voices, (tests.to(device), enrolments.to(device)))


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def _stamp(utterance: Utterance) -> str:
    _, source, start, end = utterance
    return _digest(source_stamp(source), getattr(source, "keep", None), start, end)
