"""Tell speech from silence, clatter, typing and hum, with the network of Silero VAD (MIT licence).

The library steps through audio 32 ms at a time. Only its recurrent layer needs that, so its weights are run here on
whole blocks, and on any device.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from gpuspk.models.segmentation.silero import silero_weights
from gpuspk.ops.precision import exact_float32
from gpuspk.ops.stft import frame_spectra, power
from gpuspk.ops.tiles import product

CHUNK = 512  # samples per decision
CONTEXT = 64  # earlier samples that a decision also hears
HOP = 160  # samples per frame of features
TICK = 10 * HOP  # samples per live decision
LAG = 800  # samples by which the network's onsets and ends trail the sound
CLEAR_SPEECH = -1.0  # log-odds above which a frame tells of a voice
MEMORY = 256  # chunks over which the level is measured
LEVEL = 0.2  # RMS to which the loudest recent chunk is brought
QUIETEST = 1e-6  # RMS; anything softer is not raised further
TILE = 1024  # chunks that a CPU takes at once, so that their spectra stay in the cache
LONGEST_RUN = 65_535  # chunks: cuDNN refuses a longer sequence


@cache
def _network(device: torch.device) -> tuple[list[tuple[Tensor, Tensor]], torch.nn.LSTM, Tensor, Tensor]:
    """The four convolutions, each as one dense layer over a chunk; the recurrent layer; the output layer."""
    weights = silero_weights()
    layers = []
    for index, (length, stride) in enumerate([(4, 1), (4, 2), (2, 2), (1, 1)], 1):
        kernel, bias = weights[f"conv{index}.weight"], weights[f"conv{index}.bias"]
        taps = torch.eye(length + 2)[1:-1].unfold(1, 3, stride)  # (input times, output times, taps)
        dense = torch.einsum("sti,oci->tosc", taps, kernel).flatten(2).flatten(0, 1)
        layers.append((dense.to(device), bias.repeat(taps.shape[1]).to(device)))
    lstm = torch.nn.LSTM(128, 128, batch_first=True).requires_grad_(False)
    lstm.load_state_dict({name: weights[f"lstm_cell.{name.removesuffix('_l0')}"] for name in lstm.state_dict()})
    output = weights["final_conv.weight"].flatten().to(device), weights["final_conv.bias"].to(device)
    return layers, lstm.to(device), *output


class SpeechDetector:
    """Log-odds of speech per 32 ms, from past audio alone and whatever the recording's level."""

    def __init__(self, device: torch.device, streams: int = 1) -> None:
        self._layers, self._lstm, self._output, self._bias = _network(device)
        self._window = torch.hann_window(256, device=device)
        self._pending = torch.zeros(streams, CONTEXT, device=device)
        self._levels = torch.zeros(streams, MEMORY - 1, device=device)
        self._state: tuple[Tensor, Tensor] | None = None

    def push(self, samples: Tensor) -> Tensor:
        """(streams, n) or (n,) samples -> (streams, chunks) or (chunks,) log-odds, for the chunks now complete."""
        audio = torch.cat([self._pending, torch.atleast_2d(samples)], 1)
        count = (audio.shape[1] - CONTEXT) // CHUNK
        self._pending = audio[:, count * CHUNK :].clone()
        if not count:
            return samples.new_zeros(*samples.shape[:-1], 0)
        chunks = audio.unfold(1, CONTEXT + CHUNK, CHUNK)
        chunks = chunks - chunks.mean(2, keepdim=True)
        levels = torch.cat([self._levels, torch.linalg.vector_norm(chunks, dim=2) / chunks.shape[2] ** 0.5], 1)
        self._levels = levels[:, count:]
        gain = LEVEL / functional.max_pool1d(levels, MEMORY, 1).clamp_min(QUIETEST)
        return self.listen(chunks * gain[..., None]).reshape(*samples.shape[:-1], count)

    def listen(self, chunks: Tensor) -> Tensor:
        """The network alone: (streams, chunks, CONTEXT + CHUNK) -> (streams, chunks) log-odds."""
        spectra = frame_spectra(functional.pad(chunks, (0, CONTEXT), "reflect"), self._window)
        hidden = power(spectra).sqrt_().flatten(2)
        for weight, bias in self._layers:
            hidden = product(hidden, weight.T).add_(bias).relu_()
        odds = []
        with exact_float32(hidden.device):
            for run in hidden.split(LONGEST_RUN, 1):
                run, self._state = self._lstm(run, self._state)
                odds.append(run.relu() @ self._output + self._bias)
        return torch.cat(odds, 1)


def chunk_of[Index: (int, Tensor)](frame: Index) -> Index:
    """The chunk whose decision holds for a 10 ms frame."""
    return (frame * HOP + HOP // 2 + LAG) // CHUNK


class TickDetector:
    """`SpeechDetector` on one stream, for each tick as soon as the network has judged all of it."""

    def __init__(self, device: torch.device) -> None:
        self._detector = SpeechDetector(device)
        self._odds: list[float] = []
        self._samples = self._ticks = self._dropped = 0  # samples in, ticks out, chunks used up

    def push(self, samples: Tensor, last: bool = False) -> list[float]:
        """The mean log-odds of speech in the ticks that (samples) complete."""
        self._samples += len(samples)
        self._odds += self._detector.push(functional.pad(samples, (0, LAG + CHUNK)) if last else samples).tolist()
        means, frames = [], TICK // HOP
        while self._ticks < self._samples // TICK:
            chunks = [chunk_of(self._ticks * frames + frame) - self._dropped for frame in range(frames)]
            if chunks[-1] >= len(self._odds):
                break
            means.append(sum(self._odds[chunk] for chunk in chunks) / frames)
            del self._odds[: chunks[-1]]
            self._ticks, self._dropped = self._ticks + 1, self._dropped + chunks[-1]
        return means


def speech_odds(samples: Tensor) -> Tensor:
    """The log-odds of speech in each 10 ms of whole recordings, (samples) or (recordings, samples)."""
    detector = SpeechDetector(samples.device, streams := samples.shape[:-1].numel())
    padded = functional.pad(samples, (0, LAG + CHUNK))
    blocks = padded.split(max(TILE // streams, MEMORY) * CHUNK, -1) if samples.is_cpu else [padded]
    odds = torch.cat([*map(detector.push, blocks)], -1)
    return odds[..., chunk_of(torch.arange(samples.shape[-1] // HOP, device=samples.device))]


def speech_mask(samples: Tensor) -> Tensor:
    """Whether each 10 ms of one short recording (samples) is speech."""
    return speech_odds(samples) > CLEAR_SPEECH
