"""Train the two universal background models, and find the directions in which rooms and kinds of voices shift them.

python tools/train_ubm.py ../shared/data/speech/background
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from training import arguments, make_voices

from gpuspk.models.gmm.em import train
from gpuspk.models.gmm.file import save_mixture
from gpuspk.models.speaker.frames import cepstra
from gpuspk.models.speaker.ubm import BANDS, NARROWBAND, WIDEBAND, ubm_files
from gpuspk.ops.mixture.supervectors import adapted_shifts, voice_sums
from gpuspk.settings.gmm import GmmSettings
from gpuspk.simulation.augmentation import Dice, degrade

COMPONENTS = {WIDEBAND: 64, NARROWBAND: 48}
RANK = 192  # directions of variability that are discounted
ROOMS = 6  # per voice, beside its clean recording
ROOM_WEIGHT = 2.0  # of the differences between rooms against those between voices, when choosing these directions


def train_ubm(name: str, voices: Tensor, dice: Dice, folder: Path) -> None:
    calls = [name == NARROWBAND and room % 3 == 0 for room in range(ROOMS)]

    def heard(clean: Tensor) -> Tensor:
        """(voices, ROOMS + 1, frames, dims)"""
        recordings = clean, *(degrade(clean, dice.generator, telephone) for telephone in calls)
        return torch.stack([cepstra(waves, BANDS[name]) for waves in recordings], 1)

    speech = [heard(some.float()) for some in voices.split(64)]
    sample = torch.cat([frames.flatten(0, 2)[::17] for frames in speech])
    mixture = train([sample], GmmSettings(COMPONENTS[name], iterations=40, variance_floor=0.05))[0]
    sums = torch.cat([voice_sums(frames, torch.ones_like(frames[..., 0]), mixture) for frames in speech])
    shifts = adapted_shifts(sums, mixture.weights.float())
    between = shifts.mean(1, keepdim=True)
    spread = (between + ROOM_WEIGHT**0.5 * (shifts - between)).flatten(0, 1)
    _, sizes, directions = torch.svd_lowrank(spread, 2 * RANK, niter=4)
    variability = directions[:, :RANK] * ((sizes[:RANK] / sizes[RANK]) ** 2 - 1).sqrt()
    files = ubm_files(name, folder)
    save_mixture(files[0], mixture.to(torch.device("cpu")), BANDS[name])
    save_file({"variability": variability.cpu().half().contiguous()}, files[1])


def main() -> None:
    options = arguments(__doc__, variants=8)
    voices, dice = make_voices(options, accent=0.0)
    for name in BANDS:
        train_ubm(name, voices, dice, options.output)


if __name__ == "__main__":
    main()
