"""Speaker verification: a score for each trial of a list, and how well these tell one speaker from two."""

import json
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gpuspk.errors import UserError
from gpuspk.io.arguments import Paths, Sounds, path_list
from gpuspk.io.corpora.trials import Trials, given_trials, read_trials, write_scores
from gpuspk.io.paths import write_text
from gpuspk.ops.detection import Det
from gpuspk.pipelines.embed import chosen_embedder
from gpuspk.pipelines.verify.audio import find_audio
from gpuspk.pipelines.verify.embeddings import embedding_scores, kept_voices
from gpuspk.pipelines.verify.gmm_ubm import likelihood_ratios, read_ubm, speech_frames
from gpuspk.settings import DEFAULTS, Settings

log = logging.getLogger(__name__)

SCORES, FIGURES, DET = "scores.txt", "figures.json", "det.png"


@dataclass(frozen=True, eq=False)
class Verification:
    """A list of trials, scored."""

    trials: Trials
    scores: np.ndarray  # (trials), higher for one speaker
    scorer: str  # the embedder's name, or gmm-ubm
    p_target: float

    @cached_property
    def det(self) -> Det | None:
        """None unless there are trials of both kinds."""
        labels = self.trials.labels
        if labels is None or labels.all() or not labels.any():
            return None
        return Det.of(torch.from_numpy(self.scores), torch.from_numpy(labels))

    @cached_property
    def figures(self) -> dict[str, Any]:
        """What `--json` prints. `eer` is in percent."""
        labels, det = self.trials.labels, self.det
        eer, threshold = det.eer() if det else (None, None)
        return {
            "scorer": self.scorer,
            "trials": len(self.scores),
            "targets": None if labels is None else int(labels.sum()),
            "eer": eer and 100 * eer,
            "eer_threshold": threshold,
            "min_dcf": det and float(det.costs(self.p_target).min()),
            "p_target": self.p_target,
            "cllr": det and det.cllr(),
            "min_cllr": det and det.min_cllr(),
        }


def verify(
    trials: str | PathLike | Iterable[Sequence[Any]],
    out: str | PathLike | None = None,
    settings: Settings = DEFAULTS,
    audio: Paths | Mapping[Any, Sounds] | None = None,
    ubm: str | PathLike | None = None,
    progress: Callable[..., None] = lambda *_, **__: None,
) -> Verification:
    """Score each trial, by the embedder that the settings choose or by a GMM-UBM.

    Args:
        trials: a list as VoxCeleb or Kaldi write them, or its rows, such as `(1, "a.wav", "b.wav")`.
        out: a folder for the scores, the figures and the embeddings, which later calls take from there.
        audio: folders that names count from, or Kaldi's `wav.scp`; unsaid, the list's folder and the working one.
            Or, for each name, a path, `(samples, rate)` or a list of these.
        ubm: a mixture that `gpuspk train` made from audio.
        progress: is told of the utterances done, as `progress(count, total=...)`.
    """
    path = Path(trials) if isinstance(trials, str | PathLike) else None
    if path and out and path.resolve() in {Path(out, name).resolve() for name in (SCORES, FIGURES, DET)}:
        raise UserError(f"The results would replace {path}. Choose another output folder.")
    listed = read_trials(path) if path else given_trials(trials)  # type: ignore[arg-type]
    places = (
        {str(name): own for name, own in audio.items()}
        if isinstance(audio, Mapping)
        else path_list(audio or [(path or Path()).parent, Path()])
    )
    utterances, owners = find_audio(listed.names, places, settings.channels)
    pairs = torch.from_numpy(listed.enrolments), torch.from_numpy(listed.tests)
    tell = partial(progress, total=len(utterances))
    if out:
        Path(out).mkdir(parents=True, exist_ok=True)  # so that a bad folder is refused before the work
    if ubm:
        mixture, features = read_ubm(Path(ubm), settings)
        sets = speech_frames(utterances, owners, features, settings, tell)
        scorer, scores = "gmm-ubm", likelihood_ratios(mixture, sets, *pairs, settings.verify.relevance)
    else:
        embedder, kept = chosen_embedder(settings), Path(out, "embeddings") if out else None
        voices = kept_voices(utterances, embedder, kept, settings, tell)
        scorer, scores = embedder.name, embedding_scores(voices, torch.tensor(owners), *pairs, embedder, settings)
    # Rounded as they are written, so that the file gives the same figures.
    result = Verification(listed, scores.cpu().double().numpy().round(6), scorer, settings.verify.p_target)
    if not result.det:
        log.warning("EER, minDCF and Cllr need labelled trials of both kinds, so there are only scores.")
    if out:
        Path(out, DET).unlink(missing_ok=True)
        write_scores(Path(out, SCORES), listed, result.scores)
        write_text(Path(out, FIGURES), json.dumps(result.figures, indent=2) + "\n")
    return result
