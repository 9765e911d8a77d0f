"""Fit the back end of an embedder, on readers heard clean, through simulated rooms and noises, and by telephone.

python tools/train_backend.py pretrained|builtin ../shared/data/speech/background
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor
from torch.nn.functional import normalize

from gpuspk.constants import RATE
from gpuspk.device import resolve_device
from gpuspk.io.audio import read_audio
from gpuspk.models.calibration import backend_file
from gpuspk.models.pretrained import BUILTIN, CAMPPLUS
from gpuspk.models.speaker.embedder import SEGMENT
from gpuspk.models.speaker.pretrained import CamPlusPlusEmbedder
from gpuspk.models.speaker.xvector import SIZE, XVector
from gpuspk.models.tdnn import relative_banks, shipped
from gpuspk.ops.filters import band_pass
from gpuspk.simulation.augmentation import degrade

SAMPLES = 10 * RATE  # of each reader; those with fewer are left out
HELD_OUT = 100  # readers who stay out of the cohort, so that they can serve as distractors


def sessions(readers: Sequence[Tensor], embed: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """The numbers of the readers that are used, and their embeddings (readers, sessions, segments, SIZE)."""
    generator = torch.Generator().manual_seed(0)
    numbers = torch.tensor([number for number, wave in enumerate(readers) if len(wave) >= SAMPLES])

    def embedded(clean: Tensor) -> Tensor:
        heard = [clean, *(degrade(clean, generator, telephone) for telephone in (False, False, False, True, True))]
        heard.append(torch.stack([band_pass(wave, 20, 3900, order=40) for wave in degrade(clean, generator)]))
        segments = torch.stack(heard, 1).unflatten(2, (-1, SEGMENT))
        return embed(segments.flatten(0, 2)).unflatten(0, segments.shape[:3]).cpu()

    clean = torch.stack([readers[number][:SAMPLES] for number in numbers]).to(resolve_device())
    return numbers, torch.cat([*map(embedded, clean.split(16))])


def shrinking(moves: Tensor) -> Tensor:
    """The map (SIZE, SIZE) that shrinks the directions in which `moves` (..., SIZE) are larger than on average."""
    moves = moves.flatten(0, -2)
    powers, directions = torch.linalg.eigh(moves.T @ moves)
    return directions * (1 + powers / powers.mean()).rsqrt()


def campplus_backend(readers: Sequence[Tensor]) -> dict[str, Tensor]:
    """Within-class covariance normalisation (Hatch, Kajarekar and Stolcke, 2006), and a cohort.

    No mean is subtracted: that of read speech is not that of real talk, so real strangers would come to look alike.
    """
    embedder = CamPlusPlusEmbedder(resolve_device(), torch.eye(SIZE))
    numbers, embeddings = sessions(readers, lambda waves: embedder([*waves]))
    means = embeddings.mean(2)
    wccn = shrinking(means - means.mean(1, keepdim=True))
    cohort = normalize(normalize(embeddings[numbers >= HELD_OUT] @ wccn, dim=-1).mean(2).flatten(0, 1))
    return {"wccn": wccn, "cohort": cohort}


def builtin_backend(readers: Sequence[Tensor]) -> dict[str, Tensor]:
    """The x-vectors' mean and whitening. Without them a few directions, such as pitch, set every cosine."""
    network = shipped(XVector(), "xvector", resolve_device())
    _, xvectors = sessions(readers, lambda waves: normalize(network(relative_banks(waves))))
    mean = xvectors.mean((0, 1, 2))
    return {"mean": mean, "whitening": shrinking(xvectors - mean)}


def main() -> None:
    kinds = {"pretrained": (CAMPPLUS.name, campplus_backend), "builtin": (BUILTIN, builtin_backend)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", choices=kinds)
    parser.add_argument("readers", type=Path)
    options = parser.parse_args()
    name, fit = kinds[options.models]
    backend = fit([read_audio(path) for path in sorted(options.readers.iterdir())])
    backend_file(name).write_bytes(save({key: part.half().contiguous() for key, part in backend.items()}))


if __name__ == "__main__":
    main()
