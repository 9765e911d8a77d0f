"""Fit the back end of the pretrained embedder: its within-class covariance normalisation, and its cohort.

    python tools/train_backend.py ../shared/data/speech/background

Each reader is heard clean, through simulated rooms and noises, and by telephone. The directions in which that moves an
embedding are shrunk (Hatch, Kajarekar and Stolcke, 2006). No mean is subtracted: that of read speech is not that of
real talk, and taking it away would make real strangers look alike. The first `HELD_OUT` readers stay out of the cohort,
so that they can serve as distractors.
"""

import argparse
from pathlib import Path

import torch
from safetensors.torch import save
from torch.nn.functional import normalize

from gpuspk.constants import RATE
from gpuspk.device import resolve_device
from gpuspk.io.audio import read_audio
from gpuspk.models.calibration import backend_file
from gpuspk.models.speaker.embedder import SEGMENT
from gpuspk.models.speaker.pretrained import CamPlusPlusEmbedder
from gpuspk.ops.filters import band_pass
from gpuspk.simulation.augmentation import degrade

SAMPLES = 10 * RATE  # of each reader; those with fewer are left out
SIZE = 192
HELD_OUT = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("readers", type=Path)
    readers = [read_audio(path) for path in sorted(parser.parse_args().readers.iterdir())]
    device, generator = resolve_device(), torch.Generator().manual_seed(0)
    numbers = torch.tensor([number for number, wave in enumerate(readers) if len(wave) >= SAMPLES])
    embedder = CamPlusPlusEmbedder(device, torch.eye(SIZE))

    def sessions(clean: torch.Tensor) -> torch.Tensor:
        """(readers, sessions, segments, SIZE)"""
        heard = [clean, *(degrade(clean, generator, telephone) for telephone in (False, False, False, True, True))]
        heard.append(torch.stack([band_pass(wave, 20, 3900, order=40) for wave in degrade(clean, generator)]))
        segments = torch.stack(heard, 1).unflatten(2, (-1, SEGMENT))
        return embedder([*segments.flatten(0, 2)]).unflatten(0, segments.shape[:3]).cpu()

    clean = torch.stack([readers[number][:SAMPLES] for number in numbers]).to(device)
    embeddings = torch.cat([*map(sessions, clean.split(16))])
    means = embeddings.mean(2)
    moves = (means - means.mean(1, keepdim=True)).flatten(0, 1)
    powers, directions = torch.linalg.eigh(moves.T @ moves)
    wccn = directions * (1 + powers / powers.mean()).rsqrt()
    cohort = normalize(normalize(embeddings[numbers >= HELD_OUT] @ wccn, dim=-1).mean(2).flatten(0, 1))
    backend_file(embedder.name).write_bytes(save({"wccn": wccn.half().contiguous(), "cohort": cohort.half()}))


if __name__ == "__main__":
    main()
