"""What the tools that train the built-in models share: their arguments, their voices and their loop."""

import argparse
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Generator, Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils import clip_grad_norm_, fuse_conv_bn_eval

from gpuspk.constants import RATE
from gpuspk.device import resolve_device
from gpuspk.io.audio import read_audio
from gpuspk.models.tdnn import SHIPPED
from gpuspk.ops.precision import quick_dtype
from gpuspk.ops.sliding import moving_max, moving_mean
from gpuspk.simulation.augmentation import Dice
from gpuspk.simulation.voices import change_speed, change_tract

log = logging.getLogger(__name__)
SAMPLES = 14 * RATE  # of a voice
GRAIN = 3200  # samples: the lengths from which voices are resampled are multiples of this
PEAK_RATE, WARM_UP = 4e-3, 0.05
AT_ONCE = 4  # batches that a GPU simulates together, since that takes many small operations
SMALLER, ECHOES, KEPT = 8, 4, 400  # on a CPU: how much smaller a batch is, how often an example serves, batches kept


def arguments(description: str | None, variants: int, seconds: float | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("readers", type=Path, help="a folder with one recording of each")
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED)
    parser.add_argument("--variants", type=int, default=variants, help="voices that are made of each reader")
    if seconds:
        parser.add_argument("--seconds", type=float, default=seconds, help="of training; the default suits an H100")
    logging.basicConfig(level=logging.INFO, format="%(relativeCreated)8d ms  %(message)s")
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    return parser.parse_args()


def make_voices(options: argparse.Namespace, accent: float = 1.0) -> tuple[Tensor, Dice]:
    """(voices, SAMPLES) at an RMS of 1, in half precision: the readers at other pitches and with other vocal tracts."""
    device = resolve_device()
    dice = Dice(Generator(device).manual_seed(0), device)
    readers = [_without_pauses(read_audio(path).to(device)) for path in sorted(options.readers.iterdir())]
    readers = [wave.repeat(4 * SAMPLES // len(wave) + 1)[: 3 * SAMPLES] for wave in readers if len(wave) > 3 * RATE]
    looped = torch.stack(readers)
    voices = looped.new_empty(options.variants, len(looped), SAMPLES, dtype=torch.half)
    for variant, own in enumerate(voices):
        plain = variant % 4 == 0  # only played faster or slower, which leaves no trace of a vocoder
        speed = float(dice.log_uniform(*((0.84, 1.19) if plain else (0.75, 1.33))))
        start, length = int(dice.integers(SAMPLES)), round(speed * SAMPLES / GRAIN) * GRAIN
        waves = change_speed(looped[:, start : start + length], SAMPLES)
        if not plain:
            waves = change_tract(waves, dice.log_uniform(0.87, 1.15, len(waves)) / speed**0.7, dice.generator, accent)
        own.copy_(normalize(waves) * SAMPLES**0.5)
    log.info("%d voices of %d readers", len(voices) * len(looped), len(looped))
    return voices.flatten(0, 1), dice


def _without_pauses(wave: Tensor) -> Tensor:
    """Silences are cut to a fifth of a second."""
    frames = wave[: len(wave) // 160 * 160].view(-1, 160)
    power = moving_mean(frames.square().mean(1), 1)
    return frames[moving_max(power, 10) > power.quantile(0.95) / 500].flatten()


def batches(simulate: Callable[[int], Sequence[Tensor]], size: int, device: torch.device) -> Iterator[Sequence[Tensor]]:
    """Batches of what `simulate` makes so many examples of.

    A CPU simulates more slowly than it learns, so there most of a batch are recent examples again (data echoing).
    """
    while device.type == "cuda":
        made = simulate(AT_ONCE * size)
        yield from ([part[first::AT_ONCE] for part in made] for first in range(AT_ONCE))
    size //= SMALLER
    recent: deque[tuple[Tensor, ...]] = deque(maxlen=KEPT * size)
    while True:
        recent.extend(zip(*simulate(size), strict=True))
        for _ in range(ECHOES):
            drawn = [recent[index] for index in torch.randperm(len(recent))[:size]]
            yield [*map(torch.stack, zip(*drawn, strict=True))]


def fit(network: nn.Module, losses: Callable[[], Tensor], seconds: float, path: Path) -> None:
    """Bring down the sum of `losses` for so long, and save the weights. The batch norms end up in the convolutions."""
    convolutions = [name for name, module in network.named_modules() if isinstance(module, nn.Conv2d)]
    for name in convolutions:
        convolution = network.get_submodule(name)
        network.set_submodule(name, nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels)))
    network.to(resolve_device(), memory_format=torch.channels_last)
    kernels, rest = ([part for part in network.parameters() if (part.ndim > 1) == many] for many in (True, False))
    optimiser = torch.optim.AdamW([{"params": kernels}, {"params": rest, "weight_decay": 0}], fused=True)
    optimiser.param_groups[0]["weight_decay"] = 0.1
    losses()  # loads the libraries, before the clock starts
    peak = PEAK_RATE if kernels[0].is_cuda else PEAK_RATE / 2
    began, history = time.monotonic(), []
    while (done := (time.monotonic() - began) / seconds) < 1:
        for group in optimiser.param_groups:
            group["lr"] = peak * min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2)
        history.append((found := losses()).detach())
        optimiser.zero_grad()
        found.sum().backward()
        if clip_grad_norm_(network.parameters(), 2.0).isfinite():
            optimiser.step()
        if len(history) % 500 == 0:
            log.info("step %d: losses %s", len(history), torch.stack(history[-500:]).nanmean(0).cpu().numpy().round(4))
    network.eval()
    for name in convolutions:
        network.set_submodule(name, fuse_conv_bn_eval(*network.get_submodule(name)))
    save_file({name: part.cpu().half().contiguous() for name, part in network.state_dict().items()}, path)
    log.info("%d steps", len(history))


def quickly(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=quick_dtype(device) == torch.bfloat16)
