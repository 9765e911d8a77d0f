"""Every tensor stage on seeded inputs, for `check_gpu.py` and the tests. No recordings are needed.

A stage is built as `build(device, amount, width)`, and returns the call that does one block. `amount` is the block's
length. `width` multiplies the bins, mixtures, speakers or trials.
"""

import math
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gpuspk.constants import FRAME, RATE
from gpuspk.errors import UserError
from gpuspk.models.array.activity import Activity
from gpuspk.models.array.beams import Beams
from gpuspk.models.array.features import SpatialFeatureStream
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.diarization.diarizer import Diarizer
from gpuspk.models.diarization.discriminant import whitened_spectra
from gpuspk.models.diarization.segments import cut_segments
from gpuspk.models.pretrained import CAMPPLUS, FOLDER_VARIABLE, SEGMENTATION, Model, folder, state
from gpuspk.models.segmentation.builtin import BuiltinSegmenter
from gpuspk.models.segmentation.powerset import PowersetSegmenter
from gpuspk.models.segmentation.segmenter import Segmentation, Segmenter, frame_total
from gpuspk.models.segmentation.vad import SpeechDetector
from gpuspk.models.speaker.builtin import BuiltinEmbedder
from gpuspk.models.speaker.embedder import SEGMENT, Embedder
from gpuspk.models.speaker.frames import VadFrameStream
from gpuspk.models.speaker.pretrained import CamPlusPlusEmbedder
from gpuspk.models.spectra import Synthesis
from gpuspk.models.tracking.particles import LEAD, LOOK, SPAN, TICKS, ParticleFilters
from gpuspk.ops import mixture
from gpuspk.ops.array import beamform, fusion
from gpuspk.ops.array.spatial import SIZE
from gpuspk.ops.laser.occupancy import BEARINGS, STEP, Body
from gpuspk.ops.mfcc import MfccSettings, mfcc
from gpuspk.ops.mixture.ragged import Ragged
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.ops.mixture.update import adapt, maximize
from gpuspk.ops.stft import analyse, sine_window
from gpuspk.ops.tiles import tile_rows
from gpuspk.settings.spatial import SpatialSettings
from gpuspk.settings.tracker import TrackerSettings
from gpuspk.settings.voice import FEATURES

Call = Callable[[], Tensor]
GPU = torch.device("cuda")
ARRAYS = (16, 16, 16, 10)  # microphones


class Stage(NamedTuple):
    build: Callable[[torch.device, int, int], Call]
    least: int  # the amount for checks
    block: int  # the amount for timing
    whole: int  # the amount to which the time is scaled
    unit: str
    tolerance: float  # of ‖GPU - CPU‖ / ‖CPU‖, or of the share of decisions that differ
    waits: bool  # whether its shapes depend on its values, so that it must wait for the device
    model: Model | None  # the pretrained file that it reads


STAGES: dict[str, Stage] = {}


def lacking(stage: Stage) -> str:
    """Why the stage cannot run on this machine, or nothing if it can. Nothing is downloaded."""
    if stage.model is None:
        return ""
    try:
        found = state(stage.model)
    except UserError as error:
        return str(error)
    if found != "ready":
        return f"{folder() / stage.model.file} is {found}; name the models' folder in {FOLDER_VARIABLE}"
    return "onnx is not installed" if stage.model.file.endswith(".onnx") and not find_spec("onnx") else ""


def stage(
    least: int,
    block: int,
    whole: int,
    unit: str,
    tolerance: float = 1e-4,
    waits: bool = False,
    model: Model | None = None,
) -> Callable:
    def register(build: Callable[[torch.device, int, int], Call]) -> Callable:
        STAGES[build.__name__.replace("_", " ")] = Stage(build, least, block, whole, unit, tolerance, waits, model)
        return build

    return register


def noise(*shape: int, seed: int = 0) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def mixtures(*shape: int) -> Mixtures:
    return Mixtures(noise(*shape).softmax(-1), noise(*shape, 39, seed=1) / 2, (noise(*shape, 39, seed=2) / 4).exp())


def sound(channels: int, seconds: int) -> Tensor:
    """Bursts of a buzz that all channels share, over noise of their own."""
    times = torch.arange(seconds * RATE, dtype=torch.float64) / RATE
    buzz = (140 * times + 3 * (5 * times).sin()).frac().sub(0.5) * (7 * times).sin().relu()
    return 0.1 * buzz.float() + 0.01 * noise(channels, len(times))


def microphones(count: int, number: int = 0) -> Tensor:
    angles = torch.arange(count) * (2 * math.pi / count)
    return torch.stack([3 + number + 0.15 * angles.cos(), 3 + 0.15 * angles.sin(), torch.full((count,), 0.8)], 1)


def mouths(seconds: int, people: int) -> Tensor:
    return (noise(people, 3) * torch.tensor([1, 1, 0.05]) + torch.tensor([4, 3, 1.2])).repeat(
        round(seconds / FRAME), 1, 1
    )


@stage(2000, 10**6, 10**6, "frames")
def em_iteration(device: torch.device, amount: int, width: int) -> Call:
    frames, model = noise(amount, 39).to(device), mixtures(1024 * width).to(device)
    return lambda: maximize(mixture.statistics(frames, Mixtures(*model.parameters))).means


@stage(2000, 10**6, 10**6, "frames")
def scoring(device: torch.device, amount: int, width: int) -> Call:
    frames, model = noise(amount, 39).to(device), mixtures(1024 * width).to(device)
    return lambda: mixture.log_likelihoods(frames, model)


@stage(200, 6000, 6000, "frames for each of 10 speakers")
def adapting_and_scoring_speakers(device: torch.device, amount: int, width: int) -> Call:
    sets = [noise(amount - index, 39, seed=index).to(device) for index in range(10 * width)]
    background, ragged = mixtures(256).to(device), Ragged(sets, 256)

    def call() -> Tensor:
        speakers = adapt(background, ragged.statistics(background))
        return mixture.log_likelihoods(sets[0], speakers)

    return call


@stage(2, 3600, 3600, "s")
def mfccs(device: torch.device, amount: int, width: int) -> Call:
    samples = sound(1, amount).to(device)
    return lambda: mfcc(samples, MfccSettings(window=0.025 * width, filters=26 * width))


@stage(1, 60, 3600, "s of 16 channels", 1e-3)
def lcmv_weights(device: torch.device, amount: int, width: int) -> Call:
    samples, window = sound(16, amount).to(device), sine_window(640 * width, device)
    places, array = mouths(amount, 3 * width).to(device), microphones(16).to(device)
    frequencies = torch.fft.rfftfreq(len(window), 1 / RATE).to(device)

    def call() -> Tensor:
        precision = beamform.noise_precision(beamform.covariance(analyse(samples, window)), 0.01)
        return beamform.lcmv(beamform.steering(places, array, frequencies), precision, window.new_ones(1))

    return call


@stage(1, 60, 3600, "s of 16 channels", 1e-3)
def beams(device: torch.device, amount: int, width: int) -> Call:
    precision = torch.eye(16, dtype=torch.complex128).repeat(321, 1, 1).to(device)
    model = Beams(microphones(16).to(device), precision)
    samples, places = sound(16, amount).to(device), mouths(amount, 3 * width).to(device)
    return lambda: model.push(samples, places)


def _seatings(device: torch.device, seconds: int, speakers: int) -> tuple[Tensor, Tensor, Tensor]:
    """Scores, configurations and weights for three people at four arrays, which mostly agree."""
    frames = round(seconds / FRAME)
    scores = 3 * noise(frames, 1, 3, speakers + 1) + noise(frames, 4, 3, speakers + 1, seed=1)
    return scores.to(device), fusion.configurations(3, speakers).to(device), noise(frames, 4).exp().to(device)


@stage(4, 3600, 3600, "s", 0)
def rank_fusion(device: torch.device, amount: int, width: int) -> Call:
    scores, table, weights = _seatings(device, amount, 9 * width)
    return lambda: fusion.fuse(scores, table, 1.0, weights, tile_rows(1, GPU))


@stage(2, 60, 60, "s, 10,000 trials", 0, waits=True)
def sweep(device: torch.device, amount: int, width: int) -> Call:
    scores, table, weights = _seatings(device, amount, 9)
    penalties = torch.linspace(-10, 10, 10_000 * width, dtype=torch.float64).to(device)

    def call() -> Tensor:
        parts = fusion.fuse_trials(scores, table, penalties, weights, None, tile_rows(1, GPU))
        frames, winners = map(torch.cat, zip(*parts, strict=True))
        return winners[frames.argsort()]

    return call


@stage(2, 56, 3600, "s of 58 channels", 2e-2)
def spatial_activity(device: torch.device, amount: int, width: int) -> Call:
    """The arrays hear a block's spans together. Then each span's beams go through the networks."""
    arrays, people = [microphones(count, number).to(device) for number, count in enumerate(ARRAYS)], 4 * width
    room, activity, synthesis = (
        SpatialFeatureStream(arrays, people, 0.2),
        Activity(people + 1, device),
        Synthesis(SIZE, device),
    )
    detector, spans = SpeechDetector(device, people), max(2, int(amount / SpatialSettings.span_seconds))
    blocks = sound(sum(ARRAYS), amount).split(ARRAYS)
    places = mouths(amount, people).unflatten(0, (spans, -1)).to(device)

    def call() -> Tensor:
        odds = []
        for heard in room.push(blocks, places):
            odds.append(activity.push(heard.cues, heard.present)[:-1])
            detector.push(synthesis.push(heard.spectra))
        return torch.cat(odds, 1)

    return call


@stage(1, 1200, 3600, "s of 4 scanners", 2e-2)
def tracking(device: torch.device, amount: int, width: int) -> Call:
    """The particle filters, given where four people were sighted. They stand still, and nothing hides them."""
    origins = torch.tensor([[0.0, 0], [7, 0], [7, 6], [0, 6]])
    people = torch.tensor([[2.5, 4.5, 4.5, 2.5], [1, 2, 5, 4]])
    offsets = torch.complex(*(people[None] - origins[..., None]).unbind(1))[..., None]
    seen = offsets * torch.polar(torch.ones(BEARINGS), -STEP * torch.arange(BEARINGS))  # along each ray, and beside it
    ranges = (seen.real - (0.2**2 - seen.imag**2).sqrt()).where(seen.real > 0, torch.nan).nan_to_num(99).amin(1)
    spans, ticks = math.ceil(amount * TICKS / SPAN), LEAD + min(SPAN, amount * TICKS)
    views, found = ranges.where(ranges < 99, -9).repeat(ticks, spans, 1, 1), people.repeat(ticks // LOOK, spans, 1, 1)
    filters = ParticleFilters(origins.to(device), Body.torso(0.2, device), TrackerSettings.particles * width, 0)
    views, found = views.to(device), found.to(device)
    return lambda: filters.run(views, found)[0]


@stage(1, 600, 3600, "s", 2e-2)
def speech_detector(device: torch.device, amount: int, width: int) -> Call:
    hearing, samples = VadFrameStream(FEATURES, device, width), sound(width, amount).to(device)
    return lambda: hearing.push(samples)[1]


def _talk(device: torch.device, seconds: int) -> list[Tensor]:
    """Pieces of at most five minutes. Their treble swells and fades, or it would be taken for steady noise."""
    swell = (torch.arange(seconds * RATE, dtype=torch.float64) * (3 / RATE)).sin().abs().float() + 0.1
    return [*(sound(1, seconds)[0] * swell).to(device).split(300 * RATE)]


def _segmenting(segmenter: Segmenter, pieces: list[Tensor]) -> Call:
    return lambda: torch.cat([torch.cat(found[:2], 1) for found in segmenter(pieces)])


def _embedding(embedder: Embedder, pieces: list[Tensor]) -> Call:
    segments = [segment for piece in pieces for segment in piece.split(SEGMENT)]
    return lambda: embedder(segments)


@stage(4, 3600, 3600, "s", 2e-2)
def builtin_segmenter(device: torch.device, amount: int, width: int) -> Call:
    return _segmenting(BuiltinSegmenter(device), _talk(device, amount * width))


@stage(4, 3600, 3600, "s", 1e-2)
def builtin_embedder(device: torch.device, amount: int, width: int) -> Call:
    return _embedding(BuiltinEmbedder(device), _talk(device, amount))


@stage(12, 3600, 3600, "s", 2e-2, model=SEGMENTATION)
def pretrained_segmenter(device: torch.device, amount: int, width: int) -> Call:
    return _segmenting(PowersetSegmenter(device), _talk(device, amount * width))


@stage(4, 3600, 3600, "s", 0.1, model=CAMPPLUS)
def pretrained_embedder(device: torch.device, amount: int, width: int) -> Call:
    """The tolerance is that of bfloat16."""
    return _embedding(CamPlusPlusEmbedder(device), _talk(device, amount))


@stage(24, 300, 3600, "s", 2e-2, waits=True)
def clustering(device: torch.device, amount: int, width: int) -> Call:
    """With the resegmentation, of a piece in which two voices take turns of four seconds."""
    talker = torch.arange(frame_total(amount * RATE)) // 80 % 2
    size = amount * RATE // len(talker)
    wave = (noise(len(talker), size) + noise(2, size, seed=1)[talker]).flatten().to(device)
    odds = torch.full((len(talker), 1), 4.0)
    segmentation = Segmentation(odds.repeat(1, 2).to(device), -odds.to(device))
    segments, embedder = cut_segments(segmentation), BuiltinEmbedder(device)
    whose = talker[[int(frames[0]) for frames in segments.frames]]
    embeddings = normalize(noise(len(whose), 192 * width) + 2 * noise(2, 192 * width, seed=1)[whose]).to(device)
    diarizer = Diarizer(BuiltinSegmenter(device), embedder, Clustering(embedder.scoring.calibration))
    spectra = partial(whitened_spectra, wave, segmentation)
    return lambda: diarizer.diarize(segmentation, spectra(), segments, embeddings, whole=True).certainty
