"""The stages that the settings ask for. Each is imported when it is first used, and loaded once in a process."""

from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any

import torch

from gpuspk.device import resolve_device
from gpuspk.errors import UserError
from gpuspk.io.names import suggestion
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.diarization.diarizer import Diarizer
from gpuspk.models.gmm.file import load_mixture
from gpuspk.models.pretrained import BUILTIN, CAMPPLUS, model_names
from gpuspk.models.speaker.builtin import BuiltinEmbedder
from gpuspk.models.speaker.embedder import Embedder
from gpuspk.models.speaker.scoring import Scoring
from gpuspk.settings import Settings
from gpuspk.settings.voice import VoiceSettings

# By their names in settings and results. Each is the home of a class that is made from a device, or a stage itself.
SEGMENTERS: dict[str, Any] = {
    "builtin": "gpuspk.models.segmentation.builtin:BuiltinSegmenter",
    "segmentation-3.0": "gpuspk.models.segmentation.powerset:PowersetSegmenter",
}
EMBEDDERS: dict[str, Any] = {
    "builtin": "gpuspk.models.speaker.builtin:BuiltinEmbedder",
    "campplus": "gpuspk.models.speaker.pretrained:CamPlusPlusEmbedder",
}


def load_embedder(settings: Settings) -> Embedder:
    device = resolve_device(settings.device)
    if settings.voice.background:
        return BuiltinEmbedder(device, settings.voice.background)
    return _load(_home("embedder", model_names(settings).get("embedder", BUILTIN), EMBEDDERS), device)


def load_diarizer(settings: Settings) -> Diarizer:
    home = _home("segmenter", model_names(settings).get("segmenter", BUILTIN), SEGMENTERS)
    embedder = load_embedder(settings)
    return Diarizer(_load(home, resolve_device(settings.device)), embedder, clustering(embedder, settings.voice))


def load_scoring(embedder: str, device: torch.device) -> Scoring:
    """The back end of one of `EMBEDDERS`. A shipped one needs no network to be loaded, nor downloaded."""
    if embedder in (BUILTIN, CAMPPLUS.name):
        return Scoring.load(embedder, device)
    return _load(EMBEDDERS[embedder], device).scoring


def clustering(embedder: Embedder, voice: VoiceSettings) -> Clustering:
    fewest, most = voice.count or voice.min_count or 1, voice.count or voice.max_count
    return Clustering(embedder.scoring.calibration, voice.split, fewest, most)


def check_stages(voice: VoiceSettings) -> None:
    """Refuse a mistaken choice of stages before any work is done."""
    _home("segmenter", voice.segmenter or BUILTIN, SEGMENTERS)
    _home("embedder", voice.embedder or BUILTIN, EMBEDDERS)
    if voice.background:
        load_mixture(voice.background)


def _home(stage: str, name: str, kinds: Mapping[str, Any]) -> Any:
    if name not in kinds:
        raise UserError(f"voice.{stage}={name} is no {stage} of gpuspk. {suggestion(name, kinds)}")
    return kinds[name]


@cache
def _load(home: Any, device: torch.device) -> Any:
    return resolve_name(home)(device) if isinstance(home, str) else home
