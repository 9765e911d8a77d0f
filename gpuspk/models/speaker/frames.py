"""The UBM's frames: every 10 ms, cepstra, and the log-odds of speech by voice activity detection (VAD)."""

from collections.abc import Iterable, Iterator
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.models.features import FeatureStream
from gpuspk.models.segmentation.vad import CHUNK, HOP, LAG, SpeechDetector, chunk_of
from gpuspk.settings.mfcc import MfccSettings

PATCH = 10  # frames
GAIN = 64.0  # lifts faint recordings off the floor of HTK's filters; the cepstra do not depend on it otherwise


class FrameStream:
    """Blocks (streams, samples) in, cepstra (streams, frames, dims) out. Frame i is centred on the i-th 10 ms."""

    def __init__(self, features: MfccSettings, device: torch.device, streams: int) -> None:
        self._features = FeatureStream(features)
        self._features.push(torch.zeros(streams, (features.size - HOP) // 2, device=device))

    def push(self, samples: Tensor) -> Tensor:
        return self._features.push(samples * GAIN)


def cepstra(waves: Tensor, features: MfccSettings) -> Tensor:
    """`FrameStream` on whole waves (batch, samples): a frame for each 10 ms."""
    frames = FrameStream(features, waves.device, len(waves)).push(pad(waves, (0, 2 * features.size)))
    return frames[:, : waves.shape[1] // HOP]


class VadFrameStream:
    """`FrameStream` and the VAD, in step. Frames come out in whole patches, but for the last."""

    def __init__(self, features: MfccSettings, device: torch.device, streams: int = 1) -> None:
        self._stream, self._detector = FrameStream(features, device, streams), SpeechDetector(device, streams)
        self._frames = torch.zeros(streams, 0, features.dimensions, device=device)
        self._odds = torch.zeros(streams, 0, device=device)
        self._samples = self._done = self._dropped = 0  # samples in, frames out, the detector's chunks used up

    def push(self, samples: Tensor, last: bool = False) -> tuple[Tensor, Tensor]:
        """(streams, samples) to cepstra (streams, frames, dims) and log-odds of speech (streams, frames)."""
        self._samples += samples.shape[1]
        if last:
            samples = pad(samples, (0, LAG + 2 * CHUNK))
        frames = torch.cat([self._frames, self._stream.push(samples)], 1)
        odds = torch.cat([self._odds, self._detector.push(samples)], 1)
        judged = ((self._dropped + odds.shape[1]) * CHUNK - HOP // 2 - LAG - 1) // HOP + 1
        count = max(0, min(frames.shape[1], min(judged, self._samples // HOP) - self._done))
        count -= 0 if last else count % PATCH
        chunks = chunk_of(torch.arange(self._done, self._done + count, device=odds.device)) - self._dropped
        used = min(chunk_of(self._done + count) - self._dropped, odds.shape[1])
        self._frames, self._odds = frames[:, count:], odds[:, used:]
        self._done, self._dropped = self._done + count, self._dropped + used
        return frames[:, :count], odds[:, chunks]


def vad_frames(
    blocks: Iterable[Tensor], features: MfccSettings, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    """`VadFrameStream` on one recording: blocks (samples) to cepstra (frames, dims) and log-odds (frames)."""
    stream = VadFrameStream(features, device)
    for block in chain(blocks, [None]):
        frames, odds = (
            stream.push(torch.zeros(1, 0, device=device), True) if block is None else stream.push(block[None])
        )
        yield frames[0], odds[0]
