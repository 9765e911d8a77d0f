"""The stages that the settings ask for. Each is loaded once in a process."""

from collections.abc import Callable
from functools import cache

import torch

from gpuspk.device import resolve_device
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.diarization.diarizer import Diarizer
from gpuspk.models.pretrained import model_names
from gpuspk.models.segmentation.builtin import BuiltinSegmenter
from gpuspk.models.segmentation.powerset import PowersetSegmenter
from gpuspk.models.segmentation.segmenter import Segmenter
from gpuspk.models.speaker.builtin import BuiltinEmbedder
from gpuspk.models.speaker.embedder import Embedder
from gpuspk.models.speaker.pretrained import CamPlusPlusEmbedder
from gpuspk.settings import Settings
from gpuspk.settings.voice import VoiceSettings

SEGMENTERS: dict[str, Callable[[torch.device], Segmenter]] = {
    kind.name: cache(kind) for kind in (BuiltinSegmenter, PowersetSegmenter)
}
EMBEDDERS: dict[str, Callable[[torch.device], Embedder]] = {
    kind.name: cache(kind) for kind in (BuiltinEmbedder, CamPlusPlusEmbedder)
}


def load_embedder(settings: Settings) -> Embedder:
    device = resolve_device(settings.device)
    if settings.voice.background:
        return BuiltinEmbedder(device, settings.voice.background)
    return EMBEDDERS[model_names(settings).get("embedder", BuiltinEmbedder.name)](device)


def load_diarizer(settings: Settings) -> Diarizer:
    segmenter = SEGMENTERS[model_names(settings).get("segmenter", BuiltinSegmenter.name)]
    embedder = load_embedder(settings)
    return Diarizer(segmenter(resolve_device(settings.device)), embedder, clustering(embedder, settings.voice))


def clustering(embedder: Embedder, voice: VoiceSettings) -> Clustering:
    fewest, most = voice.count or voice.min_count or 1, voice.count or voice.max_count
    return Clustering(embedder.scoring.calibration, voice.split, fewest, most)
